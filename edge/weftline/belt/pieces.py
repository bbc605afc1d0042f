"""Finds pieces in the camera's lines as they arrive. How the lines are batched makes no difference."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from weftline.belt.background import COARSE_BANDS, Background
from weftline.belt.calibrate import ONE, Calibration
from weftline.belt.lines import BeltSettings, Lines, References
from weftline.belt.summing import BLOCK_LINES, Summer, summer_for
from weftline.belt.tracks import Track, Tracker

__all__ = ["BeltHealth", "BeltSettings", "Piece", "PieceFinder"]

_LEARN_AFTER = (4, 16, 32, 64, 128)  # blocks at which to look for the belt; the last attempt is final
_FOLLOW_EVERY = 8  # blocks
_LONGEST_SEAM = 4  # blocks
_LONGEST_GAP = 8  # lost blocks across which a piece is still taken to be the same one
_DARKEST = 0.005  # added to reflectance, so that noise near zero does not swamp its logarithm
_LOST = "lines were lost"


@dataclass(frozen=True)
class BeltHealth:
    belt_level: float | None  # the belt's brightness over what it was at first; None until it is learned
    belt_reflectance: float | None
    clipped_lines: int
    lost_lines: int
    endless_piece: bool
    bad_cells: int


@dataclass(frozen=True)
class Piece:
    """The cells of a piece's bounding box: a row a block."""

    first_line: int
    first_column: int
    columns_per_cell: int
    covered: NDArray[np.uint8]  # (rows, cells) 1 where the cell is not bare belt
    spoiled: NDArray[np.bool_]  # (rows, cells) saturated or unseen
    cells: NDArray[np.int16]  # (rows, bands, cells) reflectance times ONE
    coarse: NDArray[np.float32]  # (rows, cells, COARSE_BANDS) log reflectance
    belt: NDArray[np.float32]  # (cells, COARSE_BANDS) the same of the belt beneath
    flaw: str | None  # why it is incomplete


class PieceFinder:
    def __init__(
        self,
        wavelengths_nm: NDArray[np.float64],
        references: References,
        settings: BeltSettings | None = None,
        watch: Callable[[int, NDArray[np.float32]], None] | None = None,
    ) -> None:
        """`watch` sees each block's first line and coarse spectra, (cells, COARSE_BANDS), until they are reused."""
        self._settings = settings = settings or BeltSettings()
        self._white, self._watch = references.white, watch
        self.calibration = Calibration(wavelengths_nm, references, settings.columns)
        self.wavelengths_nm = self.calibration.wavelengths_nm
        self._coarsening = _coarsening(self.calibration.sensitivity)
        longest = settings.max_piece_lines // BLOCK_LINES
        self._tracker = Tracker(longest)

        # The latest blocks, each at its number modulo the length. Filled now, so that memory does not grow later.
        length = max(longest, _LEARN_AFTER[-1]) + _LONGEST_SEAM + 2 * _LONGEST_GAP
        bands, across = self.calibration.shape
        self._cells = np.full((length, bands, across), 0, np.int16)
        self._coarse = np.full((length, across, COARSE_BANDS), 0, np.float32)
        self._spoiled = np.full((length, across), False)

        self._summer: Summer | None = None
        self._background: Background | None = None
        self._first_level = 0.0
        self._next_line: int | None = None
        self._summed = 0  # lines of the present block
        self._newest: int | None = None  # the block stored last, until the stream is cut
        self._tracked = 0  # the block after the one tracked last
        self._unlearned: list[int] = []  # blocks that wait for the belt to be known
        self._across: list[tuple[int, NDArray[np.bool_]]] = []  # blocks covered from side to side: a seam, perhaps
        self._flaw: str | None = "it began before the first line"  # of whatever the next block holds
        self._clipped_lines = self._lost_lines = 0

    @property
    def health(self) -> BeltHealth:
        level = self._background.level if self._background else None
        return BeltHealth(
            belt_level=None if level is None else math.exp(level - self._first_level),
            belt_reflectance=None if level is None else math.exp(level),
            clipped_lines=self._clipped_lines,
            lost_lines=self._lost_lines,
            endless_piece=any(track.endless for track in self._tracker.open),
            bad_cells=self.calibration.bad_cell_count,
        )

    def feed(self, lines: Lines) -> list[Piece]:
        """The pieces that these lines complete."""
        values, line = lines.values, lines.first
        if not len(values):
            return []
        summer = self._summer = self._summer or summer_for(lines, self._white)
        if line != self._next_line and self._next_line is not None:
            self._lost_lines += max(line - self._next_line, 0)
            summer.take()
            self._summed = 0
        self._next_line = line + len(values)

        pieces: list[Piece] = []
        done = 0 if self._summed else -line % BLOCK_LINES  # a block that lacks its start is of no use
        while done < len(values):
            part = values[done : done + BLOCK_LINES - self._summed]
            summer.add(part)
            done += len(part)
            self._summed += len(part)
            if self._summed == BLOCK_LINES:
                self._summed = 0
                pieces += self._store((line + done) // BLOCK_LINES - 1, summer)
        return pieces

    def finish(self) -> list[Piece]:
        """The pieces that are still under the camera when the lines end."""
        return self._cut("it goes on past the last line")

    def _store(self, block: int, summer: Summer) -> list[Piece]:
        pieces = []
        if self._newest is not None and not 0 < block - self._newest <= _LONGEST_GAP + 1:
            pieces = self._cut(_LOST)
        if self._newest is None:
            self._tracked = block
        self._newest = block

        slot = block % len(self._cells)
        spoiled = self.calibration.apply(summer.take(), self._cells[slot])
        self._spoiled[slot] = False if spoiled is None else spoiled
        self._clipped_lines += 0 if spoiled is None else BLOCK_LINES
        coarse = self._coarse[slot]
        np.matmul(self._cells[slot].astype(np.float32).T, self._coarsening, out=coarse)
        np.maximum(coarse, 0, out=coarse)
        coarse += _DARKEST
        np.log(coarse, out=coarse)
        if self._watch:
            self._watch(block * BLOCK_LINES, coarse)

        if self._background:
            return pieces + self._track(block, self._background)
        self._unlearned.append(block)
        final = block - self._unlearned[0] + 1 >= _LEARN_AFTER[-1]
        return pieces + (self._learn(final) if final or len(self._unlearned) in _LEARN_AFTER else [])

    def _learn(self, final: bool) -> list[Piece]:
        background = Background(self._coarse.take(self._unlearned, axis=0, mode="wrap"))
        if not (final or background.sure):
            return []
        self._background, self._first_level = background, background.level
        waiting, self._unlearned = self._unlearned, []
        return [piece for block in waiting for piece in self._track(block, background)]

    def _track(self, block: int, background: Background) -> list[Piece]:
        ended = []
        if block != self._tracked:
            ended = self._release()
            self._flaw = _LOST
            for lost in range(self._tracked, block):
                self._spoiled[lost % len(self._spoiled)] = True
                ended += self._tracker.coast(lost, _LOST)
        self._tracked = block + 1

        coarse = self._coarse[block % len(self._coarse)]
        covered = background.differs(coarse)
        if np.count_nonzero(covered) >= 0.98 * len(covered):
            if self._across or not self._spans_belt():
                self._across.append((block, covered))
                if len(self._across) > _LONGEST_SEAM:
                    ended += self._release()
                return self._pieces(ended, background)
        elif self._across:
            for seam, _ in self._across:
                ended += self._tracker.coast(seam)
            self._across = []
        ended += self._tracker.advance(block, covered, self._flaw)
        self._flaw = None
        pieces = self._pieces(ended, background) if ended else []
        if block % _FOLLOW_EVERY == 0:
            background.follow(coarse, covered)
        if block % _LEARN_AFTER[1] == 0 and any(track.endless for track in self._tracker.open):
            self._relearn(block)
        return pieces

    def _spans_belt(self) -> bool:
        """Whether a piece was already nearly as wide as the view, so that its filling it is no seam."""
        return self._tracker.widest >= 0.9 * self.calibration.shape[1]

    def _release(self) -> list[Track]:
        """Track the blocks that were held back as a possible seam."""
        ended = [track for held in self._across for track in self._tracker.advance(*held, self._flaw)]
        if self._across:
            self._across, self._flaw = [], None
        return ended

    def _relearn(self, block: int) -> None:
        """An endless piece that is featureless, not black and fills the view is the belt, under other light."""
        latest = range(block - _LEARN_AFTER[0] + 1, block + 1)
        background = Background(self._coarse.take(latest, axis=0, mode="wrap"))
        if background.sure and not background.black:
            self._background = background

    def _cut(self, flaw: str) -> list[Piece]:
        pieces = self._learn(final=True) if self._unlearned else []
        if self._background:
            pieces += self._pieces(self._release() + self._tracker.close(flaw), self._background)
        self._newest, self._flaw = None, _LOST
        return pieces

    def _pieces(self, tracks: list[Track], background: Background) -> list[Piece]:
        grid = self.calibration.grid
        least = self._settings.min_piece_px / (BLOCK_LINES * grid.columns_per_cell)
        pieces = []
        for track in tracks:
            blocks, starts, stops = zip(*track.runs, strict=True)
            if sum(stops) - sum(starts) < least:
                continue
            left, right = min(starts), max(stops)
            slots = np.arange(track.top, max(blocks) + 1) % len(self._cells)
            covered = np.zeros((len(slots), right - left), np.uint8)
            for block, start, stop in track.runs:
                covered[block - track.top, start - left : stop - left] = 1
            if background.black:  # a print looks like this belt, so what the piece encloses counts as part of it
                outlines, _ = cv2.findContours(covered, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
                cv2.drawContours(covered, outlines, -1, (1,), cv2.FILLED)
            at_side = max(starts.count(0), stops.count(self.calibration.shape[1]))
            piece = Piece(
                first_line=track.top * BLOCK_LINES,
                first_column=grid.columns[left * grid.columns_per_cell],
                columns_per_cell=grid.columns_per_cell,
                covered=covered,
                spoiled=self._spoiled[slots, left:right],
                cells=self._cells[slots, :, left:right],
                coarse=self._coarse[slots, left:right],
                belt=background.spectra[left:right].copy(),
                flaw=track.flaw or ("it reaches out of the camera's view" if at_side > len(slots) / 4 else None),
            )
            pieces.append(piece)
        return pieces


def _coarsening(sensitivity: NDArray[np.float64]) -> NDArray[np.float32]:
    """The matrix, (bands, COARSE_BANDS), from fixed-point bands to mean reflectance in groups, by sensitivity."""
    groups = cv2.resize(np.eye(len(sensitivity)), (COARSE_BANDS, len(sensitivity)), interpolation=cv2.INTER_AREA)
    weights = groups * sensitivity[:, None]
    matrix: NDArray[np.float32] = (weights / weights.sum(axis=0) / ONE).astype(np.float32)
    return matrix
