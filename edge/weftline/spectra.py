"""Point spectra in memory: what the readers return, and what training and `identify` take."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Unit = Literal["nm", "um", "cm-1", "raman-cm-1"]
Quantity = Literal["reflectance", "absorbance", "transmittance", "intensity"]


@dataclass(frozen=True)
class Spectra:
    """Rows of spectra on one axis. Reflectance and transmittance are fractions, never percent."""

    values: NDArray[np.float32]  # (rows, bands); NaN is a missing band
    axis: NDArray[np.float64]  # (bands,), rising
    unit: Unit
    quantity: Quantity
    specimen: NDArray[np.str_]  # (rows,); rows of one physical specimen share a name
    sensor: str | None = None
    fibres: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # EU name: (rows,) percent; NaN unknown
    carbon_black: NDArray[np.float64] | None = None  # (rows,) 1 or 0; NaN unknown
    columns: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)  # `label` and the rest; "" unknown
    simulated: bool = False
    source: str = ""  # the file's name, for messages and model cards

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Spectra":
        """The given rows, with their labels."""
        return replace(
            self,
            values=self.values[rows],
            specimen=self.specimen[rows],
            fibres={name: percent[rows] for name, percent in self.fibres.items()},
            carbon_black=None if self.carbon_black is None else self.carbon_black[rows],
            columns={name: cells[rows] for name, cells in self.columns.items()},
        )

    def by_specimen(self) -> dict[str, NDArray[np.intp]]:
        """Each specimen's row numbers, in order of first appearance."""
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.specimen.tolist()):
            rows.setdefault(name, []).append(row)
        return {name: np.array(found, np.intp) for name, found in rows.items()}
