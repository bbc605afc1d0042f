"""What the outputs' devices have in common: the belt's position, and the pieces on their way to an ejector."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

from weftline_board.outputs.config import Ejector

MOST_PENDING = 256
MOST_MISSED = 1024


@dataclass(frozen=True)
class Shot:
    """A piece, and the ejectors that are to fire at it: none for a piece bound for `review`."""

    id: str
    bin: str
    lines: tuple[int, int]
    columns: tuple[int, int]
    ejectors: tuple[Ejector, ...]


@dataclass(frozen=True)
class Missed:
    id: str
    bin: str
    reason: str


@dataclass
class Counters:
    accepted: int = 0
    late: int = 0
    refused: int = 0  # for any other reason
    missed: int = 0  # of those accepted


@dataclass
class Belt:
    """Hold `lock` to touch this or a device's queue, and never while waiting for a device."""

    mm_per_line: float
    position: int = 0
    ready: bool = False
    advanced_at: float = 0.0  # by the monotonic clock
    counters: Counters = field(default_factory=Counters)
    missed: deque[Missed] = field(default_factory=lambda: deque(maxlen=MOST_MISSED))
    lock: threading.Lock = field(default_factory=threading.Lock)

    def arrival(self, line: int, ejector: Ejector) -> int:
        """The position at which a line of the belt reaches an ejector."""
        return line + round(ejector.distance_mm / self.mm_per_line)

    def miss(self, shot: Shot, reason: str) -> None:
        if shot.ejectors:
            self.counters.missed += 1
            self.missed.append(Missed(shot.id, shot.bin, reason))


class Device(Protocol):
    """Every call but `close` is made under the belt's lock, and returns at once."""

    @property
    def fault(self) -> str | None: ...

    def offer(self, shot: Shot) -> str | None:
        """Queue a shot, or say why it cannot be fired."""

    def moved(self) -> None:
        """The belt's position has changed."""

    def test(self, ejector: Ejector) -> None: ...

    def cancel(self, reason: str) -> None:
        """Shut every valve and forget every shot."""

    def close(self) -> None: ...
