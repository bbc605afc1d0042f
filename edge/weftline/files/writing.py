"""Write a table of spectra."""

import csv
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from weftline.spectra import Spectra

# A spreadsheet runs a cell that starts so as a formula, and `#` would start a comment here.
_NEEDS_QUOTE = re.compile(r"'*[=+\-@#\t\r]")
_SEPARATORS = re.compile(r"[,;\s]")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will show and never run."""
    return "'" + cell if _NEEDS_QUOTE.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _NEEDS_QUOTE.match(cell) else cell


def write_csv(path: Path, spectra: Spectra) -> None:
    """Values keep six significant digits, far more than any detector has."""
    texts = {"specimen": spectra.specimen, **spectra.columns}
    columns = {as_text(name): [as_text(cell) for cell in cells.tolist()] for name, cells in texts.items()}
    columns |= {name: _numbers(percent) for name, percent in spectra.fibres.items()}
    if spectra.carbon_black is not None:
        columns["carbon_black"] = _numbers(spectra.carbon_black)
    comments = {"axis": spectra.unit, "quantity": spectra.quantity, "sensor": spectra.sensor}
    comments["simulated"] = "true" if spectra.simulated else None
    if spectra.quantity in ("reflectance", "transmittance"):
        comments["scale"] = "fraction"
    row_format = ",%.6g" * len(spectra.axis) + "\n"
    unfinished = path.with_name(f".{path.name}.part")
    try:
        with unfinished.open("w", encoding="utf-8", newline="") as file:
            for key, value in comments.items():
                if value:
                    file.write(f"# {key}: {_SEPARATORS.sub(' ', value)}\n")
            file.write(_joined([*columns, *(f"{position:.10g}" for position in spectra.axis)]) + "\n")
            for cells, values in zip(zip(*columns.values(), strict=True), spectra.values, strict=True):
                file.write(_joined(list(cells)) + (row_format % tuple(values.tolist())).replace("nan", ""))
        unfinished.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        unfinished.unlink(missing_ok=True)


class _Echo:
    def write(self, line: str) -> str:
        return line


def _joined(cells: list[str]) -> str:
    line: str = csv.writer(_Echo()).writerow(cells)
    return line.removesuffix("\r\n")


def _numbers(values: NDArray[np.float64]) -> list[str]:
    return ["" if value != value else f"{value:.10g}" for value in values.tolist()]
