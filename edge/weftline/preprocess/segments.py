"""Treat each spectrometer's part of the axis on its own."""

from itertools import pairwise

import numpy as np

from weftline.errors import InputError
from weftline.preprocess.absorbance import Absorbance
from weftline.preprocess.baseline import AsymmetricLeastSquares
from weftline.preprocess.detrend import Detrend
from weftline.preprocess.minmax import MinMax
from weftline.preprocess.savgol import SavitzkyGolay
from weftline.preprocess.snv import Snv
from weftline.preprocess.step import Axis, Rows, Stage, Step

# The steps that keep the axis and learn nothing.
Inner = Absorbance | AsymmetricLeastSquares | Detrend | MinMax | SavitzkyGolay | Snv


class Segments(Step, frozen=True, tag="segments"):
    """`each` applies between the `joins`. Without joins, the axis is cut where it has gaps."""

    each: Inner
    joins: tuple[float, ...] = ()

    def stages(self, axis: Axis) -> list[Stage]:
        cuts = np.searchsorted(axis, sorted(self.joins)) if self.joins else gaps(axis)
        parts = [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(axis)])]
        if any(part.stop - part.start < 2 for part in parts):
            raise InputError(f"The joins {self.joins} leave an empty segment in the range {axis[0]:g}-{axis[-1]:g}.")
        inner = [self.each.stages(axis[part]) for part in parts]

        def side_by_side(stages: tuple[Stage, ...]) -> Stage:
            def apply(values: Rows) -> Rows:
                return np.hstack([stage.apply(values[:, part]) for stage, part in zip(stages, parts, strict=True)])

            return Stage(apply, stages[0].linear)

        return [side_by_side(stages) for stages in zip(*inner, strict=True)]


def gaps(axis: Axis) -> np.ndarray[tuple[int, ...], np.dtype[np.intp]]:
    """The bands that follow a step more than five times as wide as the steps on both sides of it."""
    steps = np.diff(axis)
    return np.flatnonzero(steps[1:-1] > 5 * np.maximum(steps[:-2], steps[2:])) + 2
