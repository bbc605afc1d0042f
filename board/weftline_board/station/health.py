"""The figures that go out on `health`, and that `status`, `selftest` and `doctor` go by."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING

import msgspec

from weftline.records import now
from weftline.reporting.alarms import Alarm
from weftline_board import vitals
from weftline_board.camera import Check
from weftline_board.station.belt import Belt
from weftline_board.station.live import LiveBelt

if TYPE_CHECKING:
    from weftline_board.station.station import Station

HEADROOM = 1.5  # of what the board sustains over what the camera needs
_MOST_REVIEW, _MOST_REVIEW_RISE = 0.75, 0.25
_ENOUGH_LINES = 200


class BeltFigures(msgspec.Struct, frozen=True, kw_only=True):
    lines: int
    lost_lines: int
    lines_per_s: float
    needs_lines_per_s: float | None
    sustains_lines_per_s: int | None  # lines sorted for each second of the loop's CPU time
    clipped_share: float | None
    bad_cells: int | None


class CameraFigures(msgspec.Struct, frozen=True, kw_only=True):
    serial: str | None
    counters: dict[str, int]
    white_time: str | None
    white_age_h: float | None
    drift: float | None
    verified: bool
    error_points: float | None  # of the last swatch
    shift_nm: float | None


class Health(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    station: str
    time: str
    state: str
    uptime_s: int
    model: str
    config: str
    lot: str | None
    pieces: int
    review_share: float | None
    broker_connected: bool | None
    outbox_waiting: int
    outbox_shed: int
    belt: BeltFigures | None
    camera: CameraFigures | None
    outputs: dict[str, int] | None
    board: vitals.Vitals
    alarms: list[Alarm]


def of(station: Station) -> Health:
    sensor = station.sensor
    return Health(
        station=station.config.name,
        time=now(),
        state=station.state,
        uptime_s=int(time.monotonic() - station.started),
        model=station.model.id,
        config=station.loadout.id,
        lot=station.bales.ledger.lot,
        pieces=station.findings.count,
        review_share=station.findings.review_shares()[0],
        broker_connected=station.link.connected if station.link else None,
        outbox_waiting=station.outbox.waiting,
        outbox_shed=station.outbox.shed,
        belt=_belt(sensor) if isinstance(sensor, Belt) else None,
        camera=_camera(sensor) if isinstance(sensor, LiveBelt) else None,
        outputs=asdict(station.outputs.counters) if station.config.outputs.ejector else None,
        board=vitals.read(station.config.state_dir),
        alarms=station.alarms.active(),
    )


def speed_check(sustains: float, needs: float | None) -> Check:
    found = f"This board sustains {sustains:.0f} lines/s" + (f"; your camera needs {needs:.0f}." if needs else ".")
    fix = f"Lower line_rate_hz to {sustains / HEADROOM:.0f}, stop other programs, or check the cooling."
    return Check.of("speed", sustains >= HEADROOM * (needs or 0), found, fix)


def raise_alarms(station: Station) -> None:
    for check in vitals.read(station.config.state_dir).checks():
        if check.name != "clock":  # many plants have no time server, and no id or order depends on it
            station.alarms.set(check.name, None if check.ok else f"{check.found} {check.fix}")
    recent, usual = station.findings.review_shares()
    rising = recent is not None and recent > min(_MOST_REVIEW, 1 if usual is None else usual + _MOST_REVIEW_RISE)
    against = "" if usual is None else f", against {usual:.0%} before"
    message = f"{recent or 0:.0%} of the last pieces went to review{against}. See `last`, then `verify`."
    station.alarms.set("review", message if rising else None)


def _belt(belt: Belt) -> BeltFigures:
    lately, sorter = belt.lately, belt.sorter
    enough = lately.sorted_lines >= max(_ENOUGH_LINES, lately.lines / 2) and lately.cpu_s > 0
    return BeltFigures(
        lines=belt.totals.lines,
        lost_lines=belt.totals.lost_lines,
        lines_per_s=round(lately.lines / lately.seconds, 1) if lately.seconds else 0.0,
        needs_lines_per_s=belt.camera.source.line_rate_hz if isinstance(belt, LiveBelt) else belt.line_rate_hz,
        sustains_lines_per_s=int(lately.sorted_lines / lately.cpu_s) if enough else None,
        clipped_share=round(lately.clipped_lines / lately.sorted_lines, 3) if enough else None,
        bad_cells=sorter.health.bad_cells if sorter else None,
    )


def _camera(belt: LiveBelt) -> CameraFigures:
    age_h, trials = belt.field.age_h(), belt.verification.trials
    return CameraFigures(
        serial=belt.camera.identity.serial if belt.camera.identity else None,
        counters=asdict(belt.camera.counters),
        white_time=belt.field.white_time,
        white_age_h=None if age_h is None else round(age_h, 2),
        drift=None if belt.drift is None else round(belt.drift, 3),
        verified=belt.verified,
        error_points=trials[-1].error_points if trials else None,
        shift_nm=trials[-1].shift_nm if trials else None,
    )
