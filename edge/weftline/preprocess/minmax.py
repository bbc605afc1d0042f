"""Scale to the range 0 to 1: each spectrum by its own extremes, or all by those of the training set."""

import numpy as np

from weftline.preprocess.step import TINY, Axis, Rows, Stage, Step


class MinMax(Step, frozen=True, tag="minmax"):
    def stages(self, axis: Axis) -> list[Stage]:
        def apply(values: Rows) -> Rows:
            lifted = values - values.min(axis=1, keepdims=True)
            scaled: Rows = lifted / np.maximum(lifted.max(axis=1, keepdims=True), TINY)
            return scaled

        return [Stage(apply)]


class GlobalMinMax(Step, frozen=True, tag="global-minmax"):
    low: float = 0.0
    high: float = 1.0

    def learn(self, values: Rows, axis: Axis) -> Step:
        return GlobalMinMax(float(values.min()), float(values.max()))

    def stages(self, axis: Axis) -> list[Stage]:
        low, span = np.float32(self.low), np.float32(max(self.high - self.low, float(TINY)))
        return [Stage(lambda values: (values - low) / span)]
