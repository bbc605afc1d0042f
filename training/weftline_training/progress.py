"""A progress bar for people, on stderr."""

import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")

_showing = threading.Lock()


def counted(items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    """The items, under a bar if this is a terminal and no outer loop has one."""
    console = Console(stderr=True)
    if not console.is_terminal or not _showing.acquire(blocking=False):
        yield from items
        return
    try:
        yield from track(items, what, total, console=console, transient=True)
    finally:
        _showing.release()
