"""What a bundle says about some spectra: the hand-over from inference to the decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Readings:
    """One row a spectrum. The first three are None when the bundle has no composition model."""

    composition: NDArray[np.float32] | None  # (rows, fibres) percent, each row summing to 100
    plus_minus: NDArray[np.float32] | None  # (rows,) points
    carbon_black: NDArray[np.float32] | None  # (rows,) probability
    masked: NDArray[np.bool_]  # (rows,) unreadable: under carbon black, or too dark
    unknown: Sequence[str | None]  # why a readable row is unlike anything the bundle knows; None if it is not
    labels: Mapping[str, Sequence[str | None]] = field(default_factory=dict)  # by classifier; None where it abstains

    def part(self, start: int, stop: int) -> "Readings":
        rows = slice(start, stop)
        return Readings(
            None if self.composition is None else self.composition[rows],
            None if self.plus_minus is None else self.plus_minus[rows],
            None if self.carbon_black is None else self.carbon_black[rows],
            self.masked[rows],
            self.unknown[rows],
            {name: labels[rows] for name, labels in self.labels.items()},
        )

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        if len(parts) == 1:
            return parts[0]

        def column(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        return cls(
            column("composition"),
            column("plus_minus"),
            column("carbon_black"),
            column("masked"),
            [why for part in parts for why in part.unknown],
            {name: [label for part in parts for label in part.labels[name]] for name in parts[0].labels},
        )
