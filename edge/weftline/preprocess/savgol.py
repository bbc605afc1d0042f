"""Savitzky-Golay smoothing and derivatives, per band. The ends use the polynomial of the first and last window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import polynomial

from weftline.errors import InputError
from weftline.preprocess.step import Axis, Rows, Stage, Step


class SavitzkyGolay(Step, frozen=True, tag="savgol"):
    window: int = 11
    order: int = 3
    derivative: int = 0

    def __post_init__(self) -> None:
        if self.window % 2 == 0 or not 0 <= self.derivative <= self.order < self.window:
            raise ValueError("the window must be odd and above the order, and the derivative at most the order")

    def stages(self, axis: Axis) -> list[Stage]:
        if self.window > len(axis):
            raise InputError(f"A Savitzky-Golay window of {self.window} is wider than the {len(axis)} bands.")
        window, half = self.window, self.window // 2
        places = np.arange(-half, half + 1)
        fits = polynomial.polyfit(places, np.eye(window), self.order)
        weights = polynomial.polyval(places, polynomial.polyder(fits, self.derivative)).astype(np.float32)

        def apply(values: Rows) -> Rows:
            middle = np.einsum("rbw,w->rb", sliding_window_view(values, window, axis=1), weights[:, half])
            start, end = values[:, :window] @ weights[:, :half], values[:, -window:] @ weights[:, half + 1 :]
            return np.hstack([start, middle, end])

        return [Stage(apply, linear=True)]
