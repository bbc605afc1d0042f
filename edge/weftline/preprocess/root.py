"""The square root, with the sign kept. It evens out counting noise, and lets weak peaks count beside strong ones."""

import numpy as np

from weftline.preprocess.step import Axis, Stage, Step


class Root(Step, frozen=True, tag="sqrt"):
    def stages(self, axis: Axis) -> list[Stage]:
        return [Stage(lambda values: np.copysign(np.sqrt(np.abs(values)), values))]
