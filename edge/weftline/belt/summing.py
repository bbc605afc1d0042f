"""Sums the lines of a block. This is the only step that touches every byte from the camera.

Calibration is affine in each sensor cell, so summing first is exact.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import Lines

BLOCK_LINES = 8
NARROW_CEILING = 4095  # the most that a count may be for two columns of a block to add up in 16 bits
_HALF = BLOCK_LINES // 2
_DEPTHS: dict[type[np.generic], int] = {np.uint16: cv2.CV_16U, np.int32: cv2.CV_32S, np.float32: cv2.CV_32F}


class Summer(Protocol):
    def add(self, lines: NDArray[Any]) -> None:
        """Add one or more lines, shaped as `Lines.values`. At most BLOCK_LINES come between two calls of `take`."""

    def take(self) -> NDArray[Any]:
        """The sum since the last call, (bands, columns); uint16 for up to 12 bits. The caller may overwrite it."""


class LineSummer:
    """Sums in `kind`. OpenCV's addition saturates, so a wrong guess of the camera's depth cannot wrap."""

    def __init__(self, line: NDArray[Any], kind: type[np.generic]) -> None:
        self._total, self._pair = np.empty(line.shape, kind), np.empty(line.shape, kind)
        self._nothing = np.zeros(line.shape, np.float32 if kind is np.float32 else line.dtype)
        self._widens = self._nothing.dtype != kind
        self._kept = np.empty_like(self._nothing) if self._widens else self._total
        self._odd: NDArray[Any] | None = None  # OpenCV widens quickly only while it adds two arrays of one type
        self._depth = _DEPTHS[kind]
        self._empty = True

    def add(self, lines: Iterable[NDArray[Any]]) -> None:
        total, odd, dtype = self._total, self._odd, self._nothing.dtype
        for given in lines:
            line = given.astype(dtype, copy=False)
            if not (self._empty or self._widens):
                cv2.add(total, line, total)
            elif odd is None:
                odd = line
            elif self._empty:
                cv2.add(odd, line, total, dtype=self._depth)
                odd, self._empty = None, False
            else:
                cv2.add(total, cv2.add(odd, line, self._pair, dtype=self._depth), total)
                odd = None
        if odd is not None:  # the source will reuse its memory
            np.copyto(self._kept, odd)
        self._odd = None if odd is None else self._kept

    def take(self) -> NDArray[Any]:
        if self._odd is not None and self._widens:
            self.add([self._nothing])
        self._odd, self._empty = None, True
        return self._total


class DeepSummer:
    """For more than 12 bits. Widening is slow, so each half of a block adds up in 16 bits, until one does not fit."""

    def __init__(self, line: NDArray[Any]) -> None:
        self._wide = LineSummer(line, np.int32)
        *self._halves, self._spare = (LineSummer(line, np.uint16) for _ in range(3))
        self._held = 0  # lines in the halves
        self._fits = True

    def add(self, lines: NDArray[Any]) -> None:
        while self._fits and len(lines):
            half, begun = divmod(self._held, _HALF)
            part = lines[: _HALF - begun]
            summer = self._spare if begun else self._halves[half]  # a sum that saturates must not replace a sound one
            summer.add([self._halves[half].take(), *part] if begun else part)
            self._fits = summer.take().max() < 0xFFFF
            if self._fits:
                if begun:
                    self._halves[half], self._spare = summer, self._halves[half]
                self._held, lines = self._held + len(part), lines[len(part) :]
        self._wide.add(lines)

    def take(self) -> NDArray[Any]:
        self._wide.add(half.take() for half in self._halves[: math.ceil(self._held / _HALF)])
        self._held = 0
        return self._wide.take()


@dataclass(frozen=True)
class ByPixel:
    """For BIP: adds in the order of memory, and transposes once."""

    summer: Summer

    def add(self, lines: NDArray[Any]) -> None:
        self.summer.add(lines.transpose(0, 2, 1))

    def take(self) -> NDArray[Any]:
        return cv2.transpose(self.summer.take())


def summer_for(lines: Lines, white: NDArray[np.float32]) -> Summer:
    """The quickest exact summer for a source's lines. Headers give no bit depth, so the white reference tells it."""
    if lines.packing:
        from weftline.belt.packed import PackedSummer

        return PackedSummer(lines.packing, *white.shape)
    line = lines.values[0]
    return ByPixel(_unpacked(line.T, white)) if line.strides[0] < line.strides[1] else _unpacked(line, white)


def _unpacked(line: NDArray[Any], white: NDArray[np.float32]) -> Summer:
    if line.dtype == np.uint8 or (line.dtype == np.uint16 and np.mean(white > NARROW_CEILING) <= 0.01):
        return LineSummer(line, np.uint16)
    if line.dtype == np.uint16:
        return DeepSummer(line)
    return LineSummer(line, np.int32 if line.dtype.itemsize == 2 else np.float32)
