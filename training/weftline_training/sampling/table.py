"""Which regions go into the table, and as what."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from weftline.errors import InputError
from weftline.spectra import Spectra
from weftline_training.sampling.entries import Entry
from weftline_training.sampling.patches import Sampled

_MAIN_SHARE = 0.75  # of the readable area: a smaller region is not taken for "the" cloth unasked


@dataclass(frozen=True)
class Use:
    """What becomes of one region."""

    entry: Entry | None  # None leaves it out
    why: str = ""  # it is left out


@dataclass(frozen=True)
class Rows:
    """What one region adds to a table."""

    axis: NDArray[np.float64]
    values: NDArray[np.float32]  # (rows, bands)
    entry: Entry
    trace: Mapping[str, str]  # columns that say where it came from


@dataclass(frozen=True)
class LabelledPiece:
    capture: str
    number: int
    sampled: Sampled
    uses: list[Use]  # one a region

    @property
    def patches(self) -> int:
        return sum(len(patches) for patches, use in zip(self.sampled.patches, self.uses, strict=True) if use.entry)

    @property
    def rows(self) -> list[Rows]:
        trace = {"capture": self.capture, "piece": str(self.number)}
        return rows_of(self.sampled.wavelengths_nm, self.sampled.patches, self.uses, trace)


def label_piece(capture: str, number: int, sampled: Sampled, entries: Sequence[Entry]) -> LabelledPiece:
    shares = sampled.regions.shares
    for entry in entries:
        if isinstance(entry.region, int) and entry.region > len(shares):
            raise InputError(f"Piece {number} of {capture} has no region {entry.region}: {len(shares)} were found.")
    uses = uses_of(f"{capture}-{number}", shares, sampled.carbon_black, sampled.patches, entries)
    return LabelledPiece(capture, number, sampled, uses)


def uses_of(
    name: str,
    shares: NDArray[np.float64],
    flags: NDArray[np.float64],
    patches: Sequence[NDArray[np.float32]],
    entries: Sequence[Entry],
) -> list[Use]:
    """Carbon-black regions get their flag and no composition. A clear region needs an entry of its own, or the
    piece's: regions differ in spectrum, so one composition cannot be taken to hold for them all."""
    told = {entry.region: entry for entry in entries}
    readable = np.where(flags == 1, 0, shares)
    main = int(readable.argmax()) if readable.max() >= _MAIN_SHARE * readable.sum() > 0 else None
    specimen = next((entry.specimen for entry in entries if entry.specimen), name)

    def use(at: int) -> Use:
        if not entries:
            return Use(None, "the sheet does not list the piece")
        if not len(patches[at]):
            return Use(None, "no cell of it is sound")
        own = told.get(at + 1)
        # On a garment's row, "carbon black: yes" may mean only its print; so it counts for a region's own row alone.
        flag = own.carbon_black if own and not math.isnan(own.carbon_black) else flags[at]
        whole = told.get("all") or told.get(None)
        entry = own or told.get("all") or (whole if at == main or (len(shares) == 1) else None)
        if len(shares) == 1 and entry and not math.isnan(entry.carbon_black):
            flag = entry.carbon_black
        if flag == 1:
            return Use(Entry(specimen, carbon_black=1, columns=entry.columns if entry else {}))
        if entry is None:
            return Use(None, "it differs from the rest: name it in the sheet's 'region' column, or write 'all' there")
        return Use(replace(entry, specimen=specimen, carbon_black=flag))

    return [use(at) for at in range(len(shares))]


def rows_of(
    axis: NDArray[np.float64], patches: Sequence[NDArray[np.float32]], uses: Sequence[Use], trace: Mapping[str, str]
) -> list[Rows]:
    """The regions that are not left out."""
    return [
        Rows(axis, values, use.entry, {**trace, "region": str(region)})
        for region, (values, use) in enumerate(zip(patches, uses, strict=True), 1)
        if use.entry
    ]


def table_of(pieces: Sequence[LabelledPiece], sensor: str | None = None, simulated: bool = False) -> Spectra:
    """One row a patch, on the first piece's wavelengths."""
    kept = [(piece, rows) for piece in pieces for rows in piece.rows]
    if not kept:
        raise InputError("No region is left to sample. The contact sheet says why.")
    axis = kept[0][1].axis
    for piece, rows in kept:
        if not same_range(rows.axis, axis):
            raise InputError(
                f"{piece.capture} covers {rows.axis[0]:.0f} to {rows.axis[-1]:.0f} nm, and the first capture "
                f"{axis[0]:.0f} to {axis[-1]:.0f}. Make one table for each camera."
            )
    return replace(joined([rows for _, rows in kept]), sensor=sensor, simulated=simulated)


def same_range(own: NDArray[np.float64], axis: NDArray[np.float64]) -> bool:
    """Pooled bands are centred by sensitivity, so each white reference moves them a little."""
    return bool(np.abs(own[[0, -1]] - axis[[0, -1]]).max() <= 1.5 * np.median(np.diff(axis)))


def joined(kept: Sequence[Rows]) -> Spectra:
    """As reflectance against nm, on the axis of the first."""
    axis = kept[0].axis
    values = [
        rows.values if np.array_equal(rows.axis, axis) else [np.interp(axis, rows.axis, row) for row in rows.values]
        for rows in kept
    ]
    counts = [len(rows.values) for rows in kept]
    entries = [rows.entry for rows in kept]
    cells = [{**rows.entry.columns, "truth": rows.entry.truth, **rows.trace} for rows in kept]
    fibres = dict.fromkeys(name for entry in entries for name in entry.composition)
    return Spectra(
        values=np.concatenate(values, dtype=np.float32),
        axis=axis.round(2),
        unit="nm",
        quantity="reflectance",
        specimen=np.repeat([entry.specimen for entry in entries], counts),
        fibres={
            name: np.repeat(
                [entry.composition.get(name, 0.0) if entry.composition else np.nan for entry in entries], counts
            )
            for name in fibres
        },
        carbon_black=np.repeat([float(entry.carbon_black) for entry in entries], counts),
        columns={
            heading: np.repeat([row.get(heading, "") for row in cells], counts)
            for heading in dict.fromkeys(heading for row in cells for heading in row)
        },
    )
