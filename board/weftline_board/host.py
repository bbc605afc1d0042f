"""The process around a station: it loads the config, restarts the station on request, and keeps the consoles up."""

import logging
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from weftline.errors import InputError
from weftline.reporting.requests import Request
from weftline_board import config, state, verbs
from weftline_board.console.pin import Pin
from weftline_board.console.ports import SerialConsole, SocketConsole
from weftline_board.station.station import Station

log = logging.getLogger(__name__)

_RESTART_WITHIN_S = 60


class LogTail(logging.Handler):
    """The latest lines of the log, for the `log` command."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[str] = deque(maxlen=500)
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(self.format(record))


class Host:
    """Where a station cannot start, a host with a serial console stays up, so that the cause can be put right."""

    def __init__(self, config_path: Path, console_port: str | None = None) -> None:
        self.config_path = config_path
        self.station: Station | None = None
        self.fault: str | None = None  # why there is no station
        self.pin, self.log = Pin(config_path), LogTail()
        self.on_start: list[Callable[[Station], None]] = []  # see each station before it runs
        self._console_port = console_port
        self._serial: SerialConsole | None = None
        self._restarted = False  # then somebody is on the socket, and can mend a fault
        self._folder: Path | None = None
        self._folder_parts = ExitStack()
        self._leave, self._settled, self._ending = threading.Event(), threading.Event(), threading.Event()
        self._alive_at = time.monotonic()
        self._watchdog = threading.Thread(target=self._feed_watchdog, name="watchdog", daemon=True)

    def run(self) -> None:
        """Until `stop`, or the end of the source."""
        logging.getLogger().addHandler(self.log)
        try:
            while not self._ending.is_set():
                try:
                    self._run_station()
                except (InputError, OSError) as error:
                    if self._serial is None and not self._restarted:
                        raise
                    self._wait_for_repair(error)
                if not self._leave.is_set():
                    break
        finally:
            self._ending.set()
            _notify("STOPPING=1")
            if self._serial:
                self._serial.close()
            self._folder_parts.close()
            logging.getLogger().removeHandler(self.log)

    def stop(self) -> None:
        self._ending.set()
        self._leave_station()

    def restart(self) -> None:
        """Load the config again. Returns once there is a new station, or a fault."""
        self._restarted = True
        self._settled.clear()
        self._leave_station()
        self._settled.wait(_RESTART_WITHIN_S)

    def answer(self, verb: str, request: Request) -> object:
        """Deal with a request from another program, which may only read."""
        found, args = verbs.find([verb, *map(str, request.args)])
        if found.changes or found.talks:
            raise InputError(f"`{found.name}` is available on the console only.")
        return found.carry_out(verbs.Call(self, "a request"), args)

    def _leave_station(self) -> None:
        self._leave.set()
        if station := self.station:
            station.stopping.set()

    def _run_station(self) -> None:
        self._leave.clear()
        self._alive_at, self.fault = time.monotonic(), None
        try:
            loaded = config.load(self.config_path)
        except InputError:
            self._open_serial(config.ConsolePort())
            if self._serial:
                with suppress(InputError, OSError):
                    self._claim(state.folder_of(self.config_path))
            raise
        self._claim(loaded.state_dir)
        self._open_serial(loaded.console)
        self.station = Station(loaded, self.answer)
        try:
            if self._leave.is_set() or self._ending.is_set():
                self.station.stopping.set()
            for hook in self.on_start:
                hook(self.station)
            self._settle()
            self.station.run()
        finally:
            self._alive_at, self.station = time.monotonic(), None

    def _wait_for_repair(self, error: Exception) -> None:
        self.fault = str(error)
        log.error("The station is down. %s", error)
        self._settle()
        while not self._leave.wait(1) and not self._ending.is_set():
            self._alive_at = time.monotonic()

    def _settle(self) -> None:
        self._settled.set()
        if self._watchdog.ident is None:
            _notify("READY=1")
            self._watchdog.start()

    def _claim(self, folder: Path) -> None:
        if folder != self._folder:
            with ExitStack() as parts:
                parts.enter_context(state.claimed(folder))
                parts.enter_context(closing(SocketConsole(self, folder)))
                self._folder_parts.close()
                self._folder, self._folder_parts = folder, parts.pop_all()

    def _open_serial(self, section: config.ConsolePort) -> None:
        """Once: a technician who is on the port keeps it through any restart."""
        if self._serial is None and (port := self._console_port or section.port):
            self._serial = SerialConsole(self, port, section.baud)

    def _feed_watchdog(self) -> None:
        """Only while the sensor's loop turns. A missing camera or broker is no stall: a restart would not help."""
        every_s = min(int(os.environ.get("WATCHDOG_USEC", 10**7)) / 4e6, 1.0)
        while not self._ending.wait(every_s):
            station = self.station
            if station.advancing if station else time.monotonic() - self._alive_at < _RESTART_WITHIN_S:
                _notify("WATCHDOG=1")


def _notify(message: str) -> None:
    """sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, suppress(OSError):
            systemd.settimeout(1)
            systemd.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
