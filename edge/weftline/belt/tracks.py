"""Connected areas, labelled one block at a time as the belt passes."""

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

_RUN = re.compile(rb"\x01+")


@dataclass(eq=False)
class Track:
    """A connected area, as runs of cells across the belt."""

    top: int  # its first block
    runs: list[tuple[int, int, int]] = field(default_factory=list)  # block, first cell, last cell + 1
    flaw: str | None = None  # why its piece is incomplete
    endless: bool = False  # already handed over for its length, and followed only to see where it ends


class Tracker:
    def __init__(self, longest: int) -> None:
        self._longest = longest  # blocks
        self._front: list[tuple[int, int, Track]] = []  # the latest block's runs, from left to right

    @property
    def open(self) -> list[Track]:
        return list(dict.fromkeys(track for _, _, track in self._front))

    @property
    def widest(self) -> int:
        """The longest run of the latest block, in cells."""
        return max((stop - start for start, stop, _ in self._front), default=0)

    def advance(self, block: int, covered: NDArray[np.bool_], flaw: str | None = None) -> list[Track]:
        """Link a block's covered cells, and return the tracks that ended before it. `flaw` marks all it touches."""
        return self._link(block, [run.span() for run in _RUN.finditer(covered.tobytes())], flaw)

    def coast(self, block: int, flaw: str | None = None) -> list[Track]:
        """Pass a block that could not be seen, as if it were like the one before."""
        return self._link(block, [(start, stop) for start, stop, _ in self._front], flaw)

    def close(self, flaw: str) -> list[Track]:
        ended = [track for track in self.open if not track.endless]
        for track in ended:
            track.flaw = track.flaw or flaw
        self._front = []
        return ended

    def _link(self, block: int, runs: list[tuple[int, int]], flaw: str | None) -> list[Track]:
        behind, self._front = self._front, []
        front = self._front
        first = 0
        for start, stop in runs:
            while first < len(behind) and behind[first][1] < start:
                first += 1
            track, index = None, first
            while index < len(behind) and behind[index][0] <= stop:  # corners touch too
                other = behind[index][2]
                track = other if track is None or other is track else _join(track, other, behind, front)
                index += 1
            track = track or Track(block)
            track.flaw = track.flaw or flaw
            if not track.endless:
                track.runs.append((block, start, stop))
            front.append((start, stop, track))

        going = {track for _, _, track in front}
        ended = []
        for track in dict.fromkeys(track for _, _, track in behind):
            if track.endless:
                continue
            if track not in going:
                ended.append(track)
            elif block - track.top + 1 >= self._longest:
                ended.append(Track(track.top, track.runs, "it does not end: has the belt stopped, or a lamp failed?"))
                track.runs, track.endless = [], True
        return ended


def _join(one: Track, other: Track, *rows: list[tuple[int, int, Track]]) -> Track:
    kept, gone = (one, other) if len(one.runs) >= len(other.runs) else (other, one)
    kept.top, kept.flaw = min(one.top, other.top), one.flaw or other.flaw
    kept.endless = one.endless or other.endless
    if kept.endless:
        kept.runs = []
    else:
        kept.runs += gone.runs
    for row in rows:
        row[:] = [(start, stop, kept if track is gone else track) for start, stop, track in row]
    return kept
