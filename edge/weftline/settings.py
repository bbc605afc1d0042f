"""Strict TOML: an unknown key or a wrong value is an error that names it."""

import re
import sys
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from weftline.errors import InputError, suggest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MOST_BYTES = 1 << 20
_KINDS = {
    "float": "a number (such as 2.5)",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a settings file. Raise ValueError in `__post_init__` to refuse a combination of values."""


S = TypeVar("S", bound=Section)


def load(path: Path, kind: type[S]) -> S:
    """Read a settings file. Fields of type `Path` are taken relative to the file's folder."""
    return validate(read(path), kind, path)


def read(path: Path) -> dict[str, Any]:
    """The keys and values of a TOML file, unchecked."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit for a settings file, 1 MB.")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def validate(values: dict[str, Any], kind: type[S], path: Path) -> S:
    """Check values that were read from, or are meant for, the file at `path`."""

    def to_path(_: type, value: object) -> Path:
        if not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return path.parent / Path(value).expanduser()

    try:
        return msgspec.convert(values, kind, dec_hook=to_path)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_explain(str(error), values, kind)}") from error


def _explain(message: str, values: dict[str, Any], kind: type[Section]) -> str:
    """Reword msgspec's message in the file's terms, with the value that it does not show."""
    problem, _, place = message.partition(" - at ")
    place = place.rpartition("`$")[2].strip("`.").removesuffix("[...]")
    where = f" in '{place}'" if place else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"unknown key {unknown[1]!r}{where}. {suggest(unknown[1], _keys_at(place, kind))}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the key '{missing[1]}' is missing{where}."
    value: Any = values
    for key, index in re.findall(r"(\w+)|\[(\d+)\]", place):
        value = value[key] if key else value[int(index)]
    shown = "" if isinstance(value, dict | list) or re.search("password|url", place) else f" = {value!r}"
    problem = re.sub(r"`(\w+)(?: \| null)?`", lambda kind: _KINDS.get(kind[1], kind[0]), problem)
    return f"{place}{shown}: {problem.rstrip('.')}.".removeprefix(": ")


def _keys_at(place: str, kind: type[Section]) -> list[str]:
    """The keys that the table at a dotted place may have."""

    def fields(shape: msgspec.inspect.Type) -> list[msgspec.inspect.Field]:
        if isinstance(shape, msgspec.inspect.StructType):
            return list(shape.fields)
        if isinstance(shape, msgspec.inspect.UnionType):
            return [field for member in shape.types for field in fields(member)]
        return fields(shape.item_type) if isinstance(shape, msgspec.inspect.CollectionType) else []

    found = fields(msgspec.inspect.type_info(kind))
    for key in re.findall(r"[A-Za-z_]\w*", place):
        found = [inner for field in found if field.encode_name == key for inner in fields(field.type)]
    return list(dict.fromkeys(field.encode_name for field in found))
