"""Whether a spectrum is like those that a classifier was trained on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from weftline.model.network import array_bytes, read_array
from weftline.preprocess import Block, Rows, Source


def level_of(block: Block, source: Source) -> Callable[[Rows], Rows]:
    """Each spectrum's mean absorbance over a block, which most preprocessing hides. An intensity has no scale: 0."""
    if block.quantity == "intensity":
        return lambda values: np.zeros(len(values), np.float32)
    halves = tuple(np.interp([1, 3], [0, 4], [block.axis[0], block.axis[-1]]).tolist())
    means, half = Block(axis=halves, unit=block.unit, quantity="absorbance").fit_to(source), np.full(2, 0.5, np.float32)
    return lambda values: means(values)[0] @ half


@dataclass(frozen=True)
class Novelty:
    """The Mahalanobis distance to each class, as a share of the most that is usual for that class.

    Specimens of one class differ mainly in a few directions: brightness, moisture, dye. Those count for less.
    """

    means: Rows  # (classes, features)
    directions: Rows  # (features, n), orthonormal
    discounts: Rows  # (n,) how much of a squared distance in each direction does not count
    radii: Rows  # (classes,)

    @classmethod
    def load(cls, name: str, files: Mapping[str, bytes]) -> "Novelty":
        return cls(*(read_array(files[f"{name}/novelty-{part.name}.npy"]) for part in fields(cls)))

    def files(self, name: str) -> dict[str, bytes]:
        return {f"{name}/novelty-{part.name}.npy": array_bytes(getattr(self, part.name)) for part in fields(self)}

    @cached_property
    def _terms(self) -> tuple[Rows, Rows, Rows, Rows, Rows]:
        centre = self.means.mean(axis=0)
        kept = (self.directions * (1 - np.sqrt(1 - self.discounts))).T.copy()
        means = self.means - centre
        means -= means @ self.directions @ kept
        return centre, kept, -2 * means.T, np.square(means).sum(axis=1), np.square(self.radii)

    def __call__(self, features: Rows) -> Rows:
        """(rows, classes), squared. Above 1, a spectrum is not of that class."""
        centre, kept, doubled, lengths, radii = self._terms
        whitened = features - centre
        whitened -= whitened @ self.directions @ kept
        squared: Rows = whitened @ doubled + lengths
        squared += np.einsum("rf,rf->r", whitened, whitened)[:, None]
        squared /= radii
        return squared
