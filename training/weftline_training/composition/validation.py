"""Cross-validation of the whole recipe: fibres are learned, blends mixed and a network trained without each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from weftline.preprocess import Rows
from weftline.simulated.fabrics import Fabrics
from weftline_training.composition.examples import measured, mixed, seen_through
from weftline_training.composition.limits import Trial
from weftline_training.composition.mixing import Ranged
from weftline_training.composition.swatches import Swatches
from weftline_training.composition.unmixing import per_mass
from weftline_training.method import Prediction

BLENDS_A_FOLD = 6000


@dataclass
class Validation:
    """For one range."""

    blends: list[Trial] = field(default_factory=list)
    specimens: list[Trial] = field(default_factory=list)
    names: list[np.ndarray] = field(default_factory=list)

    def add(
        self,
        network: Ranged,
        fabrics: Fabrics,
        held_out: Swatches,
        rng: np.random.Generator,
        pattern: Rows | None = None,
    ) -> None:
        """Try a network on the means of held-out swatches, and on blends of them. `fabrics` has seen all swatches."""
        nm, block = held_out.nm, network.block
        covering = held_out.take(held_out.labelled).covering(block)
        if len(covering.specimen):
            self.specimens.append(network.trial(seen_through(measured(covering), nm, block)))
            self.names.append(covering.specimen)
        blends = mixed(fabrics, BLENDS_A_FOLD, rng, parents=per_mass(held_out.without(pattern), fabrics))
        self.blends.append(network.trial(seen_through(blends, nm, block, rng, pattern)))


def pooled(validations: Sequence[Validation], fibres: tuple[str, ...]) -> Prediction:
    """Each held-out specimen as the widest range that it covers read it."""
    rows: dict[str, tuple[Rows, Rows]] = {}
    for validation in reversed(validations):
        for names, trial in zip(validation.names, validation.specimens, strict=True):
            rows |= zip(names.tolist(), zip(trial.truth, trial.evidence.fractions, strict=True), strict=True)
    truth, answer = 100 * np.array(list(rows.values())).transpose(1, 0, 2)
    return Prediction(np.array(list(rows)), fibres, truth, answer)
