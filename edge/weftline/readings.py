"""What a bundle says about some spectra: the hand-over from inference to the decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
