"""Blocks of convolution, batch norm, ReLU and max-pool: the head of `multiscale` and `deep-cnn`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from weftline.errors import InputError
from weftline.preprocess import Rows
from weftline_training.examples import Part
from weftline_training.networks import keras_seeded, outputs_of, train_network


@dataclass(frozen=True)
class Shape:
    blocks: Sequence[tuple[int, int]]  # filters and kernel width
    padding: Literal["valid", "same"]
    dropout: float


@dataclass(frozen=True)
class Cnn:
    network: Any  # with the outputs `logits` and `hidden`

    def probabilities(self, features: Rows) -> Rows:
        from scipy.special import softmax

        return np.asarray(softmax(outputs_of(self.network, features)["logits"], axis=1))

    def embed(self, features: Rows) -> Rows:
        return outputs_of(self.network, features)["hidden"]

    def forward(self, features: Any) -> Any:
        import keras

        return keras.ops.softmax(self.network(features, training=False)["logits"])

    def error(self, part: Part) -> float:
        return 100 * float(np.mean(self.probabilities(part.features).argmax(axis=1) != part.target))


def train_cnn(
    shape: Shape, fit: Part, validation: Part, classes: int, seed: int, **schedule: Any
) -> tuple[Cnn, Mapping[str, Sequence[float]]]:
    """`schedule` is the epochs, batch, rate and patience of `train_network`."""
    keras, width = keras_seeded(seed), fit.features.shape[1]
    least = 1
    for _, kernel in reversed(shape.blocks):
        least = 2 * least + (kernel - 1 if shape.padding == "valid" else 0)
    if width < least:
        raise InputError(f"This network needs {least} or more bands, and the spectra have {width}. Try --method svm.")
    # As an image one pixel high, the whole network runs in TFLite's fast kernels without reshaping between them.
    given = keras.Input((width,))
    hidden = keras.ops.reshape(given, (-1, 1, width, 1))
    for filters, kernel in shape.blocks:
        hidden = keras.layers.Conv2D(filters, (1, kernel), padding=shape.padding, use_bias=False)(hidden)
        hidden = keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(hidden))
        hidden = keras.layers.Dropout(shape.dropout)(keras.layers.MaxPooling2D((1, 2))(hidden))
    hidden = keras.ops.reshape(hidden, (-1, hidden.shape[2] * hidden.shape[3]))
    network = keras.Model(given, {"logits": keras.layers.Dense(classes)(hidden), "hidden": hidden})

    def loss(outputs: Any, target: Any) -> Any:
        return keras.ops.mean(keras.ops.categorical_crossentropy(target, outputs["logits"], from_logits=True))

    one_hot = np.eye(classes, dtype=np.float32)
    training, validating = ((part.features, [one_hot[part.target]]) for part in (fit, validation))
    return Cnn(network), train_network(network, loss, training, validating, seed=seed, compiled=False, **schedule)
