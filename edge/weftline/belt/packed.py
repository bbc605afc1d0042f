"""The two GenICam pixel formats that hold two 12-bit counts in three bytes.

Packed lines are uint8, (..., bands, columns * 3 // 2). With the first count 0xABC and the second 0xDEF,
the bytes of Mono12Packed are AB FC DE, and those of Mono12p are BC FA DE.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# Where the low, middle and high nibble of each count lie among the six of its three bytes, lowest first.
NIBBLES = {"Mono12Packed": ((2, 0, 1), (3, 4, 5)), "Mono12p": ((0, 1, 2), (3, 4, 5))}


def unpack(values: NDArray[np.uint8], packing: str) -> NDArray[np.uint16]:
    """Packed bytes as counts, (..., columns)."""
    shape = (*values.shape[:-1], values.shape[-1] * 2 // 3)
    if not values.size:
        return np.empty(shape, np.uint16)
    words = cv2.cvtColor(values.reshape(1, -1, 3), cv2.COLOR_BGR2BGRA).view(np.uint32)
    if _high_byte_first(packing):
        pairs = (words & 0xFFF0FF) * 16 | words >> 8 & 0xF
    else:
        pairs = (words & 0xFFF000) * 16 | words & 0xFFF
    counts: NDArray[np.uint16] = pairs.view(np.uint16).reshape(shape)
    return counts


def pack(counts: NDArray[np.uint16], packing: str) -> NDArray[np.uint8]:
    """Counts below 4096, (..., an even number of columns), as packed bytes."""
    pairs = np.ascontiguousarray(counts).view(np.uint32).reshape(1, -1, 1)
    words = pairs >> 4
    if _high_byte_first(packing):
        words &= 0xFFF0FF
        words |= (pairs & 0xF) * 256
    else:
        words &= 0xFFF000
        words |= pairs & 0xFFF
    packed: NDArray[Any] = cv2.cvtColor(words.view(np.uint8), cv2.COLOR_BGRA2BGR)
    return packed.reshape(*counts.shape[:-1], -1)


def _high_byte_first(packing: str) -> bool:
    return NIBBLES[packing][0][0] != 0


class PackedSummer:
    """Sums a block nibble by nibble without leaving 8 bits, and unpacks once.

    Sixteen nibbles add up within a byte. So the high nibbles are summed, and so are the whole bytes, which
    wrap; the sum of the low nibbles is the difference. NumPy multiplies and divides bytes faster than it shifts them.
    """

    def __init__(self, packing: str, bands: int, columns: int) -> None:
        self._first, self._second = NIBBLES[packing]
        pairs = (bands, columns // 2)
        self._bytes, self._high, self._spare = np.empty((3, bands, columns // 2 * 3), np.uint8)
        self._nibbles = list(np.empty((6, *pairs), np.uint8))
        self._zero = np.zeros(pairs, np.uint8)
        self._outer, self._middle = np.empty((2, *pairs, 4), np.uint8)
        self._empty = True

    def add(self, lines: NDArray[Any]) -> None:
        whole, high, spare = self._bytes, self._high, self._spare
        for line in lines:
            if self._empty:
                np.copyto(whole, line)
                np.floor_divide(line, 16, out=high)
                self._empty = False
            else:
                np.add(whole, line, out=whole)
                np.add(high, np.floor_divide(line, 16, out=spare), out=high)

    def take(self) -> NDArray[Any]:
        self._empty = True
        nibbles, (low0, middle0, high0), (low1, middle1, high1) = self._nibbles, self._first, self._second
        low = np.subtract(self._bytes, np.multiply(self._high, 16, out=self._spare), out=self._bytes)
        cv2.split(low.reshape(len(low), -1, 3), nibbles[0::2])
        cv2.split(self._high.reshape(len(low), -1, 3), nibbles[1::2])
        # Interleaved bytes, read as little-endian uint16, are low + 256 * high for each column in turn.
        cv2.merge([nibbles[low0], nibbles[high0], nibbles[low1], nibbles[high1]], self._outer)
        cv2.merge([nibbles[middle0], self._zero, nibbles[middle1], self._zero], self._middle)
        total, middle = (part.view(np.uint16).reshape(len(low), -1) for part in (self._outer, self._middle))
        total += np.multiply(middle, 16, out=middle)
        return total
