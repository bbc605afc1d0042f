"""Bundles, and running the models in them."""

from weftline.model.model import Model
from weftline.model.reader import Reader

__all__ = ["Model", "Reader"]
