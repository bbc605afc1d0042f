"""A composition model: its entry in the manifest, and from its outputs to readings."""

from collections.abc import Callable, Mapping

import msgspec
import numpy as np

from weftline.model.network import Network
from weftline.preprocess import LACKING, Block, Rows, Source
from weftline.readings import Readings


class CompositionEntry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Its files are named `composition...`, which keeps them apart from those of classifiers."""

    fibres: tuple[str, ...]
    not_measured: tuple[str, ...]
    block: Block
    plus_minus: float
    darkest: float = 0.1  # mean reflectance


class Composition:
    def __init__(self, entry: CompositionEntry, files: Mapping[str, bytes]) -> None:
        self._entry = entry
        self._network = Network.load("composition", files)

    def describe(self) -> dict[str, object]:
        return self._entry.block.describe()

    def fit_to(self, source: Source) -> Callable[[Rows], Readings]:
        """Refuses, with an InputError, a sensor that it cannot read."""
        entry = self._entry
        features_of = entry.block.fit_to(source)
        plain = msgspec.structs.replace(entry.block, steps=()).fit_to(source)

        def read(values: Rows) -> Readings:
            features, lacking = features_of(values)
            outputs = self._network(features)
            fractions, black = np.maximum(outputs["composition"], np.float32(1e-6)), outputs["carbon_black"][:, 0]
            return Readings(
                composition=100 * fractions / fractions.sum(axis=1, keepdims=True),
                plus_minus=np.full(len(values), entry.plus_minus, np.float32),
                carbon_black=black,
                masked=(black >= 0.5) | (plain(values)[0].mean(axis=1) < entry.darkest),
                unknown=[None] * len(values) if lacking is None else [LACKING if row else None for row in lacking],
            )

        return read
