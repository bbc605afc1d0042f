"""Take a fitted polynomial off each spectrum."""

import numpy as np

from weftline.preprocess.step import Axis, Stage, Step


class Detrend(Step, frozen=True, tag="detrend"):
    order: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.order <= 10:
            raise ValueError("the order must be from 0 to 10")

    def stages(self, axis: Axis) -> list[Stage]:
        place = np.interp(axis, axis[[0, -1]], [-1, 1])
        basis = np.linalg.qr(np.vander(place, self.order + 1))[0].astype(np.float32)
        return [Stage(lambda values: values - values @ basis @ basis.T, linear=True)]
