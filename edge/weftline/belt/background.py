"""The empty belt's spectrum at each place across it: learned from the first lines, and then followed.

Spectra here are coarse and logarithmic, (..., COARSE_BANDS). Shade then only adds a constant, the *level*, and
what is left without it, the *shape*, belongs to the material.
"""

import math

import numpy as np
from numpy.typing import NDArray

COARSE_BANDS = 16
BLACK = 0.06  # the reflectance below which something may be carbon black
LEVEL = np.full(COARSE_BANDS, 1 / COARSE_BANDS, np.float32)  # spectra @ LEVEL
SHAPE = (np.eye(COARSE_BANDS) - 1 / COARSE_BANDS).astype(np.float32)  # spectra @ SHAPE

# A cell is not belt when it is this many deviations from it, where the deviation is the belt's own...
_DEVIATIONS = 5.0
# ...and further than these. The flattest cloth measured has a shape of 0.025 rms.
_LEAST_LEVEL, _LEAST_SHAPE = 0.2, 0.01
# On a bright tray a mere change of level is a shadow, as long as it stays well above carbon black.
_SHADOW_LEVEL, _ABOVE_BLACK = 0.7, math.log(0.15)
_RATE = 0.2  # of each update
_CANDIDATES = 64


class Background:
    def __init__(self, coarse: NDArray[np.float32]) -> None:
        """Take for belt what surrounds everything else in `coarse`, (blocks, cells, COARSE_BANDS)."""
        matches, plain = _likeliest_belt(coarse)
        seen = np.count_nonzero(matches, axis=0) > 0
        common = np.median(coarse[matches], axis=0)
        # Sure: no cloth is featureless, and no all-black piece is expected to fill the view.
        self.sure = bool(plain and seen.mean() >= 0.98)
        self.spectra: NDArray[np.float32] = np.tile(common, (len(seen), 1))  # (cells, COARSE_BANDS)
        self.spectra[seen] = np.nanmedian(np.where(matches[:, seen, None], coarse[:, seen], np.nan), axis=0)

        # What stands still at either side is the conveyor's frame.
        usual = np.median(coarse, axis=0)
        fixed = ~seen & (distance(coarse - usual, whitening(0.3, 0.02)) < 1).all(axis=0)
        self._frame = np.logical_and.accumulate(fixed) | np.logical_and.accumulate(fixed[::-1])[::-1]
        self._frame[1:] |= self._frame[:-1] & ~seen[1:]  # and the cell that is part frame, part belt
        self._frame[:-1] |= self._frame[1:] & ~seen[:-1]
        self.spectra[self._frame] = usual[self._frame]

        errors = (coarse - self.spectra)[matches]
        self._level_variance = float(np.median((errors @ LEVEL) ** 2)) * 2.2  # the median of a squared normal is 0.45
        self._shape_variance = float(np.median((errors @ SHAPE) ** 2 @ LEVEL))
        self.level = float(np.mean(self.spectra @ LEVEL, where=~self._frame))
        self._set_limits()

    @property
    def black(self) -> bool:
        return self.level < math.log(BLACK)

    def differs(self, coarse: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Which cells of a block, (cells, COARSE_BANDS), are not belt."""
        return distance(coarse - self.spectra, self._limits) > 1

    def follow(self, coarse: NDArray[np.float32], covered: NDArray[np.bool_]) -> None:
        """Move toward a block's bare cells. Covered ones drift along with the rest, as they do under one lamp."""
        bare = ~covered
        bare[1:] &= ~covered[:-1]
        bare[:-1] &= ~covered[1:]
        count = np.count_nonzero(bare)
        if count:
            errors = coarse - self.spectra
            seen = errors.compress(bare, axis=0)
            levels = seen @ LEVEL
            level_variance = float(levels @ levels) / count
            shape_variance = float(np.vdot(seen, seen)) / seen.size - level_variance
            drift = np.full(count, 1 / count, np.float32) @ seen
            self.spectra += _RATE * np.where(bare[:, None], errors, drift)
            self.level += _RATE * float(drift @ LEVEL)
            self._level_variance += _RATE * (level_variance - self._level_variance)
            self._shape_variance += _RATE * (shape_variance - self._shape_variance)
            self._set_limits()
        if self._frame.any():
            # Belt shows where the frame was thought to be: that was a piece lying still.
            common = self.spectra[~self._frame].mean(axis=0)
            freed = self._frame & covered & (distance(coarse - common, self._limits) < 1)
            self.spectra[freed] = common
            self._frame &= ~freed

    def _set_limits(self) -> None:
        shadow = min(self.level - _ABOVE_BLACK, _SHADOW_LEVEL)
        level = max(_LEAST_LEVEL, shadow, _DEVIATIONS * math.sqrt(self._level_variance))
        shape = max(_LEAST_SHAPE, _DEVIATIONS * math.sqrt(max(self._shape_variance, 0)))
        self._limits = whitening(level, shape)


def whitening(level: float, shape: float) -> NDArray[np.float32]:
    """A matrix after which a difference of just that level, or just that shape, has a mean square of 1."""
    return SHAPE / np.float32(shape) + np.float32(1 / (COARSE_BANDS * level))


def distance(errors: NDArray[np.float32], limits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Above 1 where the errors, (..., COARSE_BANDS), exceed the limits of a `whitening` matrix."""
    whitened = errors @ limits
    whitened *= whitened
    return whitened @ LEVEL


def _likeliest_belt(coarse: NDArray[np.float32]) -> tuple[NDArray[np.bool_], bool]:
    """The cells, (blocks, cells), of the material that shows in the most blocks and columns; and if it is featureless.

    A piece is bounded in at least one direction, and the belt in neither.
    """
    blocks, across, _ = coarse.shape
    spread = np.arange(_CANDIDATES)
    picks = coarse[spread * 37 % _CANDIDATES * blocks // _CANDIDATES, spread * (across - 1) // (_CANDIDATES - 1)]
    roughness = np.median(np.diff(coarse @ SHAPE, axis=1) ** 2 @ LEVEL) ** 0.5 if across > 1 else 0
    limits = whitening(0.3, max(_LEAST_SHAPE, 3 * float(roughness)))
    cells, centres = (coarse - picks[0]) @ limits, (picks - picks[0]) @ limits
    distances = (cells**2 @ LEVEL)[..., None] - 2 * cells @ (centres * LEVEL).T + centres**2 @ LEVEL
    matches = distances < 1  # (blocks, cells, candidates)

    trend = np.vander(np.linspace(-1, 1, COARSE_BANDS), 3)
    bands = picks - picks @ (trend @ np.linalg.pinv(trend))
    plain = np.sqrt((bands**2).mean(axis=1)) < max(_LEAST_SHAPE / 2, 1.5 * float(roughness))
    in_columns, in_blocks = matches.any(axis=0).mean(axis=0), matches.any(axis=1).mean(axis=0)
    score = np.where(
        (in_columns >= 0.98) & (in_blocks > 0.15),  # from side to side, and longer than a seam
        1 + in_blocks + (plain & (picks @ LEVEL > math.log(BLACK))),
        in_columns * in_blocks * np.where(plain, 1, 0.1),
    )
    best = int(np.argmax(score + 0.01 * matches.mean(axis=(0, 1))))
    return matches[..., best], bool(plain[best])
