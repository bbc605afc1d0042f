"""Blocks of convolution, batch norm, ReLU, max-pool and dropout: the head of `multiscale` and `deep-cnn`.

TensorFlow's CPU kernels for the gradient of a narrow convolution are slow, so training multiplies windows of the
spectrum by a matrix, which is the same sum. Export turns the weights back into convolutions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weftline.errors import InputError
from weftline.preprocess import Rows
from weftline_convert import tensorflow
from weftline_training.examples import Part
from weftline_training.networks import keras_seeded, outputs_of, train_network

BUDGET_SPECTRA, BUDGET_UNITS = 100_000, 1.2e9  # about half a minute: fewer spectra where each has more units
FRAME = 8  # bands; see `_first_convolution`


@dataclass(frozen=True)
class Shape:
    blocks: Sequence[tuple[int, int]]  # filters and kernel width; the convolutions are valid ones
    dropout: float


@dataclass(frozen=True)
class Cnn:
    network: Any  # with the outputs `logits` and `hidden`
    shape: Shape

    def probabilities(self, features: Rows) -> Rows:
        from scipy.special import softmax

        return np.asarray(softmax(outputs_of(self.network, features)["logits"], axis=1))

    def embed(self, features: Rows) -> Rows:
        return outputs_of(self.network, features)["hidden"]

    def forward(self, features: Any) -> Any:
        tf, hidden = tensorflow(), features
        for number, (filters, width) in enumerate(self.shape.blocks):
            norm = self.network.get_layer(f"norm{number}")
            (kernel,), (gamma, beta, mean, variance) = (self._weights(f"{n}{number}") for n in ("kernel", "norm"))
            gain = gamma / np.sqrt(variance + norm.epsilon)
            kernel, bias = (kernel * gain).reshape(1, width, -1, filters), beta - mean * gain
            if number:
                hidden = tf.nn.relu(tf.nn.conv2d(hidden, kernel, 1, "VALID") + bias)
            else:
                hidden = _first_convolution(hidden, kernel[0, :, 0], bias)
            hidden = tf.nn.max_pool2d(hidden, (1, 2), (1, 2), "VALID")
        weights, bias = self._weights("logits")
        return tf.nn.softmax(tf.matmul(tf.reshape(hidden, (-1, len(weights))), weights) + bias)

    def error(self, part: Part) -> float:
        return 100 * float(np.mean(self.probabilities(part.features).argmax(axis=1) != part.target))

    def _weights(self, layer: str) -> list[Rows]:
        with tensorflow().init_scope():  # as arrays, even while a graph is traced
            return list(self.network.get_layer(layer).get_weights())


def train_cnn(
    shape: Shape, fit: Part, validation: Part, classes: int, seed: int, *, epochs: int | None, batch: int, **rest: Any
) -> tuple[Cnn, Mapping[str, Sequence[float]]]:
    """`rest` is the rate and patience. Without `epochs`, a fixed number of spectra is seen at a falling rate."""
    keras = keras_seeded(seed)
    network = _network(keras, shape, fit.features.shape[1], classes, seed)
    if epochs is None:
        units = sum(filters * fit.features.shape[1] >> depth for depth, (filters, _) in enumerate(shape.blocks))
        epochs = int(np.clip(round(min(BUDGET_SPECTRA, BUDGET_UNITS / units) / len(fit.target)), 3, 300))
        steps = epochs * -(-len(fit.target) // batch)
        rest = {"rate": keras.optimizers.schedules.CosineDecay(rest["rate"], steps, alpha=0.02)}

    def loss(outputs: Any, target: Any) -> Any:
        return keras.ops.mean(keras.ops.categorical_crossentropy(target, outputs["logits"], from_logits=True))

    one_hot = np.eye(classes, dtype=np.float32)
    training, validating = ((part.features, [one_hot[part.target]]) for part in (fit, validation))
    curves = train_network(network, loss, training, validating, epochs=epochs, batch=batch, seed=seed, **rest)
    return Cnn(network, shape), curves


def _network(keras: Any, shape: Shape, bands: int, classes: int, seed: int) -> Any:
    least = 1
    for _, width in reversed(shape.blocks):
        least = 2 * least + width - 1
    if bands < least:
        raise InputError(f"This network needs {least} or more bands, and the spectra have {bands}. Try --method svm.")
    if not 0 <= shape.dropout < 1:
        raise InputError(f"--dropout is a share below 1, such as 0.5, not {shape.dropout:g}.")
    ops, random = keras.ops, np.random.default_rng(seed)
    given = keras.Input((bands,))
    hidden = ops.reshape(given, (-1, bands, 1))
    for number, (filters, width) in enumerate(shape.blocks):
        pairs = (hidden.shape[1] - width + 1) // 2
        windows = ops.concatenate([hidden[:, first : first + 2 * pairs] for first in range(width)], axis=-1)
        hidden = ops.reshape(windows, (-1, windows.shape[2]))
        hidden = keras.layers.Dense(filters, use_bias=False, name=f"kernel{number}")(hidden)
        hidden = keras.layers.BatchNormalization(momentum=0.9, name=f"norm{number}")(hidden)
        hidden = ops.reshape(hidden, (-1, pairs, 2 * filters))
        hidden = ops.relu(ops.maximum(hidden[..., :filters], hidden[..., filters:]))
        if shape.dropout:
            hidden = _dropout(keras, shape.dropout, random.uniform(1, 2, (pairs, filters)).astype(np.float32))(hidden)
    hidden = ops.reshape(hidden, (-1, hidden.shape[1] * hidden.shape[2]))
    return keras.Model(given, {"logits": keras.layers.Dense(classes, name="logits")(hidden), "hidden": hidden})


def _dropout(keras: Any, share: float, phases: Rows) -> Any:
    """A unit's lot is the fraction of its phase times one random number a spectrum.

    Drawing a number for every unit takes two thirds of a training step.
    """

    class Dropout(keras.layers.Layer):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.seeds = keras.random.SeedGenerator()

        def call(self, hidden: Any, training: bool = False) -> Any:
            if not training:
                return hidden
            turns = phases * keras.random.uniform((hidden.shape[0], 1, 1), 1000, 5000, seed=self.seeds)
            return hidden * keras.ops.cast(turns - keras.ops.floor(turns) >= share, "float32") / (1 - share)

    return Dropout()


def _first_convolution(features: Any, kernel: Rows, bias: Rows) -> Any:
    """(rows, 1, places, filters) after ReLU, from a (width, filters) kernel.

    TFLite's int8 kernels work on eight or more channels at once, and a spectrum has one. So frames of bands become
    channels, and each frame's outputs are computed together.
    """
    tf, (width, filters) = tensorflow(), kernel.shape
    places, span = features.shape[1] - width + 1, -(-(width + FRAME - 1) // FRAME)
    frames = -(-places // FRAME)
    wide = np.zeros((span * FRAME, FRAME, filters), np.float32)
    for place in range(FRAME):
        wide[place : place + width, place] = kernel
    padded = tf.pad(features, [(0, 0), (0, (frames + span - 1) * FRAME - features.shape[1])])
    framed = tf.reshape(padded, (-1, 1, frames + span - 1, FRAME))
    hidden = tf.nn.conv2d(framed, wide.reshape(1, span, FRAME, -1), 1, "VALID") + np.tile(bias, FRAME)
    return tf.slice(
        tf.reshape(tf.nn.relu(hidden), (-1, 1, frames * FRAME, filters)), (0,) * 4, (-1, 1, places, filters)
    )
