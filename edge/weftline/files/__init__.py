"""Spectra as instruments and people write them: `read_spectra` and `write_table`.

The readers load on first use, so that a command's `--help` does without NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from weftline.files.hints import Hints

if TYPE_CHECKING:
    from weftline.spectra import Spectra

__all__ = ["Hints", "read_spectra", "write_table"]

_NO_HINTS = Hints()


def read_spectra(paths: Sequence[Path], hints: Hints = _NO_HINTS) -> list[Spectra]:
    """The spectra of each file, with a rising axis, and with the labels of `hints.labels` where it is given."""
    from weftline.files.reading import read_files

    return read_files([Path(path) for path in paths], hints)


def write_table(path: Path, spectra: Spectra) -> None:
    """Write a CSV table that `read_spectra` reads back. The file appears whole or not at all."""
    from weftline.files.writing import write_csv

    write_csv(Path(path), spectra)
