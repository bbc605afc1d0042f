"""Reads and changes station.toml for the console. Comments and layout are kept, and secrets are not shown."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from weftline import settings
from weftline.errors import InputError
from weftline_board import config
from weftline_board.state import write_whole

HIDDEN = "(hidden)"
_editing = threading.Lock()


def is_secret(key: str, value: object = "") -> bool:
    """Generous, since the key of a config that is refused may be misspelt."""
    return bool(re.search("pas+w|pass$|pwd|pw$|secret|token", key.lower()) and not key.endswith("_file")) or (
        "url" in key.lower() and "@" in str(value)
    )


def values(path: Path) -> dict[str, object]:
    """Each dotted key's value, with the defaults if the config is valid."""
    written = settings.read(path)
    with suppress(InputError):
        written = msgspec.to_builtins(config.validate(written, path), enc_hook=str)
    return {key: HIDDEN if value and is_secret(key, value) else value for key, value in _flat("", written)}


def problem(path: Path) -> str | None:
    try:
        config.load(path)
    except InputError as error:
        return str(error)
    return None


def change(path: Path, changes: Mapping[str, str | None]) -> None:
    """Set dotted keys to values as typed, or remove them for None. A valid config is never made invalid."""
    with _editing:
        settings.read(path)
        document = tomlkit.parse(path.read_text("utf-8-sig"))
        for key, typed in changes.items():
            _put(document, key, typed)
        if not problem(path):
            config.validate(document.unwrap(), path)
        has_secret = any(is_secret(key, value) for key, value in _flat("", document.unwrap()))
        _replace(path, tomlkit.dumps(document).encode(), private=has_secret)


def undo(path: Path) -> None:
    """Go back to the file as it was before the last change."""
    with _editing:
        if not _previous(path).is_file():
            raise InputError("The config has not been changed from the console, so there is nothing to undo.")
        _replace(path, _previous(path).read_bytes(), private=not _previous(path).stat().st_mode & 0o077)


def _previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def _replace(path: Path, content: bytes, private: bool) -> None:
    mode = path.stat().st_mode & (0o600 if private else 0o777)
    write_whole(_previous(path), path.read_bytes(), mode)
    write_whole(path.resolve(), content, mode)


def _put(document: Any, key: str, typed: str | None) -> None:
    *tables, last = (int(part) if part.isdecimal() else part for part in key.split("."))
    try:
        for name in tables:
            if isinstance(name, str) and name not in document and typed is not None:
                document[name] = tomlkit.inline_table() if isinstance(document, tomlkit.items.InlineTable) else {}
            document = document[name]
        if typed is None:
            del document[last]
        else:
            is_text = is_secret(key) or last in ("name", "username", "bin", "model")
            document[last] = typed if is_text else _value(typed)
    except (LookupError, TypeError, ValueError, TOMLKitError):
        raise InputError(f"The config has no place for the key {key!r}. `config get` lists the keys.") from None


def _value(typed: str) -> object:
    """A TOML number, boolean, array or table; anything else is text."""
    try:
        value = tomlkit.value(typed)
    except TOMLKitError:
        return typed
    return value if isinstance(value.unwrap(), int | float | list | dict) else typed


def _flat(key: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}".removeprefix("."), inner)
    else:
        yield key, value
