"""Standard normal variate: each spectrum gets mean 0 and standard deviation 1. A flat one becomes 0."""

import numpy as np

from weftline.preprocess.step import TINY, Axis, Rows, Stage, Step


class Snv(Step, frozen=True, tag="snv"):
    def stages(self, axis: Axis) -> list[Stage]:
        mean = np.full((len(axis), 1), 1 / len(axis), np.float32)

        def scale(centred: Rows) -> Rows:
            scaled: Rows = centred / np.sqrt(np.square(centred) @ mean + TINY**2)
            return scaled

        return [Stage(centre, linear=True), Stage(scale)]


def centre(values: Rows) -> Rows:
    centred: Rows = values - values.mean(axis=1, keepdims=True)
    return centred
