"""The watch over a change that has just begun to run."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from weftline.bins import Bins
from weftline.model import Model
from weftline_board.station.live import LiveBelt
from weftline_board.station.shadow import Shadow
from weftline_board.updates.loadout import Loadout, reopened

if TYPE_CHECKING:
    from weftline_board.station.station import Station

MOST_MORE_UNREAD = 0.25  # of the trial's pieces


def working(station: Station) -> set[str]:
    sensor = station.sensor
    parts = {
        "broker": station.link is None or station.link.connected,
        "camera": not isinstance(sensor, LiveBelt) or sensor.camera.fault is None,
    }
    return {name for name, works in parts.items() if works}


def needs_of(station: Station, new: Loadout) -> set[str]:
    """What a change must show: that it sorts, and that it has not lost what it reopens."""
    old = station.loadout
    tables = {key.partition(".")[0] for key in reopened(old.config, new.config)}
    touched = {
        "broker": bool(tables & {"mqtt", "name"} and old.config.mqtt),
        "camera": "source" in tables and isinstance(station.sensor, LiveBelt),
    }
    needs = {name for name in working(station) if touched[name]}
    return needs | {"pieces"} if (old.model.id, old.bins) != (new.model.id, new.bins) else needs


class Trial:
    """The model from before reads the same pieces, so that odd cloth is not taken for a bad model."""

    def __init__(self, station: Station, needs: Collection[str], before: Model | None) -> None:
        self.waits_for, self.before = set(needs), before
        self._station, self._began, self._first = station, time.monotonic(), station.findings.count
        differs = before is not None and before.id != station.model.id
        self._rival = station.rival = Shadow(before, Bins(())) if before and differs else None

    def failure(self) -> str | None:
        """Take stock. It has passed once it waits for nothing."""
        station, limits, rival = self._station, self._station.config.updates, self._rival
        pieces = station.findings.count - self._first
        if rival:
            rival.catch_up()
            pieces = rival.compared + rival.failed
            if rival.more_read > MOST_MORE_UNREAD * limits.trial_pieces:
                return (
                    f"of {pieces} pieces, {station.model.id} could read {rival.more_read} fewer than {rival.model.id}."
                )
        self.waits_for -= working(station) | ({"pieces"} if pieces >= limits.trial_pieces else set())
        if (lost := self.waits_for - {"pieces"}) and time.monotonic() - self._began > limits.trial_s:
            causes = [alarm.message for alarm in station.alarms.active() if alarm.name in lost]
            return " ".join([f"the {' and '.join(sorted(lost))} did not come back in {limits.trial_s:g} s.", *causes])
        return None

    def end(self) -> None:
        self._station.rival = None
