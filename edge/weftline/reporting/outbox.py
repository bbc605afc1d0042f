"""Records on their way to the broker: kept on disk, in order, until it has confirmed them."""

import logging
import os
import sqlite3
import threading
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from weftline.reporting import store
from weftline.reporting.alarms import Alarms

log = logging.getLogger(__name__)

CAPACITY = 1_500_000  # over a week at two pieces a second
HELD_IN_MEMORY = 10_000  # while the disk takes nothing
_BETWEEN_WRITES_S = 0.05
_TIDY_S = 5.0


@dataclass
class Entry:
    topic: str  # under the station's own
    json: bytes
    marks: Mapping[str, str] = field(default_factory=dict)
    seq: int | None = None  # None until it is on disk


class Outbox:
    """A queue on disk. `add` never waits: a thread writes whatever has gathered, at most 20 times a second.

    A stored record is never given up for a newer one. While the disk takes nothing, records wait in memory and
    are delivered from there; past that, they are shed and counted.
    """

    def __init__(self, path: Path, alarms: Alarms, capacity: int = CAPACITY) -> None:
        self.shed = 0
        self._path, self._alarms, self._capacity = path, alarms, capacity
        self._unstored: deque[Entry] = deque()
        self._unstored_marks: dict[str, str] = {}
        self._database: sqlite3.Connection | None = None
        self._deleted = self._delivered = self._stored = 0  # the highest seq of each
        self._fault: Exception | None = None
        self._changed = threading.Condition()  # guards all of the above, but for appending to `_unstored`
        self._wake, self._closing = threading.Event(), threading.Event()
        with self._disk():
            self._open()
        self._writer = threading.Thread(target=self._write_until_closed, name="outbox", daemon=True)
        self._writer.start()

    @property
    def waiting(self) -> int:
        """How many records the broker has yet to confirm."""
        return self._stored - self._delivered + len(self._unstored)

    @property
    def has_room(self) -> bool:
        """Whether a source that is able to wait should go on."""
        return len(self._unstored) < HELD_IN_MEMORY // 2

    def add(self, json: bytes, marks: Mapping[str, str] | None = None, topic: str = "piece") -> None:
        """Queue a record. `marks` are stored in the same transaction: a source's note of what it has dealt with."""
        if len(self._unstored) >= HELD_IN_MEMORY:
            self._count_shed(1)
            return
        self._unstored.append(Entry(topic, json, marks or {}))
        self._wake.set()

    def mark(self, name: str) -> str | None:
        """The value last stored under a name. Raises OSError while the file cannot be read."""
        with self._disk():
            row = self._open().execute("SELECT value FROM mark WHERE name = ?", (os.fsencode(name),)).fetchone()
            return str(row[0]) if row else None
        raise OSError(f"Cannot read {self._path}: {self._fault}")

    def oldest(self, limit: int, timeout_s: float) -> list[Entry]:
        """The next records to deliver. They are offered again until `confirm` is called."""
        with self._changed:
            if self._delivered == self._stored and not (self._fault and self._unstored):
                self._changed.wait(timeout_s)
            if self._delivered < self._stored:
                with self._disk():
                    return self._read(limit)
                self._changed.wait(timeout_s)
            elif self._fault:
                return list(self._unstored.copy())[:limit]
            return []

    def confirm(self, entry: Entry) -> None:
        """The broker has this record, which was the oldest."""
        with self._changed:
            if entry.seq is not None:
                self._delivered = entry.seq
            else:
                self._unstored_marks.update(self._unstored.popleft().marks)

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._writer.join()
        with self._changed:
            if self._unstored:
                log.error("%d records were neither stored nor delivered: %s.", len(self._unstored), self._fault)
            self._close_database()

    def _read(self, limit: int) -> list[Entry]:
        query = (
            "SELECT seq, CAST(topic AS BLOB), CAST(json AS BLOB), crc32 FROM record WHERE seq > ? ORDER BY seq LIMIT ?"
        )
        rows = self._open().execute(query, (self._delivered, limit)).fetchall()
        entries: list[Entry] = []
        for expected, (seq, topic, json, crc32) in zip(count(self._delivered + 1), rows):
            intact = bool(topic and json) and zlib.crc32(topic + json) == crc32
            if entries and not (intact and seq == expected):
                break  # so that a loss is counted once, when it comes to the front
            if lost := seq - expected + (not intact):
                self._count_shed(lost)
                self._delivered += lost
            if intact:
                entries.append(Entry(topic.decode(), json, seq=seq))
        if not rows:
            self._count_shed(self._stored - self._delivered)
            self._delivered = self._stored
        return entries

    def _write_until_closed(self) -> None:
        while True:
            last = self._closing.is_set()
            self._wake.clear()
            with self._disk():
                self._write()
                self._fault = None
                self._alarms.set("outbox", None)
            with self._changed:
                self._changed.notify_all()
            if last:
                return
            self._closing.wait(10 * _BETWEEN_WRITES_S if self._fault else _BETWEEN_WRITES_S)
            if not self._closing.is_set():
                self._wake.wait(1.0 if self._fault else _TIDY_S)

    def _write(self) -> None:
        """One transaction: confirmed records out, new ones in."""
        if self._fault and store.is_damage(self._fault):
            self._close_database()
            kept, saved = store.rescue(self._path)
            self._alarms.set(
                "outbox_damaged",
                f"The outbox was damaged: {saved} records were saved, and the file is kept as {kept.name}. "
                "Check the card or disk.",
            )
        database = self._open()
        gathered = list(self._unstored.copy())
        batch = gathered[: max(0, self._capacity - (self._stored - self._delivered))]
        marks = self._unstored_marks | {name: value for entry in batch for name, value in entry.marks.items()}
        if batch or marks or self._deleted < self._delivered:
            with database:
                database.execute("DELETE FROM record WHERE seq <= ?", (self._delivered,))
                rows = [
                    (seq, entry.topic, entry.json, zlib.crc32(entry.topic.encode() + entry.json))
                    for seq, entry in enumerate(batch, self._stored + 1)
                ]
                database.executemany("INSERT INTO record VALUES (?, ?, ?, ?)", rows)
                database.executemany("REPLACE INTO mark VALUES (?, ?)", [(os.fsencode(n), marks[n]) for n in marks])
        self._deleted, self._unstored_marks = self._delivered, {}
        for entry in batch:
            entry.seq = self._stored = self._stored + 1
            self._unstored.popleft()
        if len(batch) < len(gathered):
            raise OSError(f"it is full at {self._capacity} records")

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            self._database, held = store.connect(self._path)
            if held:
                self._deleted = self._delivered = max(self._delivered, held[0] - 1)
                self._stored = max(self._stored, held[-1])
        return self._database

    def _close_database(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    @contextmanager
    def _disk(self) -> Iterator[None]:
        """Use the file under the lock. A failure becomes an alarm, and work for the writer."""
        with self._changed:
            try:
                yield
            except (sqlite3.DatabaseError, OSError) as error:
                self._fault = error
                self._wake.set()
                if not store.is_damage(error):
                    self._alarms.set(
                        "outbox",
                        f"The outbox cannot store records ({error}). Up to {HELD_IN_MEMORY} wait in memory. "
                        f"Free space in {self._path.parent}, and check the broker.",
                    )

    def _count_shed(self, records: int) -> None:
        self.shed += records
        self._alarms.set("records_shed", f"{self.shed} records were lost to a full or damaged outbox.")
