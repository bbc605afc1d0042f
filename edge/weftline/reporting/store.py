"""The outbox's SQLite file: its format, and the rescue of a damaged one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from weftline.errors import InputError

VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE record (seq INTEGER PRIMARY KEY, topic TEXT NOT NULL, json BLOB NOT NULL, crc32 INTEGER NOT NULL);
CREATE TABLE mark (name BLOB PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_GIVE_UP_AFTER = 100_000  # unreadable row numbers in a row


def connect(path: Path) -> tuple[sqlite3.Connection, range]:
    """Open or create the file, for this process alone. The range is that of its records' numbers."""
    if not path.exists() and path.with_suffix(".rescued").exists():  # killed in the last step of a rescue
        path.with_suffix(".rescued").replace(path)
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        # Exclusive locking needs no shared-memory file, which a full disk would refuse.
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON;"
        )
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise InputError(f"{path} has format {version}, from a later Weftline. Install that version again.")
        if version == 0:
            database.executescript(_SCHEMA)
        ends = "SELECT (SELECT min(seq) FROM record), (SELECT max(seq) FROM record)"
        first, last = database.execute(ends).fetchone()
    except BaseException:
        database.close()
        raise
    return database, range(0) if first is None else range(first, last + 1)


def is_damage(error: Exception) -> bool:
    """Whether the file is at fault, and not the disk. sqlite3 gives corruption no class of its own."""
    return type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError) or "no such" in str(error)


def rescue(path: Path) -> tuple[Path, int]:
    """Replace a damaged file by its readable rows. Returns where the original is kept, and the records saved."""
    fresh = path.with_suffix(".rescued")
    for stale in (fresh, Path(f"{fresh}-wal")):
        stale.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as old, closing(connect(fresh)[0]) as new, new:
        saved = new.executemany("INSERT OR IGNORE INTO record VALUES (?, ?, ?, ?)", _readable(old, "record")).rowcount
        new.executemany("INSERT OR IGNORE INTO mark VALUES (?, ?)", _readable(old, "mark"))
    kept = next(name for n in count(1) if not (name := path.with_suffix(f".damaged-{n}")).exists())
    with suppress(FileNotFoundError):
        Path(f"{path}-wal").replace(f"{kept}-wal")
    path.replace(kept)
    fresh.replace(path)
    return kept, max(saved, 0)


def _readable(database: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """A table's rows, stepping over those on damaged pages."""
    start, misses = 0, 0
    with suppress(sqlite3.DatabaseError):
        start = database.execute(f"SELECT min(rowid) FROM {table}").fetchone()[0] or 0
    while misses < _GIVE_UP_AFTER:
        try:
            # One row a query: a cursor reads ahead, and would lose the good row before a bad one.
            row = database.execute(f"SELECT rowid, * FROM {table} WHERE rowid >= ? LIMIT 1", (start,)).fetchone()
        except sqlite3.DatabaseError:
            start, misses = start + 1, misses + 1
            continue
        if row is None:
            return
        start, misses = max(start, row[0]) + 1, 0
        yield row[1:]
