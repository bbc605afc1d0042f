"""`multiscale`: three convolutions, from wide to narrow."""

from dataclasses import dataclass
from typing import Any

from weftline.spectra import Spectra
from weftline_training.classes.cnn import Shape, train_cnn
from weftline_training.classes.fitted import Learned
from weftline_training.classes.method import Classifying
from weftline_training.examples import Examples
from weftline_training.method import option


@dataclass(frozen=True, kw_only=True)
class Multiscale(Classifying):
    """Fibre and stain classes, from a CNN with kernels of 21, 5 and 3 bands."""

    name = "multiscale"
    centred = True

    bands: int = option(320, "Average a finer axis down to at most this many bands; 0 keeps all.")
    epochs: int | None = option(None, "Passes through the training spectra; else a budget that suits the table.")
    patience: int = option(15, "With --epochs, stop after this many without a better validation loss.")
    batch: int = option(32, "Spectra in each step.")
    rate: float = option(0.004, "Adam's learning rate.")
    dropout: float = option(0.1, "The share that is dropped after each block.")

    def usual_recipe(self, table: Spectra) -> str:
        return "absorbance+detrend"

    def learn(self, examples: Examples, classes: int) -> Learned:
        blocks, fit, validation = examples.split(examples.held_out()[0])
        shape = Shape([(16, 21), (32, 5), (64, 3)], self.dropout)
        schedule: dict[str, Any] = {
            "epochs": self.epochs,
            "batch": self.batch,
            "rate": self.rate,
            "patience": self.patience,
        }
        cnn, curves = train_cnn(shape, fit, validation, classes, self.seed, **schedule)
        return Learned(
            head=cnn,
            blocks=blocks,
            examples=examples,
            part=fit,
            search_error=cnn.error(validation),
            chosen={"epochs": len(curves["training"])},
            int8=True,
            curves=curves,
        )


METHOD = Multiscale
