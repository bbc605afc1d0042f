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


class Summer(Protocol):
    def add(self, lines: NDArray[Any]) -> None:
        """Add one or more lines, shaped as `Lines.values`. At most BLOCK_LINES come between two calls of `take`."""

    def take(self) -> NDArray[Any]:
        """The sum since the last call, (bands, columns); uint16 for up to 12 bits. The caller may overwrite it."""


class NarrowSummer:
    """For up to 12 bits in uint16. OpenCV's addition saturates, so a wrong guess of the depth cannot wrap."""

    def __init__(self, line: NDArray[np.uint16]) -> None:
        self._by_pixel = line.strides[0] < line.strides[1]  # BIP: add in memory order, and transpose once
        shape = line.T.shape if self._by_pixel else line.shape
        self._total = np.empty(shape, np.uint16)
        self._pair = np.empty(shape, np.uint16)
        self._empty = True

    def add(self, lines: NDArray[Any]) -> None:
        if self._by_pixel:
            lines = lines.transpose(0, 2, 1)
        total, pair = self._total, self._pair
        # Two lines at a time: memory delivers two streams faster than one.
        for second in range(1, len(lines), 2):
            cv2.add(lines[second - 1], lines[second], total if self._empty else pair)
            if not self._empty:
                cv2.add(total, pair, total)
            self._empty = False
        if len(lines) % 2:
            if self._empty:
                np.copyto(total, lines[-1])
            else:
                cv2.add(total, lines[-1], total)
            self._empty = False

    def take(self) -> NDArray[Any]:
        self._empty = True
        return cv2.transpose(self._total) if self._by_pixel else self._total


class WideSummer:
    """For every other type: sums in `kind`, which holds a block without overflow."""

    def __init__(self, line: NDArray[Any], kind: type[np.generic]) -> None:
        self._total = np.zeros_like(line, kind)  # in the lines' memory order

    def add(self, lines: NDArray[Any]) -> None:
        with np.errstate(invalid="ignore", over="ignore"):  # float captures hold infinities where a cell is dead
            for line in lines:
                np.add(self._total, line, out=self._total, casting="unsafe")

    def take(self) -> NDArray[Any]:
        total = self._total.copy("C")
        self._total.fill(0)
        return total


def summer_for(lines: Lines, white: NDArray[np.float32]) -> Summer:
    """The quickest exact summer for a source's lines. Headers give no bit depth, so the white reference tells it."""
    if lines.packing:
        from weftline.belt.packed import PackedSummer

        return PackedSummer(lines.packing, *white.shape)
    line = lines.values[0]
    if line.dtype == np.uint8:
        return WideSummer(line, np.uint16)
    if line.dtype == np.uint16 and np.nanpercentile(white, 99) <= NARROW_CEILING:
        return NarrowSummer(line)
    return WideSummer(line, np.int32 if line.dtype.itemsize == 2 else np.float32)
