"""Choose a reader for each file."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from weftline.errors import InputError
from weftline.fibres import eu_name
from weftline.files.hints import Hints
from weftline.files.writing import from_text
from weftline.spectra import Spectra

FIBRES = ("cotton", "polyester", "polyamide", "wool", "elastane", "viscose", "acrylic", "silk", "linen", "cashmere")


def read_files(paths: list[Path], hints: Hints) -> list[Spectra]:
    return [_read(path, hints) for path in paths]


def _read(path: Path, hints: Hints) -> Spectra:
    lines = path.read_text("utf-8-sig").splitlines()
    said: dict[str, Any] = dict(line[2:].split(": ", 1) for line in lines if line.startswith("# "))
    header, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    bands = sorted((float(name), at) for at, name in enumerate(header) if name.replace(".", "").isdigit())
    columns = {
        name: np.array([from_text(row[at]) for row in rows])
        for at, name in enumerate(header)
        if not name.replace(".", "").isdigit()
    }
    numbers = {
        eu_name(name): np.array([float(cell or "nan") for cell in columns.pop(name)])
        for name in list(columns)
        if eu_name(name) in (*FIBRES, "carbon_black")
    }
    unit, quantity = said.get("axis", hints.axis), said.get("quantity", hints.quantity)
    if not unit or not quantity:
        raise InputError(f"{path} does not say what it holds. Give --axis and --quantity.")
    return Spectra(
        values=np.array([[float(row[at] or "nan") for _, at in bands] for row in rows], np.float32),
        axis=np.array([position for position, _ in bands]),
        unit=unit,
        quantity=quantity,
        specimen=columns.pop("specimen"),
        sensor=said.get("sensor", hints.sensor),
        carbon_black=numbers.pop("carbon_black", None),
        fibres=numbers,
        columns=columns,
        simulated="simulated" in said,
        source=path.name,
    )
