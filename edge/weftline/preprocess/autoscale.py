"""Give each band mean 0 and variance 1 over the training set."""

import numpy as np

from weftline.preprocess.step import Axis, Rows, Stage, Step


class Autoscale(Step, frozen=True, tag="autoscale"):
    mean: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    def learn(self, values: Rows, axis: Axis) -> Step:
        spread = values.std(axis=0, dtype=np.float64)
        spread = np.maximum(spread, 1e-3 * spread.max() or 1.0)  # a band that never varies is not blown up
        return Autoscale(tuple(values.mean(axis=0, dtype=np.float64).tolist()), tuple(spread.tolist()))

    def stages(self, axis: Axis) -> list[Stage]:
        mean, spread = np.array(self.mean, np.float32), np.array(self.spread, np.float32)
        return [Stage(lambda values: (values - mean) / spread)]
