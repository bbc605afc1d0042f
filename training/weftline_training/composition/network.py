"""The 12k-parameter CNN: a convolution of 3 filters, a pool of 2, 36 dense units, and two heads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weftline.model.doubt import split_amounts
from weftline.preprocess import Rows
from weftline_convert import tensorflow
from weftline_training.networks import keras_seeded

Weights = list[Rows]  # kernel and bias of the convolution, the dense layer, the composition head and the other

FILTERS, KERNEL, UNITS = 3, 3, 36
STEPS_AT_ONCE = 200
DECAY = 3e-4  # on the dense weights, so that what the blends leave open does not depend on the seed


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float
    seed: int
    published: bool = False  # squared error at a steady rate, not composition error at a falling one


def keras_network(width: int, weights: Weights) -> Any:
    """The composition head gives amounts; each fibre's share of their sum is its fraction."""
    keras = keras_seeded(0)
    convolution, dense = keras.layers.Conv1D(FILTERS, KERNEL, activation="relu"), keras.layers.Dense(UNITS, "relu")
    amounts, black = keras.layers.Dense(len(weights[5]), "relu"), keras.layers.Dense(1, "sigmoid")
    given = keras.Input((width,))
    pooled = keras.layers.MaxPooling1D(2)(convolution(keras.ops.reshape(given, (-1, width, 1))))
    hidden = dense(keras.layers.Flatten()(pooled))
    network = keras.Model(given, {"composition": amounts(hidden), "carbon_black": black(hidden)})
    for place, layer in enumerate((convolution, dense, amounts, black)):
        layer.set_weights(weights[2 * place : 2 * place + 2])
    return network


def amounts_of(weights: Weights, features: Rows) -> tuple[Rows, Rows]:
    """The composition head's outputs and the last hidden layer, without the cost of building a Keras model."""
    kernel, offsets, dense, biases, head, head_biases, *_ = weights
    order = _by_filter(len(dense))
    hidden = np.maximum(np.asarray(_convolved(kernel, offsets, features)) @ dense[order] + biases, 0)
    return np.maximum(hidden @ head + head_biases, 0), hidden


def predicted(weights: Weights, features: Rows, fibres: int) -> tuple[Rows, Rows]:
    """Percentages, and the last hidden layer."""
    amounts, hidden = amounts_of(weights, features)
    return 100 * split_amounts(amounts, fibres)[0], hidden


def trained(
    weights: Weights, features: Rows, fractions: Rows, black: NDArray[np.bool_], schedule: Schedule
) -> tuple[Weights, list[float]]:
    """Go on from `weights`. Returns the new weights, and the loss along the way."""
    tf, rng = tensorflow(), np.random.default_rng(schedule.seed)
    variables, optimizer, run = _trainer(tuple(one.shape for one in weights), schedule.published)
    for variable in optimizer.variables:
        variable.assign(tf.zeros(variable.shape, variable.dtype))
    # The dense layer trains on centred inputs: otherwise Adam moves all its weights one way, and its units die.
    kernel, offsets, dense, biases, *heads = weights
    centre = np.mean(_convolved(kernel, offsets, features[:: len(features) // 1000 + 1]), axis=0)
    order = _by_filter(len(dense))
    start = [kernel, offsets, dense[order], biases + centre @ dense[order], *heads]
    for variable, values in zip(variables, start, strict=True):
        variable.assign(values)
    rounds = max(round(schedule.steps / STEPS_AT_ONCE), 1)
    progress = (np.arange(rounds * STEPS_AT_ONCE, dtype=np.float32) + 1) / (rounds * STEPS_AT_ONCE)
    pace = np.ones_like(progress) if schedule.published else np.minimum(progress / 0.04, (1 - progress) / 0.96)
    rates = (schedule.rate * pace).astype(np.float32).reshape(rounds, -1)
    targets = np.hstack([np.nan_to_num(fractions), np.isfinite(fractions[:, :1]), black[:, None]], dtype=np.float32)
    losses = []
    for some in rates:
        rows = rng.integers(len(features), size=(STEPS_AT_ONCE, schedule.batch))
        losses.append(float(run(features[rows], targets[rows], some, centre)))
    kernel, offsets, dense, biases, *heads = (variable.numpy() for variable in variables)
    return [kernel, offsets, dense[np.argsort(order)], biases - centre @ dense, *heads], losses


def untrained(width: int, outputs: int, seed: int) -> Weights:
    """The filters start as a band's rise, fall and change, and every output starts alive."""
    rng, pooled = np.random.default_rng(seed), (width - KERNEL + 1) // 2
    kernel, offsets = np.array([[0.3, -0.3, -0.7], [0.4, -0.4, 0], [0.3, -0.3, 0.7]]), np.array([0.5, 0.5, 0.2])
    dense = rng.normal(0, 0.04, (FILTERS * pooled, UNITS))
    heads = [rng.normal(0, 0.04, (UNITS, outputs)), np.full(outputs, 1 / outputs), rng.normal(0, 0.2, (UNITS, 1)), [-2]]
    weights = [kernel[:, None], offsets, dense, 0.2 - np.tile(offsets, pooled) @ dense, *heads]
    return [np.asarray(one, np.float32) for one in weights]


def widened(weights: Weights, fibres: int) -> Weights:
    """With outputs for further fibres, before the last one, which is for all else."""
    head, biases = weights[4:6]
    places = [len(biases) - 1] * (fibres + 1 - len(biases))
    return [*weights[:4], np.insert(head, places, 0, axis=1), np.insert(biases, places, 0), *weights[6:]]


@cache
def _trainer(shapes: tuple[tuple[int, ...], ...], published: bool) -> tuple[list[Any], Any, Callable[..., Any]]:
    """Compiling takes as long as training does, so all folds and ranges share one compiled loop."""
    tf, keras = tensorflow(), keras_seeded(0)
    variables = [keras.Variable(np.zeros(shape, np.float32)) for shape in shapes]
    optimizer = keras.optimizers.Adam(0.0, beta_2=0.99)
    optimizer.build(variables)

    def loss(features: Any, targets: Any, centre: Any) -> Any:
        kernel, offsets, dense, biases, *heads = map(tf.convert_to_tensor, variables)
        hidden = tf.nn.relu((_convolved(kernel, offsets, features) - centre) @ dense + biases)
        amounts, logits = hidden @ heads[0] + heads[1], hidden @ heads[2] + heads[3]
        fractions, readable, black = targets[:, :-2], targets[:, -2], targets[:, -1]
        entropy = tf.nn.sigmoid_cross_entropy_with_logits(black, logits[:, 0])
        if published:
            return 0.2 * tf.reduce_mean(tf.reduce_mean(tf.square(amounts - fractions), axis=1) * readable + entropy)
        total = tf.reduce_sum(tf.nn.relu(amounts), axis=1, keepdims=True)
        # A fibre that is there pulls on its amount even from below zero, where the ReLU passes no gradient.
        shares = tf.where(fractions > 0, amounts, tf.nn.relu(amounts)) / tf.maximum(total, 0.5)
        error = tf.reduce_sum(tf.sqrt(tf.square(shares - fractions) + 1e-4), axis=1) / 2
        error += 0.2 * tf.square(total[:, 0] - 1)
        return tf.reduce_mean(error * readable + 0.2 * entropy) + DECAY * tf.reduce_sum(tf.square(dense))

    def run(features: Any, targets: Any, rates: Any, centre: Any) -> Any:
        def step(number: Any, total: Any) -> tuple[Any, Any]:
            with tf.GradientTape() as tape:
                value = loss(features[number], targets[number], centre)
            optimizer.learning_rate.assign(rates[number])
            optimizer.apply(tape.gradient(value, variables), variables)
            return number + 1, total + value / STEPS_AT_ONCE

        return tf.while_loop(lambda number, _: number < STEPS_AT_ONCE, step, (0, 0.0), parallel_iterations=1)[1]

    return variables, optimizer, tf.function(run, jit_compile=True, autograph=False)


def _by_filter(count: int) -> NDArray[np.intp]:
    """Where the outputs of `_convolved` lie among those of Keras."""
    return np.arange(count).reshape(-1, FILTERS).T.ravel()


def _convolved(kernel: Any, offsets: Any, features: Any) -> Any:
    """The convolution and pool as matrix products, which train 5 times faster. Filter by filter, not band by band."""
    tf = tensorflow()
    pooled = (features.shape[1] - KERNEL + 1) // 2
    taps = tf.reshape(
        tf.stack([features[:, tap : tap + 2 * pooled : 2] for tap in range(KERNEL + 1)]), (KERNEL + 1, -1)
    )
    left, right = (tf.matmul(kernel[:, 0], part, transpose_a=True) for part in (taps[:-1], taps[1:]))
    found = tf.reshape(tf.nn.relu(tf.where(left > right, left, right) + offsets[:, None]), (FILTERS, -1, pooled))
    return tf.reshape(tf.transpose(found, (1, 0, 2)), (-1, FILTERS * pooled))
