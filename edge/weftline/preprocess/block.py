"""From what one sensor measures to what a model takes in."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from weftline.errors import InputError
from weftline.preprocess.absorbance import Absorbance, from_absorbance
from weftline.preprocess.missing import bridge, uncovered
from weftline.preprocess.pipeline import AnyStep, Pipeline, learn
from weftline.preprocess.resample import resampler
from weftline.preprocess.step import Axis, Rows, Stage
from weftline.spectra import Quantity, Spectra, Unit

LACKING = "too many of its bands are missing"


@dataclass(frozen=True, eq=False)
class Source:
    """What a sensor delivers. The axis may rise or fall."""

    axis: Axis
    unit: Unit = "nm"
    quantity: Quantity = "reflectance"
    sensor: str | None = None

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self._key() == other._key()

    def _key(self) -> tuple[object, ...]:
        return self.axis.tobytes(), self.unit, self.quantity, self.sensor

    @classmethod
    def of(cls, spectra: Spectra) -> "Source":
        return cls(spectra.axis, spectra.unit, spectra.quantity, spectra.sensor)

    def axis_in(self, unit: Unit) -> Axis:
        if unit == self.unit:
            return self.axis
        if "raman-cm-1" in (unit, self.unit):
            raise InputError(f"The model takes an axis in {unit}, but this one is in {self.unit}.")
        axis = np.maximum(self.axis, 1e-9)
        nm = {"nm": axis, "um": axis * 1e3, "cm-1": 1e7 / axis}[self.unit]
        return np.asarray({"nm": nm, "um": nm / 1e3, "cm-1": 1e7 / nm}[unit])


class Block(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One sensor's part of a model's input: spectra are brought to this axis and quantity, then go through `steps`."""

    axis: tuple[float, ...]
    unit: Unit = "nm"
    quantity: Quantity = "reflectance"
    sensor: str | None = None
    optional: tuple[tuple[float, float], ...] = ()  # ranges that some training spectra lacked, and others may too
    steps: tuple[AnyStep, ...] = ()

    def __post_init__(self) -> None:
        if len(self.axis) < 2 or not (np.diff(self.axis) > 0).all():
            raise ValueError("an axis has two or more bands, and rises")

    @property
    def title(self) -> str:
        return self.sensor or f"{self.axis[0]:g}-{self.axis[-1]:g} {self.unit}"

    def check(self, source: Source) -> None:
        """Refuse a sensor that does not cover the axis, or measures something else."""
        grid, rising = np.array(self.axis), np.unique(source.axis_in(self.unit))
        if (holes := grid[uncovered(grid, rising)]).size:
            within = rising[0] <= holes[0] and holes[-1] <= rising[-1]
            raise InputError(
                f"The model needs {grid[0]:g}-{grid[-1]:g} {self.unit}, but these spectra "
                + (f"have no band near {holes[0]:g}." if within else f"cover {rising[0]:.5g}-{rising[-1]:.5g}.")
            )
        if not convertible(source.quantity, self.quantity):
            raise InputError(f"The model takes {self.quantity}, but these spectra are {source.quantity}.")

    def fit_to(self, source: Source) -> "Features":
        """Refuses what `check` refuses."""
        return Features(self, source)

    def learn(self, steps: Iterable[AnyStep], values: Rows) -> tuple["Block", Rows]:
        """This block with `steps` fitted to spectra that are on its axis, and their features."""
        learned, features = learn(steps, values, np.array(self.axis))
        return msgspec.structs.replace(self, steps=learned), features

    def describe(self) -> dict[str, object]:
        return {
            "sensor": self.sensor,
            "axis": {"unit": self.unit, "first": self.axis[0], "last": self.axis[-1], "count": len(self.axis)},
            "quantity": self.quantity,
            "preprocessing": [step.__struct_config__.tag for step in self.steps],
        }


class Features:
    """A block fitted to a source."""

    def __init__(self, block: Block, source: Source) -> None:
        grid = np.array(block.axis)
        self._needed = np.ones(len(grid), bool)
        for low, high in block.optional:
            self._needed &= (grid < low) | (grid > high)
        self._grid = grid
        block.check(source)
        rising, order = np.unique(source.axis_in(block.unit), return_index=True)
        # Bands outside the model's range are cut off first: they may be missing, and they cost time.
        first = max(int(np.searchsorted(rising, grid[0] - (grid[1] - grid[0]) / 2, "right")) - 1, 0)
        end = int(np.searchsorted(rising, grid[-1] + (grid[-1] - grid[-2]) / 2)) + 1
        self._axis, order = rising[first:end], order[first:end]
        self._used = slice(order[0], order[-1] + 1) if (np.diff(order) == 1).all() else order
        before = _conversion(source.quantity, block.quantity, self._axis)
        if not np.array_equal(self._axis, grid):
            before.append(resampler(self._axis, grid))
        self._pipeline = Pipeline(block.steps, grid, before, len(self._axis))
        self.axis = self._pipeline.axis

    def __call__(self, values: Rows) -> tuple[Rows, NDArray[np.bool_] | None]:
        """(rows, features), all finite, and the rows that lack too many bands to mean anything: None if none do."""
        values, lacking = values[:, self._used], None
        flat = values.ravel()
        if not np.vdot(flat, flat) < 1e30:  # one pass finds NaN and infinity too
            values, lacking = bridge(values, self._axis, self._grid, self._needed)
        return self._pipeline(values), lacking


def convertible(one: Quantity, other: Quantity) -> bool:
    return one == other or ("absorbance" in (one, other) and "intensity" not in (one, other))


def _conversion(have: Quantity, want: Quantity, axis: Axis) -> list[Stage]:
    if have == want:
        return []
    return Absorbance().stages(axis) if want == "absorbance" else [Stage(from_absorbance)]
