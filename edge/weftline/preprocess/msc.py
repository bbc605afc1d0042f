"""Multiplicative scatter correction: undo each spectrum's offset and gain against the mean training spectrum."""

import numpy as np

from weftline.preprocess.snv import centre
from weftline.preprocess.step import TINY, Axis, Rows, Stage, Step


class Msc(Step, frozen=True, tag="msc"):
    reference: tuple[float, ...] = ()

    def learn(self, values: Rows, axis: Axis) -> Step:
        return Msc(tuple(values.mean(axis=0, dtype=np.float64).tolist()))

    def stages(self, axis: Axis) -> list[Stage]:
        reference = np.array([self.reference], np.float32)
        level, shape = reference.mean(), centre(reference).T
        regression = shape / max(np.square(shape).sum(), TINY**2)

        def scale(centred: Rows) -> Rows:
            gain = centred @ regression
            corrected: Rows = centred / np.where(np.abs(gain) > 10 * TINY, gain, np.float32(1)) + level
            return corrected

        return [Stage(centre, linear=True), Stage(scale)]
