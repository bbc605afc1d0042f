"""Take off a baseline found by asymmetric least squares (Eilers and Boelens, 2005)."""

import numpy as np

from weftline.errors import needs_extra
from weftline.preprocess.step import Axis, Rows, Stage, Step


class AsymmetricLeastSquares(Step, frozen=True, tag="als"):
    smoothness: float = 1e8
    asymmetry: float = 0.01

    def __post_init__(self) -> None:
        if not (self.smoothness > 0 and 0 < self.asymmetry < 1):
            raise ValueError("the smoothness must be above 0, and the asymmetry between 0 and 1")

    def stages(self, axis: Axis) -> list[Stage]:
        with needs_extra("baseline"):
            from pybaselines import Baseline

        def apply(values: Rows) -> Rows:
            fitter = Baseline(check_finite=False, assume_sorted=True)  # it keeps state, so threads cannot share one
            # Each spectrum has weights of its own, and so a system of its own to solve.
            baselines = [fitter.asls(row, lam=self.smoothness, p=self.asymmetry)[0] for row in values.astype(float)]
            return (values - np.reshape(baselines, values.shape)).astype(np.float32)

        return [Stage(apply)]
