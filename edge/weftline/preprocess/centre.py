"""Take off the mean training spectrum, and scale so that the training set has variance 1 over all bands."""

import numpy as np

from weftline.preprocess.step import Axis, Rows, Stage, Step


class Centre(Step, frozen=True, tag="centre"):
    mean: tuple[float, ...] = ()
    spread: float = 1.0

    def learn(self, values: Rows, axis: Axis) -> Step:
        mean = values.mean(axis=0, dtype=np.float64)
        return Centre(tuple(mean.tolist()), float(np.std(values - mean)) or 1.0)

    def stages(self, axis: Axis) -> list[Stage]:
        mean, spread = np.array(self.mean, np.float32), np.float32(self.spread)
        return [Stage(lambda values: (values - mean) / spread)]
