"""A TensorFlow function to a `.tflite` file, in operators that tflite-runtime 2.14 also has."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from weftline.errors import needs_extra
from weftline.model.network import stderr_dropped
from weftline.preprocess import Rows

Forward = Callable[[Any], Mapping[str, Any]]  # a (rows, features) tensor to (rows, n) tensors by name


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """TensorFlow's errors are exceptions, and all that it prints is notes."""
    sys.stderr.flush()
    with stderr_dropped(), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def tensorflow() -> Any:
    """TensorFlow, quiet and repeatable. It takes seconds to load, so ask for it only when it is needed."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        os.environ["KERAS_BACKEND"] = "tensorflow"
        with needs_extra("train"), _quiet():
            import tensorflow as tf

            # The networks are tiny: threads cost more than they give, and change the order of sums.
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)
            tf.get_logger().setLevel("ERROR")
    return sys.modules["tensorflow"]


def convert(forward: Forward, width: int, calibration: Rows | None = None) -> bytes:
    """In float, or fully int8 with the ranges that the calibration rows reach."""
    tf = tensorflow()
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    spec = tf.TensorSpec([None, width], tf.float32, "features")
    with _quiet():
        traced = tf.function(lambda features: dict(forward(features)), autograph=False).get_concrete_function(spec)
        frozen, names = convert_variables_to_constants_v2(traced), sorted(traced.structured_outputs)
        module = tf.Module()
        module.serve = tf.function(lambda features: dict(zip(names, frozen(features), strict=True)), autograph=False)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([module.serve.get_concrete_function(spec)], module)
        if calibration is not None:
            batches = np.array_split(calibration.astype(np.float32), len(calibration) // 256 + 1)
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([batch] for batch in batches)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
            # A scale for each unit of a dense layer needs a newer runtime than 2.14.
            converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        return bytes(converter.convert())
