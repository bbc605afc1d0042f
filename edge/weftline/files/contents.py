"""What a file holds, as it stands, and the step from there to `Spectra`. Every reader ends here."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from weftline.errors import InputError
from weftline.files.hints import Hints
from weftline.files.wording import Stored
from weftline.spectra import Quantity, Spectra, Unit

# Beyond these, an axis cannot be in that unit on any instrument that looks at materials.
_AXIS_LIMITS: dict[Unit, tuple[float, float]] = {
    "nm": (100, 50_000),
    "um": (0.1, 50),
    "cm-1": (10, 60_000),
    "raman-cm-1": (-5_000, 10_000),
}
_FRACTIONS_END, _PERCENT_STARTS, _PERCENT_ENDS = 1.6, 2.5, 200


@dataclass(frozen=True)
class Labels:
    """What is known of each row, in the forms that `Spectra` has."""

    fibres: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    carbon_black: NDArray[np.float64] | None = None
    columns: dict[str, NDArray[np.str_]] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    """None is what the file leaves unsaid."""

    format: str
    values: NDArray[np.float32]  # (rows, bands)
    axis: NDArray[np.float64]  # (bands,), in the file's order
    unit: Unit | None = None
    quantity: Stored | None = None
    scale: Literal["fraction", "percent"] | None = None
    specimen: NDArray[np.str_] | None = None
    sensor: str | None = None
    labels: Labels = field(default_factory=Labels)
    simulated: bool = False
    foreign_axis: str | None = None  # the file's word for an axis that is no spectral one


@dataclass(frozen=True)
class Settled:
    """Contents on a rising axis and, as far as they can be told, in Weftline's units."""

    contents: Contents
    quantity: Quantity | None
    doubts: list[str]  # each names the option that settles it
    changes: list[str]  # what was done to the file's numbers
    points: int  # on the file's own axis

    def spectra(self, name: str, specimen: NDArray[np.str_]) -> Spectra:
        held = self.contents
        assert held.unit and self.quantity, "only called without doubts"
        return Spectra(
            values=held.values,
            axis=held.axis,
            unit=held.unit,
            quantity=self.quantity,
            specimen=specimen,
            sensor=held.sensor,
            fibres=held.labels.fibres,
            carbon_black=held.labels.carbon_black,
            columns=held.labels.columns,
            simulated=held.simulated,
            source=name,
        )


def settle(contents: Contents, hints: Hints, name: str) -> Settled:
    """Hints fill in what the file leaves open. The values are changed in place."""
    values, axis = _rising(contents, name)
    doubts: list[str] = []
    repeats = len(contents.axis) - len(axis)
    changes = [f"{repeats} points repeat a place on the axis, and are averaged with it."] if repeats else []
    unit = _unit(contents, axis, hints, doubts)
    quantity = _quantity(contents, values, hints, doubts, changes)
    settled = replace(contents, values=values, axis=axis, unit=unit, sensor=contents.sensor or hints.sensor)
    return Settled(settled, quantity, doubts, changes, len(contents.axis))


def _rising(contents: Contents, name: str) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    values, axis = contents.values, contents.axis
    if values.size == 0 or len(axis) < 2 or not np.isfinite(axis).all():
        raise InputError(f"{name} holds no spectrum. Export it again.")
    for block in np.array_split(values, 1 + values.size // 2**20):
        block[np.isinf(block)] = np.nan
    if np.isnan(np.fmax.reduce(values, axis=None)):
        raise InputError(f"{name} holds no values. Export it again.")
    if (np.diff(axis) > 0).all():
        return values, axis
    rising, first, place, counts = np.unique(axis, return_index=True, return_inverse=True, return_counts=True)
    if contents.format == "table" and len(rising) < 0.9 * len(axis):
        raise InputError(
            f"{name}: the axis has {rising[counts.argmax()]:g} more than once. "
            "Give each spectrum a row or a column of its own, on one axis."
        )
    ordered = values.take(first, axis=1)
    for band in np.flatnonzero(counts > 1):  # where two detectors meet
        ordered[:, band] = values[:, place == band].mean(axis=1)
    return ordered, rising


def _unit(contents: Contents, axis: NDArray[np.float64], hints: Hints, doubts: list[str]) -> Unit | None:
    if contents.foreign_axis:
        doubts.append(f"Its axis is in {contents.foreign_axis}: this is not an optical spectrum.")
        return None
    span = f"{axis[0]:g} to {axis[-1]:g}"
    unit = contents.unit or hints.axis
    if (unit, hints.axis) == ("cm-1", "raman-cm-1"):  # Raman software often writes a plain cm-1
        unit = hints.axis
    if unit is None:
        doubts.append(f"It does not say what its axis ({span}) is in: give --axis nm, um, cm-1 or raman-cm-1.")
    elif not _AXIS_LIMITS[unit][0] <= axis[0] < axis[-1] <= _AXIS_LIMITS[unit][1]:
        doubts.append(f"An axis of {span} cannot be in {unit}: check its headings, and --axis.")
    return unit


def _quantity(
    contents: Contents, values: NDArray[np.float32], hints: Hints, doubts: list[str], changes: list[str]
) -> Quantity | None:
    if contents.quantity == "kubelka-munk":
        changes.append(
            f"Kubelka-Munk units ({np.nanmin(values):.4g} to {np.nanmax(values):.4g}) are read as reflectance."
        )
        ratio = np.maximum(values, 0)
        values[:] = 1 / (1 + ratio + np.sqrt(ratio * (ratio + 2)))
        return "reflectance"
    sample = values[:: 1 + len(values) // 2000]
    known = sample[~np.isnan(sample)]
    level = float(np.percentile(known, 90)) if known.size else 0.0  # the ends of a detector's range can be wild
    said = contents.quantity
    if said == "intensity" or (said and level > _PERCENT_ENDS):
        quantity = hints.quantity or said  # "arbitrary units" say little, and some software mislabels counts
    elif (either := said or hints.quantity) is None:
        doubts.append(
            "It does not say what its values are: give --quantity reflectance, absorbance, transmittance or intensity."
        )
        return None
    else:
        quantity = either
    if quantity == "intensity":
        return quantity
    if level > (10 if quantity == "absorbance" else _PERCENT_ENDS) and not (hints.scale and hints.quantity):
        doubts.append(f"Values around {level:.5g} cannot be {quantity}. If they are counts, give --quantity intensity.")
        return None
    if quantity == "absorbance":
        return quantity
    # A spreadsheet stores a cell that it shows as 51% as 0.51, under the same heading.
    stated = None if contents.scale == "percent" and level <= _FRACTIONS_END else contents.scale
    scale = stated or hints.scale
    if scale is None and level <= _FRACTIONS_END and contents.scale is None:
        scale = "fraction"
    if scale is None and level >= _PERCENT_STARTS and np.nanmin(np.fmax.reduce(values, axis=1)) > _FRACTIONS_END:
        scale = "percent"
    if scale is None:
        doubts.append(f"Its {quantity} could be in fractions or in percent: give --scale fraction or percent.")
    elif scale == "percent":
        changes.append("Percent is read as fractions.")
        values /= 100
    return quantity
