"""`multiscale`: three convolutions, from wide to narrow, on raw reflectance."""

from dataclasses import dataclass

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
    epochs: int = option(300, "The most passes through the training spectra.")
    patience: int = option(15, "Stop after this many epochs without a better validation loss.")
    batch: int = option(32, "Spectra in each step.")
    rate: float = option(0.001, "Adam's learning rate.")
    dropout: float = option(0.5, "The share that is dropped after each block.")

    def usual_recipe(self, table: Spectra) -> str:
        return "raw"

    def learn(self, examples: Examples, classes: int) -> Learned:
        blocks, fit, validation = examples.split(examples.held_out()[0])
        shape = Shape([(16, 21), (32, 5), (64, 3)], "valid", self.dropout)
        schedule = {"epochs": self.epochs, "batch": self.batch, "rate": self.rate, "patience": self.patience}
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
