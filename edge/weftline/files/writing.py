"""Write a table of spectra."""

import csv
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from weftline.fibres import FIBRES
from weftline.files.cells import as_text
from weftline.spectra import Spectra
from weftline.whole_file import whole_file

_SEPARATORS = re.compile(r'[,;"\s]+')


def write_csv(path: Path, spectra: Spectra) -> None:
    """Values keep six significant digits, more than any detector has."""
    texts = {**spectra.columns, "specimen": spectra.specimen}
    order = ["specimen", *(name for name in texts if name != "specimen")]
    columns = {as_text(name): [as_text(cell) for cell in texts[name].tolist()] for name in order}
    # Shares that never pass 1 would be read back as fractions.
    sign = "%" if np.nansum([np.zeros(len(spectra)), *spectra.fibres.values()], axis=0).max(initial=0) < 2 else ""
    for name, percent in spectra.fibres.items():
        columns[name if name in FIBRES else f"fibre: {name}"] = _numbers(percent, sign)
    if spectra.carbon_black is not None:
        columns["carbon_black"] = _numbers(spectra.carbon_black)
    comments = {
        "axis": spectra.unit,
        "quantity": spectra.quantity,
        "scale": "fraction" if spectra.quantity in ("reflectance", "transmittance") else None,
        "sensor": spectra.sensor,
        "simulated": "true" if spectra.simulated else None,
    }
    row_format = ",%.6g" * len(spectra.axis) + "\n"
    joined = csv.writer(_Echo()).writerow
    head = [f"# {name}: {_SEPARATORS.sub(' ', value)}" for name, value in comments.items() if value]
    head.append(joined([*columns, *(f"{position:.10g}" for position in spectra.axis)]))
    with whole_file(path) as file:
        file.writelines(f"{line}\n".encode() for line in head)
        for cells, values in zip(zip(*columns.values(), strict=True), spectra.values, strict=True):
            file.write((joined(cells) + (row_format % tuple(values.tolist())).replace("nan", "")).encode())


class _Echo:
    """Makes a CSV writer return each row, without its line end."""

    def write(self, line: str) -> str:
        return line.removesuffix("\r\n")


def _numbers(values: NDArray[np.float64], sign: str = "") -> list[str]:
    return ["" if value != value else f"{value:.10g}{sign}" for value in values.tolist()]
