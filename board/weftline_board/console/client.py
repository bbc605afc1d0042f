"""The other end of a running station's socket."""

import os
import select
import socket
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from weftline.errors import InputError
from weftline_board import state

SOCKET = "console.sock"
CONSOLE = b"console"
_END = b"\x04"


class NotRunning(InputError):
    pass


@contextmanager
def socket_address(folder: Path) -> Iterator[str]:
    """An address holds about 100 bytes, so the folder is named by a descriptor."""
    with state.opened(folder) as descriptor:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"


@contextmanager
def _connected(config: Path) -> Iterator[socket.socket]:
    folder = state.folder_of(config)
    with socket.socket(socket.AF_UNIX) as station:
        try:
            with socket_address(folder) as address:
                station.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            raise NotRunning(f"No station is running in {folder}. Start it with: weftline run CONFIG.toml") from None
        except PermissionError:
            raise InputError(f"You may not use {folder / SOCKET}. Run this as the station's user.") from None
        yield station


def ask(config: Path, verb: str, timeout_s: float) -> Any:
    """The answer to a command that only reads."""
    with _connected(config) as station, station.makefile("rb") as reader:
        station.settimeout(timeout_s)
        try:
            station.sendall(f"{verb}\n".encode())
            reply = msgspec.json.decode(reader.read())
        except (OSError, msgspec.DecodeError):
            raise InputError("The station does not answer.") from None
    if not reply["ok"]:
        raise InputError(reply["error"])
    return reply["data"]


def converse(config: Path) -> None:
    """Join this terminal, or a pipe, to a console session."""
    keyboard = sys.stdin.fileno()
    with _connected(config) as station, ExitStack() as restore:
        station.sendall(CONSOLE + b"\n")
        if os.isatty(keyboard):
            restore.callback(termios.tcsetattr, keyboard, termios.TCSADRAIN, termios.tcgetattr(keyboard))
            tty.setraw(keyboard, termios.TCSANOW)
        inputs, last = [station.fileno(), keyboard], b"\n"
        while True:
            if select.select(inputs, [], [])[0] == [keyboard]:
                if typed := os.read(keyboard, 4096):
                    station.sendall(last := typed)
                else:
                    station.sendall(_END if last.endswith((b"\n", b"\r")) else b"\n" + _END)
                    inputs.remove(keyboard)
            elif shown := station.recv(4096):
                sys.stdout.buffer.write(shown)
                sys.stdout.buffer.flush()
            else:
                return
