"""The technician's console: one session for a plain 80-column terminal, on a serial port or a local socket."""
