"""Commands that run on the board."""
