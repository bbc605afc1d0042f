"""Sums the lines of a block. This is the only step that touches every byte from the camera.

Calibration is affine in each sensor cell, so summing first is exact.
"""

from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import Lines

BLOCK_LINES = 8
NARROW_CEILING = 4095  # the most that a count may be for two columns of a block to add up in 16 bits
_DEPTHS: dict[type[np.generic], int] = {np.uint16: cv2.CV_16U, np.int32: cv2.CV_32S, np.float32: cv2.CV_32F}


class Summer(Protocol):
    def add(self, lines: NDArray[Any]) -> None:
        """Add one or more lines, shaped as `Lines.values`. At most BLOCK_LINES come between two calls of `take`."""

    def take(self) -> NDArray[Any]:
        """The sum since the last call, (bands, columns); uint16 for up to 12 bits. The caller may overwrite it."""


class LineSummer:
    """Sums in `kind`. OpenCV's addition saturates, so a wrong guess of the camera's depth cannot wrap."""

    def __init__(self, line: NDArray[Any], kind: type[np.generic]) -> None:
        self._by_pixel = line.strides[0] < line.strides[1]  # BIP: add in memory order, and transpose once
        shape = line.T.shape if self._by_pixel else line.shape
        self._total, self._pair = np.empty(shape, kind), np.empty(shape, kind)
        self._nothing = np.zeros(shape, np.float32 if kind is np.float32 else line.dtype)
        self._depth = _DEPTHS[kind]
        self._empty = True

    def add(self, lines: NDArray[Any]) -> None:
        total, nothing = self._total, self._nothing
        left = iter((lines.transpose(0, 2, 1) if self._by_pixel else lines).astype(nothing.dtype, copy=False))
        for line in left:
            if self._empty:
                cv2.add(line, next(left, nothing), total, dtype=self._depth)
                self._empty = False
            elif line.dtype == total.dtype:
                cv2.add(total, line, total)
            else:  # OpenCV widens quickly only while it adds two arrays of one type
                cv2.add(total, cv2.add(line, next(left, nothing), self._pair, dtype=self._depth), total)

    def take(self) -> NDArray[Any]:
        self._empty = True
        return cv2.transpose(self._total) if self._by_pixel else self._total


def summer_for(lines: Lines, white: NDArray[np.float32]) -> Summer:
    """The quickest exact summer for a source's lines. Headers give no bit depth, so the white reference tells it."""
    if lines.packing:
        from weftline.belt.packed import PackedSummer

        return PackedSummer(lines.packing, *white.shape)
    line = lines.values[0]
    if line.dtype == np.uint8 or (line.dtype == np.uint16 and np.mean(white > NARROW_CEILING) <= 0.01):
        return LineSummer(line, np.uint16)
    return LineSummer(line, np.int32 if line.dtype.itemsize == 2 else np.float32)
