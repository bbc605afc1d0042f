"""The loop that feeds lines to the sorter."""

from __future__ import annotations

import hashlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import BeltSettings, Lines, LineSource, References
from weftline.belt.packed import unpack
from weftline.belt.sorter import Sorted, Sorter
from weftline.capture import Capture, open_capture
from weftline.errors import InputError
from weftline.model import Model
from weftline_board.config import CaptureSource, SimulatedSource
from weftline_board.station.findings import Finding

if TYPE_CHECKING:
    from weftline_board.station.station import Station
    from weftline_board.updates.loadout import Loadout

Tap = Callable[[Lines], None]

WINDOW_S = 30.0  # of the rates, and of the alarms on them
_MOST_CLIPPED = 0.05
_LINES_WITHIN_S = 10.0


@dataclass(frozen=True)
class Totals:
    seconds: float
    cpu_s: float  # of the loop's thread
    lines: int
    sorted_lines: int
    lost_lines: int
    clipped_lines: int

    def __sub__(self, earlier: Totals) -> Totals:
        return Totals(**{name: value - vars(earlier)[name] for name, value in vars(self).items()})


class _Calibrated(NamedTuple):
    sorter: Sorter
    references: References
    id: str  # of the references, for records


def references_id(references: References) -> str:
    return hashlib.sha256(references.dark.tobytes() + references.white.tobytes()).hexdigest()[:10]


def counts(lines: Lines) -> NDArray[Any]:
    """(lines, bands, columns), whether or not they came packed."""
    return unpack(lines.values, lines.packing) if lines.packing else lines.values


class Belt:
    """A capture or a simulated belt, which stands still while the station is paused. `LiveBelt` is a camera's."""

    def __init__(
        self, station: Station, source: Iterable[Lines], wavelengths_nm: NDArray[np.float64], line_rate_hz: float | None
    ) -> None:
        self.source, self.wavelengths_nm, self.line_rate_hz = source, wavelengths_nm, line_rate_hz
        self.settings = station.config.belt
        self.sensor_name: str | None = None
        self.simulated = False
        self._calibrated: _Calibrated | None = None
        self._station = station
        self._taps: tuple[Tap, ...] = ()
        self._changing = threading.RLock()  # the loop never takes it
        self._next_line: int | None = None
        self._lines = self._sorted_lines = self._lost_lines = self._earlier_clipped_lines = 0
        self._cpu_clock: int | None = None
        self._window: deque[Totals] = deque([Totals(time.monotonic(), 0, 0, 0, 0, 0)])

    @classmethod
    def replaying(cls, station: Station, config: CaptureSource | SimulatedSource) -> Belt:
        source: LineSource
        header: Mapping[str, object] = {"simulated": "true"}
        if isinstance(config, CaptureSource):
            source = open_capture(config.path, config.dark, config.white)
            header = source.cube.fields
        else:
            from weftline.simulated.belt import SimulatedBelt  # 2 MB that a real station does without

            source = SimulatedBelt.of_textiles(station.model, config.pieces, config.lanes, config.seed)
        belt = cls(station, source, source.wavelengths_nm, config.line_rate_hz)
        belt.sensor_name, belt.simulated = str(header.get("sensor type", "")) or None, header.get("simulated") == "true"
        if isinstance(source, Capture) and belt.settings == BeltSettings():
            belt.settings = source.belt  # those that it was recorded with
        belt._sort_with(source.references)
        return belt

    @property
    def sorter(self) -> Sorter | None:
        return calibrated.sorter if (calibrated := self._calibrated) else None

    @property
    def references(self) -> References | None:
        return calibrated.references if (calibrated := self._calibrated) else None

    @property
    def state(self) -> str:
        return "waiting" if self.sorter is None else "review_only" if self.distrust(self._station.model) else "sorting"

    @property
    def lit_well(self) -> bool:
        return True

    def distrust(self, model: Model) -> str | None:
        """Why every piece that this model reads goes to `review` at present."""
        return None

    @property
    def totals(self) -> Totals:
        return self._window[-1]

    @property
    def lately(self) -> Totals:
        with self._changing:
            return self._window[-1] - self._window[0]

    def run(self) -> None:
        station = self._station
        calibrated, sorter, loadout = None, None, station.loadout
        self._start_clock()
        for lines in self._paced():
            station.beat()
            if station.stopping.is_set():
                break
            if calibrated is not self._calibrated or loadout is not station.loadout:
                if calibrated is not (latest := self._calibrated):
                    self._report(sorter.finish() if sorter else [], loadout, calibrated)
                calibrated, loadout = latest, station.loadout
                if sorter := calibrated.sorter if calibrated else None:
                    sorter.use(loadout.model, loadout.bins)
            if count := len(lines.values):
                self._lost_lines += 0 if self._next_line is None else max(lines.first - self._next_line, 0)
                self._next_line = lines.first + count
                self._lines += count
                self._sorted_lines += count if sorter else 0
            found = sorter.feed(lines) if sorter else []
            station.outputs.advance(self._position() if sorter and not station.paused else None)
            self._report(found, loadout, calibrated)
            for tap in self._taps:
                tap(lines)
        self._report(sorter.finish() if sorter else [], loadout, calibrated)
        self._count()

    def check(self, model: Model, decides: bool = True) -> None:
        model.fit_to(sorter.wavelengths_nm if (sorter := self.sorter) else self.wavelengths_nm)

    @contextmanager
    def tapped(self, tap: Tap) -> Iterator[None]:
        """Show `tap` the lines as they pass. It runs in the loop, so it must be quick and copy what it keeps."""
        with self._changing:
            self._taps += (tap,)
        try:
            yield
        finally:
            with self._changing:
                self._taps = tuple(other for other in self._taps if other is not tap)

    def mean_line(self, count: int) -> NDArray[np.float32]:
        """The mean of the next lines, (bands, columns), in flat memory."""
        start, total, seen = self._position() or 0, np.zeros(()), 0
        done = threading.Event()

        def add(lines: Lines) -> None:
            nonlocal total, seen
            if len(lines.values) and lines.first >= start and not done.is_set():
                total, seen = total + counts(lines).sum(axis=0, dtype=np.float32), seen + len(lines.values)
                if seen >= count:
                    done.set()

        with self.tapped(add):
            before = -1
            while seen > before and not done.is_set():
                before = seen
                done.wait(_LINES_WITHIN_S)
        if not done.is_set():
            raise InputError("No lines arrive. Check the camera with `selftest`; with an encoder, run the belt.")
        return (total / seen).astype(np.float32)

    def look_after(self) -> None:
        self._count()
        alarm, lately, sorter = self._station.alarms.set, self.lately, self.sorter
        clipped = lately.clipped_lines > _MOST_CLIPPED * max(lately.sorted_lines, 1000)
        alarm("saturation", "The camera saturates. Shorten the exposure, then `calibrate`." if clipped else None)
        endless = sorter is not None and sorter.health.endless_piece
        alarm("belt", "A piece does not end. Is the belt stopped or jammed, or a lamp out?" if endless else None)

    def close(self) -> None:
        """A file source closes with its iterator."""

    def _sort_with(self, references: References | None) -> None:
        """Have the loop start afresh with these, learning the belt anew; with None, have it skip the lines."""
        with self._changing:
            self._earlier_clipped_lines += self.sorter.health.clipped_lines if self.sorter else 0
            self._calibrated = None
            if references:
                station = self._station
                sorter = Sorter(self.wavelengths_nm, references, station.model, station.bins, self.settings)
                self._calibrated = _Calibrated(sorter, references, references_id(references))

    def _position(self) -> int | None:
        return self._next_line

    def _paced(self) -> Iterator[Lines]:
        station, due = self._station, time.monotonic()
        for lines in self.source:
            if self.line_rate_hz:
                due = max(due + len(lines.values) / self.line_rate_hz, time.monotonic() - 0.1)
            while station.paused or not station.outbox.has_room or time.monotonic() < due:
                station.beat()
                if station.stopping.wait(0.1 if time.monotonic() >= due else min(due - time.monotonic(), 0.1)):
                    return
            yield lines

    def _report(self, found: list[Sorted], loadout: Loadout, calibrated: _Calibrated | None) -> None:
        for one in found:
            record = one.record.for_review(why) if (why := self.distrust(loadout.model)) else one.record
            record = msgspec.structs.replace(record, config=loadout.id, references=calibrated and calibrated.id)
            spectra, cells = one.regions.spectra, one.regions.map
            finding = Finding(
                record,
                one.record,
                one.wavelengths_nm,
                "nm",
                spectra,
                cells,
                one.piece,
                sensor=self.sensor_name,
                simulated=self.simulated,
                shares=one.regions.shares.tolist(),
                lit_well=self.lit_well,
            )
            self._station.report(finding)

    def _start_clock(self) -> None:
        with self._changing:
            self._cpu_clock = time.pthread_getcpuclockid(threading.get_ident())
            self._count()
            self._window = deque([self._window[-1]])

    def _count(self) -> None:
        with self._changing, suppress(OSError):  # the loop's thread may have ended
            cpu_s = time.clock_gettime(self._cpu_clock) if self._cpu_clock else 0.0
            clipped = self._earlier_clipped_lines + (self.sorter.health.clipped_lines if self.sorter else 0)
            latest = Totals(time.monotonic(), cpu_s, self._lines, self._sorted_lines, self._lost_lines, clipped)
            self._window.append(latest)
            while len(self._window) > 2 and latest.seconds - self._window[0].seconds > WINDOW_S:
                self._window.popleft()
