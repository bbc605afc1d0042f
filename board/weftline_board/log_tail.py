"""The latest lines of the log, for `log` and `weftline support`. They outlive the process in the state folder."""

import logging
from collections import deque
from contextlib import suppress
from pathlib import Path

from weftline.whole_file import write_whole

FILE = "log.txt"
KEPT = 500


class LogTail(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[str] = deque(maxlen=KEPT)
        self._path: Path | None = None
        self._unsaved = False
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(self.format(record))
        self._unsaved = True

    def keep_in(self, folder: Path) -> None:
        """The first folder's earlier lines go before those of this process."""
        if self._path is None:
            with suppress(OSError):
                earlier = (folder / FILE).read_text("utf-8", "replace").splitlines()
                self.lines = deque([*earlier, *self.lines], maxlen=KEPT)
        self._path = folder / FILE

    def save(self) -> None:
        if self._path and self._unsaved:
            self._unsaved = False
            write_whole(self._path, "".join(f"{line}\n" for line in self.lines.copy()).encode(errors="replace"))
