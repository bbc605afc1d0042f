"""Training for small Keras networks. A whole epoch runs in one graph: `Model.fit` spends longer between steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weftline.preprocess import Rows
from weftline_convert import tensorflow
from weftline_training.progress import counted

Examples = tuple[Rows, Sequence[NDArray[Any]]]  # features, and targets with the same rows
Loss = Callable[..., Any]  # (outputs by name, *targets) to a scalar tensor


def keras_seeded(seed: int) -> Any:
    """Keras, with the layers made next drawing their weights from this seed."""
    tensorflow()
    import keras

    keras.backend.clear_session(free_memory=False)  # layers are numbered anew, and their names reach the exported file
    keras.utils.set_random_seed(seed)
    return keras


def outputs_of(network: Any, features: Rows) -> dict[str, Rows]:
    """A Keras network's outputs by name, in float."""
    parts = [network(rows, training=False) for rows in np.array_split(features, len(features) // 1024 + 1)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def train_network(
    network: Any,
    loss: Loss,
    training: Examples,
    validation: Examples | None = None,
    *,
    epochs: int,
    batch: int,
    rate: Any,
    seed: int,
    patience: int | None = None,
) -> Mapping[str, list[float]]:
    """Train with Adam, keep the weights that validate best, and return the losses by epoch.

    `rate` is a number or a Keras schedule.
    """
    tf, keras, random = tensorflow(), keras_seeded(seed), np.random.default_rng(seed)
    optimizer = keras.optimizers.Adam(rate)
    optimizer.build(network.trainable_variables)
    rows = len(training[0])
    batch = min(batch, rows)
    arrays = [tf.constant(array) for array in (training[0], *training[1])]

    def epoch(batches: Any, *arrays: Any) -> Any:
        def step(number: Any, total: Any) -> tuple[Any, Any]:
            features, *targets = (tf.gather(array, batches[number]) for array in arrays)
            with tf.GradientTape() as tape:
                value = loss(network(features, training=True), *targets)
            optimizer.apply(tape.gradient(value, network.trainable_variables), network.trainable_variables)
            return number + 1, total + value

        steps = batches.shape[0]
        return tf.while_loop(lambda number, _: number < steps, step, (0, 0.0), parallel_iterations=1)[1] / steps

    run_epoch = tf.function(epoch, jit_compile=True, autograph=False)
    validate = tf.function(
        lambda features, *targets: loss(network(features), *targets), jit_compile=True, autograph=False
    )
    curves: dict[str, list[float]] = {"training": []}
    best = None
    for number in counted(range(epochs), "Training"):
        order = np.resize(random.permutation(rows), (-(-rows // batch), batch)).astype(np.int32)
        curves["training"].append(float(run_epoch(order, *arrays)))
        if validation is not None:
            curves.setdefault("validation", []).append(float(validate(validation[0], *validation[1])))
            stale = number - int(np.argmin(curves["validation"]))
            if not stale:
                best = network.get_weights()
            elif patience is not None and stale >= patience:
                break
    if best is not None:
        network.set_weights(best)
    return curves
