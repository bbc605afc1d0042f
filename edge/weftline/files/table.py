"""Tables of spectra, one in each row or in each column. Instruments' text exports are such tables too."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from weftline.errors import InputError
from weftline.files.body import Body, mark_of, number_at, pick
from weftline.files.cells import decimal_mark, from_text, is_missing, is_number, key
from weftline.files.contents import Contents
from weftline.files.declarations import declaration, declared
from weftline.files.hints import Hints
from weftline.files.labels import TextColumns, is_label_heading, specimen_rank
from weftline.files.layout import InColumns, InRows, find_layout
from weftline.files.sheets import Sheet, check_decoded, read_sheet
from weftline.files.wording import names_an_axis, names_only_a_quantity, quantity_in, scale_in, unit_in

_NO_SPECIMEN = re.compile(r"\b(?:reference|dark|white|sample signal)\b")


def read_table(path: Path, hints: Hints) -> Contents:
    def parse(sheet: Sheet) -> Contents:
        layout = find_layout(sheet, hints)
        return _in_rows(sheet, layout, hints) if isinstance(layout, InRows) else _in_columns(sheet, layout, hints)

    return read_sheet(path, hints, parse)


def _in_rows(sheet: Sheet, layout: InRows, hints: Hints) -> Contents:
    header_line, header = sheet.head[layout.header]
    bands = list(layout.bands)
    above = sheet.head[layout.header - 1][1] if layout.header else []
    above = [] if declaration(above) or len(above) <= bands[0] else above
    start = layout.header + 1
    units = pick(sheet.head[start][1], bands) if start < len(sheet.head) else []
    if any(map(is_number, units)) or all(map(is_missing, units)):
        units = []
    start += bool(units)
    mark = mark_of(
        sheet, (cell for _, cells in sheet.head[start:] for cell in pick(cells, bands)), hints, layout.bands.values()
    )
    axis_mark = decimal_mark(layout.bands.values()) or mark
    axis = [number_at(sheet, header_line, cell, axis_mark) for cell in layout.bands.values()]

    others = [at for at in range(len(header)) if at not in layout.bands]
    for at in others:
        among = bands[0] < at < bands[-1] or (
            at > 0 and at in (bands[0] - 1, bands[-1] + 1) and is_missing(header[at] or "".join(above[at : at + 1]))
        )
        if (
            among
            and not is_label_heading(header[at])
            and any(is_number(pick(cells, [at])[0]) for _, cells in sheet.head[start:])
        ):
            raise sheet.error(
                header_line, f"{header[at]!r}, which heads column {at + 1}, is no place on the axis. Correct it."
            )
    body = Body(sheet, bands, others, len(header), mark)
    body.read(sheet.rows_from(start), header)
    if not body.lines:
        raise InputError(f"{sheet.name} has a header and no spectra. Export it again.")
    # A heading may stand in the upper row of two, merged with the cell below it.
    upper = pick(above, others) if any(pick(above, bands)) else [""] * len(others)
    headings = [header[at] or higher for at, higher in zip(others, upper, strict=True)]
    texts = TextColumns.of(sheet.name, headings, body.texts, body.lines)
    specimen = texts.take_specimen(hints.specimen)
    words = " ".join([header[bands[0]], header[bands[-1]], *pick(above, bands[:1]), *units[:1]])
    contents = Contents(
        "table",
        body.values(),
        np.array(axis),
        unit=unit_in(words, max(axis)),
        quantity=quantity_in(words),
        scale="percent" if body.percent_signs else scale_in(words),
        specimen=specimen,
        labels=texts.labels(),
    )
    return declared(contents, sheet, layout.header)


def _in_columns(sheet: Sheet, layout: InColumns, hints: Hints) -> Contents:
    rows = [cells for _, cells in sheet.head[layout.start :]]
    corner = layout.column
    width = max(len(cells) for cells in rows[:3])
    used = [
        at for at in range(width) if any(is_number(cell.rstrip("% ")) for cells in rows for cell in cells[at : at + 1])
    ]
    header = pick(sheet.head[layout.start - 1][1] if layout.start else [], range(width))
    for at in set(range(width)) - set(used):
        if specimen_rank(header[at]) is not None:
            raise InputError(
                f"{sheet.name} has one value in each row. Give each spectrum a row or a column of its own."
            )
    counts = [at for at in used if at < corner and re.fullmatch(r"|#|no|index|pixel|band|channel", key(header[at]))]
    used = [corner, *(at for at in used if at != corner and at not in counts)]
    above = _heading_rows(sheet, layout, used)
    label_rows = [cells for cells in above if is_label_heading(cells[0]) and specimen_rank(cells[0]) is None]
    if len(above) > 1 and not is_label_heading(above[-1][0]) and all(map(is_number, above[-1][1:])):
        raise sheet.error(sheet.head[layout.start - 1][0], f"{above[-1][0]!r} is no place on the axis. Correct it.")
    headings = [" ".join(cells[at] for cells in above if cells not in label_rows).strip() for at in range(len(used))]

    mark = mark_of(sheet, (cell for cells in rows for cell in pick(cells, used)), hints, ())
    body = Body(sheet, used, [], width, mark, exact_first=True)
    body.read(sheet.rows_from(layout.start), None)
    grid, axis = body.values().T, np.array(body.firsts)
    if np.isnan(axis).any():
        raise sheet.error(body.lines[int(np.isnan(axis).argmax())], "the axis has no value here.")

    repeats = [at for at in range(1, len(used)) if names_an_axis(headings[at]) and not quantity_in(headings[at])]
    if any(not np.allclose(grid[at], grid[0], rtol=1e-5) for at in repeats):
        raise InputError(f"{sheet.name} has several axes that differ. Save one file for each axis.")
    kept = _spectrum_columns([at for at in range(1, len(used)) if at not in repeats], headings, hints)
    if not kept:
        raise InputError(f"{sheet.name} has an axis and no values. Export it again.")
    quantities = {quantity_in(headings[at]) for at in kept}
    if len(quantities - {None}) > 1:
        raise InputError(f"{sheet.name} has columns of different quantities. Choose one with --quantity.")
    names = _column_names([cells for cells in above if cells not in label_rows], kept, repeats)
    check_decoded(names or [], sheet.name)
    cells = [cells[at] for at in kept for cells in label_rows]
    texts = TextColumns.of(
        sheet.name, [cells[0] for cells in label_rows], cells, [used[at] + 1 for at in kept], "column"
    )
    contents = Contents(
        "table",
        np.ascontiguousarray(grid[kept]),
        axis,
        unit=unit_in(headings[0], axis.max()),
        quantity=quantities.pop() if len(quantities) == 1 else None,
        scale="percent" if body.percent_signs else scale_in(headings[kept[0]]),
        specimen=None if names is None else np.array(names),
        labels=texts.labels(),
    )
    if contents.quantity is None and contents.unit == "cm-1" and headings[kept[0]] == "A":  # PerkinElmer's absorbance
        contents = replace(contents, quantity="absorbance", specimen=None)
    return declared(contents, sheet, layout.start)


def _heading_rows(sheet: Sheet, layout: InColumns, used: list[int]) -> list[list[str]]:
    """The rows straight above the numbers that head their columns, cut to those columns."""
    found: list[list[str]] = []
    for _, row in reversed(sheet.head[: layout.start]):
        cells = pick(row, used)
        corner = cells[0]
        heads = names_an_axis(corner) or is_label_heading(corner) or not corner
        names_pairs = len(used) > 2 and all(cells[::2]) and not any(cells[1::2])
        if declaration(row) or corner.endswith(":") or not (names_pairs or (any(cells[1:]) and (heads or not found))):
            break
        found.insert(0, cells)
    return found


def _spectrum_columns(columns: list[int], headings: list[str], hints: Hints) -> list[int]:
    """Leave out the references and raw signals that an instrument writes beside its result."""
    results = [at for at in columns if quantity_in(headings[at]) not in (None, "intensity")]
    offered = [quantity_in(headings[at]) for at in results]
    if not results or not (hints.quantity in offered or all(names_only_a_quantity(headings[at]) for at in results)):
        return columns
    best = hints.quantity if hints.quantity in offered else offered[0]
    return [
        at
        for at in columns
        if quantity_in(headings[at]) == best
        or not (quantity_in(headings[at]) or _NO_SPECIMEN.search(key(headings[at])))
    ]


def _column_names(rows: list[list[str]], kept: list[int], repeats: list[int]) -> list[str] | None:
    """From the first heading row that says more than the quantity. A name may stand above its own axis column."""
    for cells in rows:
        names = [cells[at] or (cells[at - 1] if repeats else "") for at in kept]
        if all(names) and not all(map(names_only_a_quantity, names)):
            return [from_text(name) for name in names]
    return None
