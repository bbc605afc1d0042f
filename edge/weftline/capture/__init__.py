"""Recorded lines: ENVI cubes, and the Lumo folders that keep them with their references."""

from weftline.capture.lumo import Capture, open_capture

__all__ = ["Capture", "open_capture"]
