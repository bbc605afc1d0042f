"""Whether a spectrum is like those that a classifier was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from weftline.model.network import array_bytes, read_array
from weftline.preprocess import Rows


@dataclass(frozen=True)
class Novelty:
    """The distance to the nearest landmark, in units of the distance that is still usual around that landmark.

    Landmarks are means of training spectra. They lie in the space of `basis`, and what a spectrum has outside that
    space counts in full.
    """

    centre: Rows  # (features,)
    basis: Rows  # (features, components), orthonormal
    landmarks: Rows  # (landmarks, components)
    radii: Rows  # (landmarks,)

    @classmethod
    def load(cls, name: str, files: Mapping[str, bytes]) -> "Novelty":
        return cls(*(read_array(files[f"{name}/novelty-{part.name}.npy"]) for part in fields(cls)))

    def files(self, name: str) -> dict[str, bytes]:
        return {f"{name}/novelty-{part.name}.npy": array_bytes(getattr(self, part.name)) for part in fields(self)}

    @cached_property
    def _terms(self) -> tuple[Rows, Rows, Rows]:
        return -2 * self.landmarks.T, np.square(self.landmarks).sum(axis=1), np.square(self.radii)

    def __call__(self, features: Rows) -> Rows:
        """(rows,) squared distances; above 1 is foreign."""
        doubled, lengths, radii = self._terms
        centred = features - self.centre
        squared = centred @ self.basis @ doubled + lengths
        squared += np.einsum("rf,rf->r", centred, centred)[:, None]
        nearest: Rows = (squared / radii).min(axis=1)
        return nearest
