"""The belt path: calibrate, find pieces, cluster them. No I/O and no clock: position is the line number."""
