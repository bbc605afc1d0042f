"""log10(1 / R), of reflectance or transmittance."""

import numpy as np

from weftline.preprocess.step import Axis, Rows, Stage, Step

FLOOR = np.float32(1e-4)  # noise takes dark bands to zero and below


class Absorbance(Step, frozen=True, tag="absorbance"):
    def stages(self, axis: Axis) -> list[Stage]:
        return [Stage(_log), Stage(np.negative, linear=True)]


def _log(values: Rows) -> Rows:
    floored: Rows = np.maximum(values, FLOOR)
    np.log10(floored, out=floored)
    return floored


def from_absorbance(values: Rows) -> Rows:
    fractions: Rows = np.exp(np.clip(values, -10, 10) * np.float32(-np.log(10)))
    return fractions
