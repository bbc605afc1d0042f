"""Decides whether a piece can still be fired at, and makes the outputs safe when the station stalls."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from weftline.errors import InputError, needs_extra, suggest
from weftline.records import REVIEW, Record
from weftline_board.outputs.config import OutputsSection
from weftline_board.outputs.orders import Desk
from weftline_board.outputs.shots import Belt, Device, Missed, Shot
from weftline_board.outputs.valves import Valves


class Outputs:
    """See the package's docstring. `line_rate_hz` is None where an encoder triggers the lines."""

    def __init__(self, section: OutputsSection, bins: Sequence[str], line_rate_hz: float | None) -> None:
        self._section = section
        section.check_bins(bins)
        self._belt = Belt(_mm_per_line(section, line_rate_hz))
        self.counters = self._belt.counters
        self.desk = Desk()
        self._device = _open(section, self._belt, self.desk)
        self._closed = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, name="outputs-watchdog", daemon=True)
        if self._device:
            self._watchdog.start()

    @property
    def fault(self) -> str | None:
        return self._device.fault if self._device else None

    def advance(self, position: int | None) -> None:
        if position is None:
            self.safe()
        elif self._device and not self._closed.is_set():
            belt = self._belt
            with belt.lock:
                self._notice_stall()
                if position < belt.position:
                    self._go_safe("the line counter started again")
                belt.position, belt.ready, belt.advanced_at = position, True, time.monotonic()
                self._device.moved()

    def submit(self, record: Record) -> Record:
        if self._device is None or record.lines is None or record.columns is None:
            return record
        section, belt = self._section, self._belt
        ejectors = tuple(each for each in section.ejector if each.bin == record.bin and each.reaches(record.columns))
        shot = Shot(record.id, record.bin, record.lines, record.columns, ejectors)
        with belt.lock:
            self._notice_stall()
            ahead_mm = [(belt.arrival(shot.lines[0], each) - belt.position) * belt.mm_per_line for each in ejectors]
            short_mm = section.notice_mm - min(ahead_mm, default=section.notice_mm)
            if not belt.ready:
                refusal: str | None = "the outputs are stopped"
            elif short_mm > 0:
                self._device.offer(replace(shot, ejectors=()))  # the machine should still know where it lies
                self.counters.late += 1
                return record.for_review(f"decided {short_mm:.0f} mm too late for its ejector")
            else:
                refusal = self._device.offer(shot)
            if record.bin == REVIEW:
                return record
            if not ejectors:
                return msgspec.structs.replace(
                    record, bin=REVIEW, reason=f"no ejector for {record.bin} is set up for its columns"
                )
            if refusal:
                self.counters.refused += 1
                return record.for_review(f"not fired at: {refusal}")
            self.counters.accepted += 1
            return record

    def take_missed(self) -> list[Missed]:
        with self._belt.lock:
            missed = list(self._belt.missed)
            self._belt.missed.clear()
        return missed

    def test_fire(self, bin: str) -> None:
        if self._device is None:
            raise InputError("This station has no outputs. Add [outputs] to its config.")
        ejectors = [ejector for ejector in self._section.ejector if ejector.bin == bin]
        if not ejectors:
            raise InputError(f"No ejector is for {bin!r}. {suggest(bin, (each.bin for each in self._section.ejector))}")
        with self._belt.lock:
            if fault := self._device.fault:
                raise InputError(fault)
            for ejector in ejectors:
                self._device.test(ejector)

    def safe(self) -> None:
        with self._belt.lock:
            self._go_safe("the station stopped")

    def close(self) -> None:
        if self._device and not self._closed.is_set():
            self._closed.set()
            self._watchdog.join()
            self.safe()
            self._device.close()

    def _go_safe(self, reason: str) -> None:
        if self._device and self._belt.ready:
            self._belt.ready = False
            self._device.cancel(reason)

    def _notice_stall(self) -> None:
        if time.monotonic() - self._belt.advanced_at > self._section.stall_ms / 1000:
            self._go_safe("the station stalled")

    def _watch(self) -> None:
        while not self._closed.wait(0.05):
            with self._belt.lock:
                self._notice_stall()


def _mm_per_line(section: OutputsSection, line_rate_hz: float | None) -> float:
    if section.belt_speed_mm_s is None:
        return section.mm_per_line or 1.0  # neither is given only where there are no outputs
    if line_rate_hz is None:
        raise InputError("These lines come at no fixed rate, so [outputs] needs `mm_per_line`, not `belt_speed_mm_s`.")
    return section.belt_speed_mm_s / line_rate_hz


def _open(section: OutputsSection, belt: Belt, desk: Desk) -> Device | None:
    if section.modbus:
        with needs_extra("plc"):
            from weftline_board.outputs.modbus import Plc
        return Plc(section.modbus, section.ejector, belt, desk)
    if section.gpio:
        with needs_extra("gpio"):
            from weftline_board.outputs.gpio import GpioLines
        return Valves(GpioLines(section.gpio, section.ejector), section, belt)
    if section.serial:
        from weftline_board.outputs.serial_line import SerialLine

        return Valves(SerialLine(section.serial), section, belt)
    return None
