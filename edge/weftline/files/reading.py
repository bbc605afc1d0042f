"""Choose each file's reader, and name its specimens."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from weftline.errors import InputError
from weftline.files import opus
from weftline.files.cells import from_text
from weftline.files.contents import Contents, Settled, settle
from weftline.files.hints import Hints
from weftline.files.in_columns import read_columns
from weftline.files.in_rows import read_rows
from weftline.files.jcamp import read_jcamp
from weftline.files.label_sheet import LabelSheet
from weftline.files.layout import InRows, find_layout
from weftline.files.sheets import WORKBOOKS, Sheet, read_sheet
from weftline.files.spc import read_spc
from weftline.spectra import Spectra

MOST_TEXT_MB = 4096  # streamed
MOST_OTHER_MB = 512  # held in memory
_JCAMP = (".jdx", ".dx", ".jcm")


def read_files(paths: list[Path], hints: Hints) -> list[Spectra]:
    files = []
    for path in paths:
        file = read_file(path, hints)
        if file.doubts:
            raise InputError(f"{path}: " + "\n".join(file.doubts))
        files.append(file)
    return label(paths, files, hints)


def label(paths: list[Path], files: list[Settled], hints: Hints) -> list[Spectra]:
    """The spectra of files that leave no doubt, with their specimens' names and the label sheet's entries."""
    sheet = LabelSheet(hints.labels, hints) if hints.labels else None
    found = []
    for path, file, name in zip(paths, files, _names(paths, files), strict=True):
        specimen, rows = file.contents.specimen, len(file.contents.values)
        if specimen is None:
            specimen = np.array([name] if rows == 1 else [f"{name}-{row + 1}" for row in range(rows)])
        found.append(file.spectra(path.name, specimen))
    return [sheet.apply(spectra) for spectra in found] if sheet else found


def read_file(path: Path, hints: Hints) -> Settled:
    """One file, with whatever it leaves in doubt."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    try:
        return settle(_contents(path, hints), hints, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def is_envi(path: Path) -> bool:
    """Whether it is an ENVI header or has one beside it. A library's table of classes shares that name, and is none."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".spc", ".zip", *_JCAMP, *WORKBOOKS):
        return False
    from weftline.capture.envi import find_header  # SPy is slow to import

    return find_header(path) is not None


def _contents(path: Path, hints: Hints) -> Contents:
    if is_envi(path):
        from weftline.capture.envi import open_cube
        from weftline.files.envi import read_envi

        return read_envi(open_cube(path))
    with path.open("rb") as file:
        start = file.read(64)
    suffix = path.suffix.lower()
    is_jcamp = start.lstrip(b"\xef\xbb\xbf \t\r\n").upper().startswith((b"##TITLE", b"##JCAMP"))
    streamed = not (is_jcamp or start.startswith(opus.MAGIC) or suffix in (".spc", *WORKBOOKS))
    limit_mb = MOST_TEXT_MB if streamed else MOST_OTHER_MB
    if path.stat().st_size > limit_mb * 2**20:
        raise InputError(f"{path} is larger than {limit_mb} MB, the most for its format. Split it into several files.")
    if start.startswith(opus.MAGIC):
        return opus.read_opus(path)
    if suffix == ".spc":
        return read_spc(path)
    if is_jcamp or suffix in _JCAMP:
        return read_jcamp(path, hints)
    return read_sheet(path, hints, lambda sheet: _table(sheet, hints))


def _table(sheet: Sheet, hints: Hints) -> Contents:
    layout = find_layout(sheet, hints)
    return read_rows(sheet, layout, hints) if isinstance(layout, InRows) else read_columns(sheet, layout, hints)


def _names(paths: list[Path], files: list[Settled]) -> list[str]:
    """Each file's name without its ending, and longer where two from one kind of sensor would share it.

    `nir/a.csv` and `mir/a.csv` are one specimen on two sensors; `cotton/1.csv` and `wool/1.csv` are two.
    """
    # OPUS numbers the repeats of one sample in the ending: `shirt.0`, `shirt.1`.
    names = [from_text(path.stem) for path in paths]
    folders: dict[tuple[object, ...], set[Path]] = defaultdict(set)
    kinds = [
        (name, file.contents.unit, *np.log(np.abs(file.contents.axis[[0, -1]]) + 1).round(1))
        for name, file in zip(names, files, strict=True)
    ]
    for kind, path in zip(kinds, paths, strict=True):
        folders[kind].add(path.absolute().parent)
    for at, (kind, path) in enumerate(zip(kinds, paths, strict=True)):
        sharing = folders[kind]
        if len(sharing) > 1:
            folder = path.absolute().parent
            told_apart = len({other.name for other in sharing}) == len(sharing)
            names[at] = f"{folder.name if told_apart else path.parent.as_posix()}/{names[at]}"
    return names
