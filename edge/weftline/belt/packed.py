"""The two GenICam pixel formats that hold two 12-bit counts in three bytes.

Packed lines are uint8, (..., bands, columns * 3 // 2). With the first count 0xABC and the second 0xDEF,
the bytes of Mono12Packed are AB FC DE, and those of Mono12p are BC FA DE.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

HIGH_BYTE_FIRST = {"Mono12Packed": True, "Mono12p": False}


def unpack(values: NDArray[np.uint8], packing: str) -> NDArray[np.uint16]:
    """Packed bytes as counts, (..., columns)."""
    shape = (*values.shape[:-1], values.shape[-1] * 2 // 3)
    if not values.size:
        return np.empty(shape, np.uint16)
    words = cv2.cvtColor(values.reshape(1, -1, 3), cv2.COLOR_BGR2BGRA).view(np.uint32)
    if HIGH_BYTE_FIRST[packing]:
        pairs = (words & 0xFFF0FF) * 16 | words >> 8 & 0xF
    else:
        pairs = (words & 0xFFF000) * 16 | words & 0xFFF
    counts: NDArray[np.uint16] = pairs.view(np.uint16).reshape(shape)
    return counts


def pack(counts: NDArray[np.uint16], packing: str) -> NDArray[np.uint8]:
    """Counts below 4096, (..., an even number of columns), as packed bytes."""
    pairs = np.ascontiguousarray(counts).view(np.uint32).reshape(1, -1, 1)
    words = pairs >> 4
    if HIGH_BYTE_FIRST[packing]:
        words &= 0xFFF0FF
        words |= (pairs & 0xF) * 256
    else:
        words &= 0xFFF000
        words |= pairs & 0xFFF
    packed: NDArray[Any] = cv2.cvtColor(words.view(np.uint8), cv2.COLOR_BGRA2BGR)
    return packed.reshape(*counts.shape[:-1], -1)


class PackedSummer:
    """Sums a block nibble by nibble without leaving 8 bits, and unpacks once.

    Sixteen nibbles add up within a byte. So the high nibbles are summed, and so are the whole bytes, which
    wrap; the sum of the low nibbles is the difference. NumPy multiplies and divides faster than it shifts.
    """

    def __init__(self, packing: str, bands: int, columns: int) -> None:
        self._high_byte_first = HIGH_BYTE_FIRST[packing]
        self._words = np.empty((3, bands, columns // 2), np.uint32)
        # Each is dead before the words that lie over it are written, and so all of it stays in the processor's cache.
        self._spare, self._bytes, self._high = (
            words.view(np.uint8).reshape(-1)[: bands * columns // 2 * 3].reshape(bands, -1) for words in self._words
        )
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
        self._bytes -= np.multiply(self._high, 16, out=self._spare)
        low, high, part = self._words
        for sums, words in ((self._bytes, low), (self._high, high)):
            shape = (*words.shape, -1)
            cv2.cvtColor(sums.reshape(shape), cv2.COLOR_BGR2BGRA, words.view(np.uint8).reshape(shape))
        # A word now has the sums for a pair of counts, one a byte. Move each to its nibble's place in 0x0DEF0ABC.
        if self._high_byte_first:  # low is E C B, high is D F A
            high *= 256
            high += np.bitwise_and(np.right_shift(low, 8, out=part), 0xFF, out=part)
            low &= 0xFF00FF
            low *= 16
        else:  # low is E A C, high is D F B
            np.bitwise_and(high, 0xFF, out=part)
            high -= part
            high *= 256
            part *= 16
            high += part
            high += np.bitwise_and(low, 0xFFFF, out=part)
            low &= 0xFF0000
            low *= 16
        high += low
        total: NDArray[np.uint16] = high.view(np.uint16)
        return total
