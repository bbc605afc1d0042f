"""The runtime of a textile sorting station: read, calibrate, segment, cluster, infer, decide, report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weftline.api import identify, inspect, scan
    from weftline.bins import Bins
    from weftline.errors import InputError
    from weftline.model import Model
    from weftline.records import Record

__all__ = ["Bins", "InputError", "Model", "Record", "identify", "inspect", "scan"]

_HOMES = {
    "Bins": "bins",
    "InputError": "errors",
    "Model": "model",
    "Record": "records",
    "identify": "api",
    "inspect": "api",
    "scan": "api",
}


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `weftline --help` does not wait for NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'weftline' has no attribute {name!r}")
    return getattr(import_module(f"weftline.{_HOMES[name]}"), name)
