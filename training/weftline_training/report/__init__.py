"""One HTML file about a run of `train` or `compare`."""

from weftline_training.report.page import render

__all__ = ["render"]
