"""A table with the axis down one column, and a spectrum in each of the others. Most instruments export such text."""

import re
from dataclasses import replace

import numpy as np

from weftline.errors import InputError
from weftline.files.body import Body, mark_of, pick
from weftline.files.cells import from_text, is_value, key
from weftline.files.contents import Contents
from weftline.files.declarations import declaration, declared
from weftline.files.hints import Hints
from weftline.files.labels import TextColumns, is_label_heading, specimen_rank
from weftline.files.layout import InColumns
from weftline.files.sheets import Sheet, check_decoded
from weftline.files.wording import names_an_axis, names_only_a_quantity, quantity_in, scale_in, unit_in

_NO_SPECIMEN = re.compile(r"\b(?:reference|dark|white|sample signal)\b")
_COUNTER = re.compile(r"|#|no|index|pixel|band|channel")


def read_columns(sheet: Sheet, layout: InColumns, hints: Hints) -> Contents:
    rows = [cells for _, cells in sheet.head[layout.start :]]
    width = max(len(cells) for cells in rows[:3])
    used = _numeric_columns(sheet, layout, width)
    above = _heading_rows(sheet, layout, used)
    label_rows = [cells for cells in above if is_label_heading(cells[0]) and specimen_rank(cells[0]) is None]
    name_rows = [cells for cells in above if cells not in label_rows]
    headings = [" ".join(cells[at] for cells in name_rows).strip() for at in range(len(used))]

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
    names = _column_names(name_rows, kept, repeats)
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


def _numeric_columns(sheet: Sheet, layout: InColumns, width: int) -> list[int]:
    """The axis, and then every column of numbers but one that only counts the rows."""
    header = pick(sheet.head[layout.start - 1][1] if layout.start else [], range(width))
    used = [layout.column]
    for at, heading in enumerate(header):
        if not any(is_value(cell) for _, cells in sheet.head[layout.start :] for cell in cells[at : at + 1]):
            if specimen_rank(heading) is not None:
                raise InputError(f"{sheet.name} has one value in each row. Give each spectrum a row or a column.")
        elif at > layout.column or (at < layout.column and not _COUNTER.fullmatch(key(heading))):
            used.append(at)
    return used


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
    if len(found) > 1 and any(map(is_value, found[-1][1:])):
        corner = found[-1][0]
        if not (is_label_heading(corner) or names_an_axis(corner)):
            raise sheet.error(sheet.head[layout.start - 1][0], f"{corner!r} is no place on the axis. Correct it.")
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
