"""A table with the axis as its header, and a spectrum in each row."""

import numpy as np

from weftline.errors import InputError
from weftline.files.body import Body, mark_of, number_at, pick
from weftline.files.cells import decimal_mark, is_missing, is_value
from weftline.files.contents import Contents
from weftline.files.declarations import declared
from weftline.files.hints import Hints
from weftline.files.labels import TextColumns, is_label_heading
from weftline.files.layout import InRows
from weftline.files.sheets import Sheet
from weftline.files.wording import names_an_axis, names_only_a_quantity, quantity_in, scale_in, unit_in


def read_rows(sheet: Sheet, layout: InRows, hints: Hints) -> Contents:
    header_line, header = sheet.head[layout.header]
    bands = list(layout.bands)
    others = [at for at in range(len(header)) if at not in layout.bands]
    upper, units = _upper_header(sheet, layout), _units_below(sheet, layout)
    headings = [heading or higher for heading, higher in zip(header, upper, strict=True)]
    start = layout.header + 1 + bool(units)
    rows = [cells for _, cells in sheet.head[start:]]
    for at in others:
        among = bands[0] < at < bands[-1] and not is_label_heading(headings[at])
        beside = at > 0 and at in (bands[0] - 1, bands[-1] + 1) and is_missing(headings[at])
        if (among or beside) and any(is_value(cell) for cells in rows for cell in cells[at : at + 1]):
            raise sheet.error(
                header_line, f"{header[at]!r}, atop column {at + 1}, is no place on the axis. Correct it."
            )

    mark = mark_of(sheet, (cell for cells in rows for cell in pick(cells, bands)), hints, layout.bands.values())
    axis_mark = decimal_mark(layout.bands.values()) or mark
    axis = [number_at(sheet, header_line, cell, axis_mark) for cell in layout.bands.values()]
    body = Body(sheet, bands, others, len(header), mark)
    body.read(sheet.rows_from(start), header)
    if not body.lines:
        raise InputError(f"{sheet.name} has a header and no spectra. Export it again.")

    texts = TextColumns.of(sheet.name, pick(headings, others), body.texts, body.lines)
    specimen = texts.take_specimen(hints.specimen)
    words = " ".join([header[bands[0]], upper[bands[0]], units])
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


def _upper_header(sheet: Sheet, layout: InRows) -> list[str]:
    """The upper row of a header of two, such as one with "Reflectance" merged across the bands; else blanks."""
    columns = range(len(sheet.head[layout.header][1]))
    cells = pick(sheet.head[layout.header - 1][1] if layout.header else [], columns)
    is_header = cells[min(layout.bands)] and (not cells[0] or is_label_heading(cells[0])) and cells[0][-1:] != ":"
    return cells if is_header else [""] * len(columns)


def _units_below(sheet: Sheet, layout: InRows) -> str:
    """What a row of units under the header says of the bands."""
    below = sheet.head[layout.header + 1 : layout.header + 2]
    cells = {cell for _, row in below for cell in pick(row, list(layout.bands))}
    unit = cells.pop() if len(cells) == 1 else ""
    return unit if not is_missing(unit) and (names_an_axis(unit) or names_only_a_quantity(unit)) else ""
