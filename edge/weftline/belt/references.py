"""What the dark and white references say about the sensor, and whether they are fit to use."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import References
from weftline.errors import InputError

# Full scale of 8, 10, 12, 14 and 15 bits, of 12 and 14 bits shifted up to 16, and of 16.
FULL_SCALES = (255, 1023, 4095, 16383, 32767, 65520, 65532, 65535)


def bad_cells(references: References) -> NDArray[np.bool_]:
    """Dead, weak, hot and clipped sensor cells, (bands, columns)."""
    finite = np.isfinite(references.dark) & np.isfinite(references.white)
    dark, white = (np.where(finite, line, np.float32(0)) for line in (references.dark, references.white))
    span = white - dark
    typical = float(np.median(span))
    usual_span = cv2.medianBlur(span, 5)
    span_error = np.abs(span - usual_span)
    dark_error = np.abs(dark - cv2.medianBlur(dark, 5))
    bad: NDArray[np.bool_] = (
        (span <= max(0.005 * typical, 0))
        | (span_error > np.maximum(0.25 * usual_span, 12 * np.median(span_error, axis=1, keepdims=True)))
        | (dark_error > max(0.02 * typical, 15 * float(np.median(dark_error))))
        | _clipped(white)
    )
    return bad


def lit_columns(references: References) -> range:
    """The columns that the white tile covered. Beside it there is nothing to calibrate with."""
    brightness = _across(references)
    lit = np.flatnonzero(brightness > 0.2 * np.percentile(brightness, 90))
    return range(lit[0], lit[-1] + 1)


def check(references: References) -> None:
    """Refuse references that would give wrong reflectance."""
    span = np.nan_to_num(references.white - references.dark, posinf=0, neginf=0)
    if np.percentile(span, 75) <= 0:
        raise InputError(
            "The white reference is no brighter than the dark one. Are they swapped or the same, or was the lamp off?"
        )
    signal, offset = float(np.percentile(span, 75)), float(np.nanmedian(references.dark))
    if signal < 0.25 * offset:
        raise InputError(
            f"The white reference is too dim: {signal:.0f} counts over a dark level of {offset:.0f}.\n"
            "Check the lamps and the shutter, or lengthen the exposure, and take it again."
        )
    dark, white = (np.median(np.nan_to_num(line), axis=1) for line in (references.dark, references.white))
    if np.ptp(dark) > 0.03 * signal and np.ptp(white - dark) > 0 and np.corrcoef(dark, white - dark)[0, 1] > 0.9:
        raise InputError("The dark reference shows the lamp's spectrum. Take it with the shutter closed.")
    if (clipped := _clipped(references.white).mean()) > 0.01:
        raise InputError(
            f"The white reference is saturated in {clipped:.0%} of its cells. Shorten the exposure and take it again."
        )


def check_clean(references: References) -> None:
    """Refuse a white with dirt on its tile, which shows as a narrow dip across the belt."""
    lit = lit_columns(references)
    brightness = _across(references)[lit.start : lit.stop]
    reach = max(len(lit) // 16, 2)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(brightness, reach, "edge"), 2 * reach + 1)
    dips = np.flatnonzero(brightness < 0.93 * np.median(windows, axis=1))
    if len(dips) > 2:  # one or two are dead columns of the sensor
        raise InputError(
            f"The white tile looks dirty between columns {lit[dips[0]]} and {lit[dips[-1]]}. "
            "Clean it and the lens, and take it again."
        )


def _across(references: References) -> NDArray[np.float32]:
    brightness: NDArray[np.float32] = np.median(np.nan_to_num(references.white - references.dark), axis=0)
    return brightness


def _clipped(white: NDArray[np.float32]) -> NDArray[np.bool_]:
    top = np.nanmax(white)
    uniform = np.nanmin(white) == top  # no measurement: the scale of a capture that is already reflectance
    clipped: NDArray[np.bool_] = (white == top) & (top in FULL_SCALES and not uniform)
    return clipped
