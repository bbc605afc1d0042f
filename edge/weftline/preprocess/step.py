"""What every preprocessing step is."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Axis = NDArray[np.float64]  # (bands,), rising
Rows = NDArray[np.float32]  # (rows, bands)

TINY = np.float32(1e-6)  # a spread below this is rounding error: the spectrum is flat


class Stage(NamedTuple):
    """A step's arithmetic on one axis. It never writes to its argument. Linear stages may be folded together."""

    apply: Callable[[Rows], Rows]
    linear: bool = False


class Step(msgspec.Struct, frozen=True, tag_field="step", forbid_unknown_fields=True):
    """A step as the bundle's manifest stores it."""

    def stages(self, axis: Axis) -> list[Stage]:
        raise NotImplementedError

    def axis_after(self, axis: Axis) -> Axis:
        return axis

    def learn(self, values: Rows, axis: Axis) -> "Step":
        """This step with whatever it takes from the training spectra."""
        return self
