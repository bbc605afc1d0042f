from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from weftline.errors import InputError, suggest
from weftline_board.changes import ITSELF
from weftline_board.config_file import HIDDEN, is_secret
from weftline_board.console import drawing
from weftline_board.console.terminal import Terminal
from weftline_board.station.belt import Belt
from weftline_board.station.live import LiveBelt

if TYPE_CHECKING:
    from weftline_board.host import Host
    from weftline_board.station.station import Station

Run = TypeVar("Run", bound=Callable[..., object])


@dataclass(frozen=True)
class Call:
    """Who asks, and of what. Each property refuses, with the reason, where the station has no such part."""

    host: Host
    origin: str
    console: Terminal | None = None
    remote: bool = False  # over MQTT

    @property
    def station(self) -> Station:
        if station := self.host.station:
            return station
        raise InputError(f"The station is down. {self.host.fault}" if self.host.fault else "The station is starting.")

    @property
    def belt(self) -> Belt:
        if isinstance(sensor := self.station.sensor, Belt):
            return sensor
        raise InputError("This station watches a folder, and has no belt.")

    @property
    def live(self) -> LiveBelt:
        if isinstance(sensor := self.station.sensor, LiveBelt):
            return sensor
        raise InputError('This is for a live camera, a [source] with kind = "gige".')

    @property
    def terminal(self) -> Terminal:
        if self.console is None:
            raise InputError("This is available on the console only.")
        return self.console


@dataclass(frozen=True)
class Verb:
    name: str  # one or two words
    usage: str
    help: str
    run: Callable[..., object]
    draw: Callable[[Any], str]
    changes: bool  # needs the PIN or a signature, and is logged
    talks: bool  # needs a terminal
    listed: bool  # in `help`; the others are for programs

    def carry_out(self, call: Call, args: Sequence[str]) -> object:
        try:
            inspect.signature(self.run).bind(call, *args)
        except TypeError:
            raise InputError(f"Usage: {self.name} {self.usage}".strip()) from None
        if not (self.changes and self.listed):
            return self.run(call, *args)
        call.host.changes.note(call.origin, " ".join([self.name, *without_secrets(args)]))
        try:
            return self.run(call, *args)
        except InputError:
            call.host.changes.note(ITSELF, f"refused `{self.name}`")
            raise


VERBS: dict[str, Verb] = {}


def verb(
    name: str,
    usage: str = "",
    *,
    draw: Callable[[Any], str] = drawing.fields,
    changes: bool = False,
    talks: bool = False,
    listed: bool = True,
) -> Callable[[Run], Run]:
    """Enter a function in the table. The first line of its docstring is its line in `help`."""

    def enter(run: Run) -> Run:
        VERBS[name] = Verb(name, usage, inspect.getdoc(run) or "", run, draw, changes, talks, listed)
        return run

    return enter


def find(words: Sequence[str]) -> tuple[Verb, Sequence[str]]:
    """The command that these words begin with, and its arguments."""
    for count in (2, 1):
        if found := VERBS.get(" ".join(words[:count]).lower()):
            return found, words[count:]
    if related := [name for name in sorted(VERBS) if name.split()[0] == words[0].lower()]:
        raise InputError(f"Choose from: {', '.join(related)}.")
    listed = sorted({name.split()[0] for name, verb in VERBS.items() if verb.listed})
    raise InputError(f"There is no command {words[0][:40]!r}. {suggest(words[0][:40], listed)}")


def without_secrets(words: Sequence[str]) -> list[str]:
    """The words up to the first that names or holds a secret."""
    for place, word in enumerate(words):
        if is_secret(word) or ("://" in word and "@" in word):
            return [*words[:place], HIDDEN]
    return list(words)


def number(typed: str, most: int) -> int:
    if not (typed.isdecimal() and len(typed) < 10 and 1 <= int(typed) <= most):
        raise InputError(f"Give a whole number from 1 to {most}, not {typed[:40]!r}.")
    return int(typed)
