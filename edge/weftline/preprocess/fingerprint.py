"""The shape of a spectrum's bands, apart from how strong they are and how bright the spectrum is. Takes absorbance."""

import numpy as np

from weftline.preprocess.detrend import Detrend
from weftline.preprocess.savgol import SavitzkyGolay
from weftline.preprocess.step import TINY, Axis, Rows, Stage, Step

USUAL_LOG_STRENGTH = np.float32(-6.5)
MOST = np.float32(4)  # so that no spike or black row sets the range of an int8 input


class Fingerprint(Step, frozen=True, tag="fingerprint"):
    """The detrended slope at unit strength, then two more features: the log of that strength, and mean absorbance.

    `weights` lift the bands where all fibres absorb weakly, which int8 would otherwise round away.
    """

    window: int = 9
    weights: tuple[float, ...] = ()

    def learn(self, values: Rows, axis: Axis) -> Step:
        slopes = self._slopes(values, axis)
        slopes /= np.sqrt(np.square(slopes).mean(axis=1, keepdims=True)) + TINY
        usual = np.sqrt(np.square(slopes).mean(axis=0))
        return Fingerprint(self.window, tuple(np.round(1 / (usual + 0.25), 3).astype(float).tolist()))

    def axis_after(self, axis: Axis) -> Axis:
        return np.append(axis, axis[-1] + (axis[-1] - axis[-2]) * np.arange(1, 3))

    def stages(self, axis: Axis) -> list[Stage]:
        weights = np.array(self.weights or 1, np.float32)
        mean = np.append(np.full(len(axis), 1 / len(axis)), [0, 0]).astype(np.float32)

        def measure(values: Rows) -> Rows:
            level = values.mean(axis=1, keepdims=True)
            return np.hstack([self._slopes(values - level, axis) * weights, np.zeros_like(level), 2 * level])

        def scale(measured: Rows) -> Rows:
            strength = np.sqrt(np.square(measured) @ mean + TINY**2)
            scaled: Rows = measured / strength[:, None]
            scaled[:, -2] = np.log(strength) - USUAL_LOG_STRENGTH
            scaled[:, -1] = measured[:, -1]
            return np.minimum(np.maximum(scaled, -MOST, out=scaled), MOST, out=scaled)

        return [Stage(measure, linear=True), Stage(scale)]

    def _slopes(self, values: Rows, axis: Axis) -> Rows:
        for stage in SavitzkyGolay(self.window, 2, 1).stages(axis) + Detrend(1).stages(axis):
            values = stage.apply(values)
        return values
