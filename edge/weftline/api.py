"""The commands `scan`, `identify` and `inspect`, for Python programs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weftline.bins import Bins
from weftline.errors import InputError
from weftline.model import Model
from weftline.records import Record

if TYPE_CHECKING:
    from weftline.belt.lines import BeltSettings
    from weftline.files import Hints

Location = str | Path


def scan(
    path: Location,
    model: Model | Location | None = None,
    *,
    bins: Bins | Location | None = None,
    dark: Location | None = None,
    white: Location | None = None,
    belt: BeltSettings | None = None,
) -> Iterator[Record]:
    """One record a piece of a capture, as the pieces leave the camera. Bad input raises InputError at once."""
    from weftline.belt.sorter import Sorter
    from weftline.capture import open_capture

    capture = open_capture(path, dark, white)
    sorter = Sorter(capture.wavelengths_nm, capture.references, *model_and_bins(model, bins), belt or capture.belt)
    return numbered((piece.record for piece in sorter.run(capture)), capture.cube.header_path.stem)


def identify(
    *paths: Location,
    model: Model | Location | None = None,
    bins: Bins | Location | None = None,
    hints: Hints | None = None,
) -> list[Record]:
    """One record a specimen in files of point spectra."""
    from weftline.files import Hints, read_spectra
    from weftline.specimens import judge_specimens

    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError("Give each file as an argument of its own: identify(*paths). Model.identify takes arrays.")
    loaded = model_and_bins(model, bins)
    tables = read_spectra([Path(path) for path in paths], hints or Hints())
    return list(numbered(judge_specimens(tables, *loaded), Path(paths[0]).stem))


def inspect(path: Location, hints: Hints | None = None) -> dict[str, Any]:
    """What a capture, a file of spectra or a bundle holds."""
    from weftline import inspection
    from weftline.files import Hints

    return inspection.inspect(Path(path), hints or Hints())


def model_and_bins(model: Model | Location | None, bins: Bins | Location | None) -> tuple[Model, Bins]:
    """Load whichever of the two is a path. None stands for the starter, and for the model's default bins."""
    loaded = model if isinstance(model, Model) else Model.load(model)
    return loaded, bins if isinstance(bins, Bins) else Bins.load(bins, loaded)


def numbered(records: Iterable[Record], name: str) -> Iterator[Record]:
    """The records with the time, and ids that count up from `name-1`."""
    return (record.stamped(f"{name}-{number}") for number, record in enumerate(records, 1))
