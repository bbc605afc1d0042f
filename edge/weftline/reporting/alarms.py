"""Conditions that need a person. Each has a name, and lasts until whoever raised it clears it."""

import logging
import threading
from collections.abc import Callable

import msgspec

from weftline.records import now

log = logging.getLogger(__name__)


class Alarm(msgspec.Struct, frozen=True):
    name: str
    message: str  # the cause and the next step
    active: bool
    time: str


class Alarms:
    """The active alarms. Any thread may set one; listeners hear of changes only, and must not block."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Alarm], None]] = []
        self._active: dict[str, Alarm] = {}
        self._lock = threading.RLock()

    def set(self, name: str, message: str | None) -> None:
        """Raise an alarm or reword it. A message of None clears it."""
        with self._lock:
            before = self._active.get(name)
            if message is not None:
                alarm = self._active[name] = Alarm(name, message, True, before.time if before else now())
                if before:
                    return
                log.warning("Alarm %s: %s", name, message)
            elif before:
                alarm = Alarm(name, self._active.pop(name).message, False, now())
                log.info("Alarm %s is over.", name)
            else:
                return
            for listener in self.listeners:
                listener(alarm)

    def active(self) -> list[Alarm]:
        with self._lock:
            return list(self._active.values())
