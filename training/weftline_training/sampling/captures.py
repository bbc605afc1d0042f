"""What a table records of the captures that it was sampled from."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from weftline.capture import Capture
from weftline.errors import InputError


def capture_names(captures: Sequence[Capture]) -> list[str]:
    """Each one's Lumo folder or, outside one, its header. Headers of one name go by their folders."""
    headers = [capture.cube.header_path.resolve() for capture in captures]
    stems = Counter(header.stem for header in headers)

    def name(header: Path) -> str:
        if header.parent.name.lower() == "capture":
            return header.parent.parent.name
        return header.stem if stems[header.stem] == 1 else header.parent.name

    names = [name(header) for header in headers]
    repeated, count = Counter(name.casefold() for name in names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} captures are called {repeated!r}. Give each once, and rename those that differ.")
    return names


def sensor_of(captures: Sequence[Capture]) -> str | None:
    """The camera's name, if the headers agree on one."""
    names = {str(capture.cube.fields.get("sensor type", "")).strip() for capture in captures}
    return names.pop() if len(names) == 1 and names.isdisjoint({"", "Unknown"}) else None


def are_simulated(captures: Sequence[Capture]) -> bool:
    """A table is one or the other, so that a model's card can say which."""
    kinds = {capture.cube.fields.get("simulated") == "true" for capture in captures}
    if len(kinds) > 1:
        raise InputError("Some of the captures are simulated and some measured. Make one table of each kind.")
    return kinds.pop()
