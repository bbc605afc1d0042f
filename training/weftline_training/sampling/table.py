"""Which regions go into the table, and as what."""

import math
from collections.abc import Sequence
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
class LabelledPiece:
    capture: str
    number: int
    sampled: Sampled
    uses: list[Use]  # one a region

    @property
    def patches(self) -> int:
        return sum(len(patches) for patches, use in zip(self.sampled.patches, self.uses, strict=True) if use.entry)


def label_piece(capture: str, number: int, sampled: Sampled, entries: Sequence[Entry]) -> LabelledPiece:
    """Carbon-black regions get their flag and no composition. A clear region needs an entry of its own, or the
    piece's: regions differ in spectrum, so one composition cannot be taken to hold for them all."""
    flags, shares = sampled.carbon_black, sampled.regions.shares
    told = {entry.region: entry for entry in entries}
    for region in told:
        if isinstance(region, int) and region > len(shares):
            raise InputError(f"Piece {number} of {capture} has no region {region}: {len(shares)} were found.")
    readable = np.where(flags == 1, 0, shares)
    main = int(readable.argmax()) if readable.max() >= _MAIN_SHARE * readable.sum() > 0 else None
    specimen = next((entry.specimen for entry in entries if entry.specimen), f"{capture}-{number}")

    def use(at: int) -> Use:
        if not entries:
            return Use(None, "the sheet does not list the piece")
        if not len(sampled.patches[at]):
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

    return LabelledPiece(capture, number, sampled, [use(at) for at in range(len(shares))])


def table_of(pieces: Sequence[LabelledPiece], sensor: str | None = None, simulated: bool = False) -> Spectra:
    """One row a patch, on the first piece's wavelengths."""
    kept = [(piece, at, use.entry) for piece in pieces for at, use in enumerate(piece.uses) if use.entry is not None]
    if not kept:
        raise InputError("No region is left to sample. The contact sheet says why.")
    axis = kept[0][0].sampled.wavelengths_nm
    values = [_on_axis(piece, at, axis) for piece, at, _ in kept]
    counts = [len(rows) for rows in values]
    entries = [entry for _, _, entry in kept]
    cells = [
        {
            **entry.columns,
            "truth": entry.truth,
            "capture": piece.capture,
            "piece": str(piece.number),
            "region": str(at + 1),
        }
        for piece, at, entry in kept
    ]
    fibres = dict.fromkeys(name for entry in entries for name in entry.composition)
    return Spectra(
        values=np.concatenate(values, dtype=np.float32),
        axis=axis.round(2),
        unit="nm",
        quantity="reflectance",
        specimen=np.repeat([entry.specimen for entry in entries], counts),
        sensor=sensor,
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
        simulated=simulated,
    )


def _on_axis(piece: LabelledPiece, region: int, axis: NDArray[np.float64]) -> NDArray[np.floating]:
    """Pooled bands are centred by sensitivity, so each white reference moves them a little."""
    own, patches = piece.sampled.wavelengths_nm, piece.sampled.patches[region]
    if np.abs(own[[0, -1]] - axis[[0, -1]]).max() > 1.5 * np.median(np.diff(axis)):
        raise InputError(
            f"{piece.capture} covers {own[0]:.0f} to {own[-1]:.0f} nm, and the first capture {axis[0]:.0f} to "
            f"{axis[-1]:.0f}. Make one table for each camera."
        )
    return patches if np.array_equal(own, axis) else np.array([np.interp(axis, own, patch) for patch in patches])
