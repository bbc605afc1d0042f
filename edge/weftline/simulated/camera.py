"""A made-up line camera: uneven light, fixed-pattern gain, a few bad cells, noise and a limited range."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import References

FX17_NM = np.linspace(935.6, 1720.2, 224)
_NOISE_COUNTS = 3.0  # at 12 bits


class SimulatedCamera:
    def __init__(
        self, wavelengths_nm: NDArray[np.float64] = FX17_NM, columns: int = 640, bits: int = 12, seed: int = 0
    ) -> None:
        self.wavelengths_nm, self.columns = wavelengths_nm, columns
        self._rng = rng = np.random.default_rng(seed)
        self._full_scale = 2**bits - 1
        shape = (len(wavelengths_nm), columns)
        lamp = 0.08 + 0.92 * np.sin(np.linspace(0, np.pi, shape[0])) ** 0.6
        vignetting = 1 - 0.25 * np.linspace(-1, 1, columns) ** 2
        dark = self._full_scale * rng.normal(0.055, 0.0004, shape)
        span = self._full_scale * 0.5 * np.outer(lamp, vignetting) * rng.normal(1, 0.005, shape)
        dead, hot = rng.choice(span.size, (2, span.size // 20_000 + 1), replace=False)
        span.flat[dead], span.flat[hot], dark.flat[hot] = 0, 0, self._full_scale
        self._span = span.astype(np.float32)
        self.references = References(dark.astype(np.float32), (dark + span).astype(np.float32))
        noise = max(_NOISE_COUNTS * self._full_scale / 4095, 0.5)
        self._noisy_darks = np.rint(dark + rng.normal(0, noise, (11, *shape))).clip(0, 65535).astype(np.uint16)
        self._ceiling = np.full(shape, self._full_scale, np.uint16)  # NumPy is slow to compare uint16 with a scalar

    def expose(self, spectra: NDArray[np.float32], cover: NDArray[np.float32], out: NDArray[np.uint16]) -> None:
        """Write one line, (bands, columns), of materials `spectra` (materials, bands) in amounts `cover` (materials,
        columns)."""
        cv2.multiply(spectra.T @ cover, self._span, out, dtype=cv2.CV_16U)
        cv2.add(out, self._noisy_darks[self._rng.integers(len(self._noisy_darks))], out)
        np.minimum(out, self._ceiling, out=out)
