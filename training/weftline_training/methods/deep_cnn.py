"""`deep-cnn`: two to five convolution blocks, with outlier removal and a threshold for each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weftline.errors import InputError
from weftline.model.classifier import winners
from weftline.preprocess import Rows
from weftline.spectra import Spectra
from weftline_training.classes.cnn import Shape, train_cnn
from weftline_training.classes.fitted import Learned
from weftline_training.classes.method import Classifying
from weftline_training.examples import Examples
from weftline_training.method import option

FILTERS = (8, 16, 16, 32, 32)
THRESHOLDS = np.arange(1001) / 1000


@dataclass(frozen=True, kw_only=True)
class DeepCnn(Classifying):
    """Materials from LIBS, Raman, NIR or UV-Vis, with a CNN of 2 to 5 blocks."""

    name = "deep-cnn"
    centred = True

    blocks: int = option(4, "Convolution blocks, from 2 to 5.")
    epochs: int | None = option(None, "Passes through the training spectra; else a budget that suits the table.")
    patience: int = option(15, "With --epochs, stop after this many without a better validation loss.")
    batch: int = option(48, "Spectra in each step.")
    rate: float = option(0.004, "Adam's learning rate.")
    drop_outliers: bool = option(False, "Leave out the 2% of training spectra that PCA reconstructs worst.")
    thresholds: bool = option(True, "Tune a threshold for each class on the validation specimens.")

    def usual_recipe(self, table: Spectra) -> str:
        if table.unit == "raman-cm-1":
            return "savgol:11:3+als+snv"
        return "snv@gaps+als" if table.quantity == "intensity" else "savgol:11:3+snv"

    def learn(self, examples: Examples, classes: int) -> Learned:
        if not 2 <= self.blocks <= len(FILTERS):
            raise InputError(f"--blocks is from 2 to {len(FILTERS)}, not {self.blocks}.")
        blocks, fit, validation = examples.split(examples.held_out(3)[0])
        kept = fit.take(~outliers(fit.features)) if self.drop_outliers else fit
        shape = Shape([(filters, 5) for filters in FILTERS[: self.blocks]], 0)
        schedule: dict[str, Any] = {
            "epochs": self.epochs,
            "batch": self.batch,
            "rate": self.rate,
            "patience": self.patience,
        }
        cnn, curves = train_cnn(shape, kept, validation, classes, self.seed, **schedule)
        return Learned(
            head=cnn,
            blocks=blocks,
            examples=examples,
            part=fit,
            search_error=cnn.error(validation),
            chosen={"epochs": len(curves["training"]), "outliers": len(fit.target) - len(kept.target)},
            int8=True,
            thresholds=tune(cnn.probabilities(validation.features), validation.target) if self.thresholds else (),
            curves=curves,
        )


def outliers(features: Rows) -> NDArray[np.bool_]:
    """The rows above the 98th percentile of reconstruction error, under the components for 95% of the variance.

    Each half of the rows is reconstructed from the other, or a gross outlier would get a component of its own.
    """
    from sklearn.decomposition import PCA

    errors = np.zeros(len(features))
    for half in (0, 1):
        pca, rows = PCA(0.95, svd_solver="full").fit(features[1 - half :: 2]), features[half::2]
        errors[half::2] = np.square(rows - pca.inverse_transform(pca.transform(rows))).sum(axis=1)
    return np.asarray(errors > np.percentile(errors, 98))


def tune(probabilities: Rows, target: NDArray[np.intp]) -> tuple[float, ...]:
    """Class by class, the threshold with the best micro-F1, which for one class a row is the accuracy.

    All start at one half, where they change nothing, and among equals the nearest to that stays.
    """
    thresholds = [0.5] * probabilities.shape[1]
    candidates = THRESHOLDS[np.argsort(np.abs(THRESHOLDS - 0.5), kind="stable")].tolist()
    for _ in range(2):
        for number in range(len(thresholds)):
            trials = ([*thresholds[:number], value, *thresholds[number + 1 :]] for value in candidates)
            thresholds = max(trials, key=lambda trial: int((winners(probabilities, trial) == target).sum()))
    return tuple(thresholds)


METHOD = DeepCnn
