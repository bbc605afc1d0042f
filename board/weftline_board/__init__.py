"""The station on real hardware, and the commands that wire one together."""
