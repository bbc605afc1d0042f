"""A belt under a real camera: it sorts only with good references, and is trusted only once verified."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import Lines
from weftline.errors import InputError
from weftline.model import Model
from weftline_board.camera import GigeCamera, GigeSource
from weftline_board.camera.checks import MOST_LOST
from weftline_board.station.belt import WINDOW_S, Belt
from weftline_board.station.references import FieldReferences, Setup
from weftline_board.station.verification import Verification

if TYPE_CHECKING:
    from weftline_board.station.station import Station

REFERENCE_LINES = 100
_SHUTTER_MARGIN_S = 0.1


class LiveBelt(Belt):
    def __init__(self, station: Station, source: GigeSource) -> None:
        config = station.config
        self.field = FieldReferences(config.state_dir, config.references)
        self.verification = Verification(config.state_dir, config.verify)
        self.camera = camera = GigeCamera(source)
        super().__init__(station, camera, camera.wavelengths_nm, camera.line_rate_hz)
        self.drift: float | None = None  # of the belt's brightness since the white was taken
        self._blind = self._verifying = False
        self._refusal: str | None = None
        self._overruns: deque[tuple[float, int]] = deque()
        try:
            super().check(station.model)
        except InputError:
            camera.close()
            raise

    @property
    def state(self) -> str:
        return "waiting" if self.camera.fault else super().state

    @property
    def verified(self) -> bool:
        return self.verification.holds_for(self.field.optics, self._station.model)

    @property
    def lit_well(self) -> bool:
        return abs(self.drift or 0) <= self._station.config.references.drift_review

    def distrust(self, model: Model) -> str | None:
        if self._verifying:
            return "it is taken for a swatch to verify"
        if not self.verification.holds_for(self.field.optics, model):
            return "the station is not verified"
        return None if self.lit_well else "the light has changed since the white reference"

    def check(self, model: Model, decides: bool = True) -> None:
        super().check(model)
        if decides and self.verified and model.id != self._station.model.id:
            self.verification.check(model)

    @contextmanager
    def verifying(self) -> Iterator[None]:
        """Keep swatches out of the bales."""
        self._verifying = True
        try:
            yield
        finally:
            self._verifying = False

    def take_dark(self) -> None:
        """Without a shutter, the lens must be capped."""
        setup, camera = self._setup(), self.camera
        self._blind = True
        try:
            self.look_after()
            self.field.accept_dark(self._behind_shutter() if camera.has_shutter else self._reference_line(), setup)
        finally:
            self._blind = False
            self.look_after()

    def take_white(self) -> None:
        """The station should be paused, or it will take the tile for the belt."""
        self.field.accept_white(self._reference_line(), self._setup())
        self.look_after()

    def look_after(self) -> None:
        with self._changing:
            self.verification.limits = self._station.config.verify
            self._follow_references()
            super().look_after()
            self._watch_light()
            self._watch_lines()
            failure = self.verification.failure(self.field.optics, self._station.model)
            self._station.alarms.set("verify", failure and f"Everything goes to review: {failure}")

    def close(self) -> None:
        self.camera.close()
        self.field.close()

    def _position(self) -> int | None:
        return self.camera.position

    def _paced(self) -> Iterator[Lines]:
        return iter(self.camera)

    def _reference_line(self) -> NDArray[np.float32]:
        return self.mean_line(REFERENCE_LINES)

    def _behind_shutter(self) -> NDArray[np.float32]:
        travel_s = self.camera.shutter_travel_s + _SHUTTER_MARGIN_S
        try:
            self.camera.set_shutter(closed=True)
            time.sleep(travel_s)
            return self._reference_line()
        finally:
            self.camera.set_shutter(closed=False)
            time.sleep(travel_s)

    def _setup(self) -> Setup:
        camera = self.camera
        if camera.identity is None:
            raise InputError(camera.fault or "The camera is being opened.")
        seen, ends_nm = camera.identity, camera.wavelengths_nm[[0, -1]].round(1).tolist()
        return Setup(seen.serial, seen.bands, seen.columns, camera.full_scale, camera.exposure_ms, *ends_nm)

    def _follow_references(self) -> None:
        station, camera = self._station, self.camera
        station.alarms.set("camera", camera.fault if camera.tried.is_set() else None)
        if camera.identity is None:
            return
        self.sensor_name, self.simulated = camera.identity.model, camera.identity.model.startswith("simulated")
        lack = self.field.unfit_for(self._setup())
        wanted = None if lack or station.paused or self._blind else self.field.references
        if wanted is not self.references:
            try:
                self._sort_with(wanted)
                self._refusal = None
            except InputError as error:
                self._refusal = str(error)
        station.alarms.set("references", (why := lack or self._refusal) and f"Nothing is sorted. {why}")

    def _watch_light(self) -> None:
        alarm, limits, sorter = self._station.alarms.set, self._station.config.references, self.sorter
        self.drift = self.field.drift(sorter.health.belt_reflectance if sorter else None)
        drift = self.drift or 0
        drifted = abs(drift) > limits.drift_alarm
        message = f"The belt looks {abs(drift):.0%} {'brighter' if drift > 0 else 'darker'} than with the new white."
        alarm("drift", f"{message} Check the lamps, clean the belt, and `calibrate`." if drifted else None)
        old = (age_h := self.field.age_h() or 0) > limits.max_age_h
        alarm("references_old", f"The white reference has been in use for {age_h:.0f} h. `calibrate`." if old else None)

    def _watch_lines(self) -> None:
        now, lately = time.monotonic(), self.lately
        self._overruns.append((now, self.camera.counters.overrun_frames))
        while now - self._overruns[0][0] > WINDOW_S:
            self._overruns.popleft()
        overruns = self._overruns[-1][1] - self._overruns[0][1]
        lost = f"lines were lost in {WINDOW_S:.0f} s, and the pieces that they touched went to review."
        fix = "Lower the line rate, or stop other programs."
        overload = f"The board cannot keep up: {lately.lost_lines or overruns} {lost} {fix}"
        self._station.alarms.set("overload", overload if overruns else None)
        lossy = lately.lost_lines - overruns > MOST_LOST * lately.lines and not overruns
        self._station.alarms.set("lines_lost", f"{lately.lost_lines} {lost} Run `selftest`." if lossy else None)
