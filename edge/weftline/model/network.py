"""Run one `.tflite` file, with its outputs bound by name."""

import io
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weftline.errors import InputError
from weftline.preprocess import Rows

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # LiteRT's notice about Python 3.10, which JetPack 6 has
    if find_spec("tflite_runtime") and not find_spec("ai_edge_litert"):
        from tflite_runtime.interpreter import Interpreter
    else:
        from ai_edge_litert.interpreter import Interpreter

# Resizing an interpreter costs as much as many calls, so each of these sizes gets its own, when first needed.
BATCHES = (1, 2, 3, 4, 8, 64)
QUANTIZATION_STEPS, FLOAT_TOLERANCE = 3, 1e-4  # what runtimes and processors may differ by

_announced = threading.Event()  # the runtime announces its first XNNPACK delegate on stderr


def read_array(data: bytes) -> NDArray[Any]:
    """An array from a bundle's `.npy` file. Nothing is unpickled."""
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def array_bytes(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


class Network:
    """Call it with (rows, features) to get each output as (rows, n) floats. Threads may share it."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._lock = threading.Lock()
        with nullcontext() if _announced.is_set() else stderr_dropped():
            interpreter = Interpreter(model_content=content, num_threads=1)
            signature = interpreter.get_signature_runner()
            (given,), found = signature.get_input_details().values(), signature.get_output_details()
            del signature  # an interpreter does not run while something refers to its insides
            interpreter.allocate_tensors()
        _announced.set()
        self._interpreters = {1: interpreter}
        self._input, self.width = given["index"], int(given["shape"][1])
        self._scale, self._zero = map(np.float32, given["quantization"])
        self._outputs = [(name, found[name]["index"], _levels(*found[name]["quantization"])) for name in sorted(found)]
        self.outputs = {name: int(found[name]["shape"][1]) for name in sorted(found)}

    @classmethod
    def load(cls, name: str, files: Mapping[str, bytes]) -> "Network":
        """The network that a bundle holds under a name, once it has given its known answers."""
        network = cls(files[f"{name}.tflite"])
        answers = network(read_array(files[f"{name}/features.npy"]))
        for output, _, levels in network._outputs:
            known = read_array(files[f"{name}/{output}.npy"])
            slack = FLOAT_TOLERANCE if levels is None else (QUANTIZATION_STEPS + 0.01) * (levels[1] - levels[0])
            if not np.allclose(answers[output], known, rtol=FLOAT_TOLERANCE, atol=slack):
                off = np.abs(answers[output] - known).max()
                raise InputError(
                    f"{name}.tflite does not give its known answers on this machine ('{output}' is off by {off:.3g})."
                    "\nReinstall the TFLite runtime, or export the model again."
                )
        return network

    def files(self, name: str, examples: Rows) -> dict[str, bytes]:
        """What `load` needs in a bundle: the model, and its answers to a few rows."""
        arrays = {"features": examples, **self(examples)}
        return {f"{name}.tflite": self._content} | {f"{name}/{key}.npy": array_bytes(arrays[key]) for key in arrays}

    def __call__(self, features: Rows) -> dict[str, Rows]:
        rows, most = len(features), BATCHES[-1]
        if rows in BATCHES:
            return self._run(features)
        if rows < most:
            padded = np.zeros((next(size for size in BATCHES if size > rows), self.width), np.float32)
            padded[:rows] = features
            return {name: values[:rows] for name, values in self._run(padded).items()}
        parts = [self(features[start : start + most]) for start in range(0, rows, most)]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.outputs}

    def _run(self, features: Rows) -> dict[str, Rows]:
        given: NDArray[Any] = features
        if self._scale:
            given = features / self._scale
            given += self._zero
            np.minimum(np.maximum(given, -128, out=given), 127, out=given)  # saturate, never wrap
            given = np.rint(given, out=given).astype(np.int8)
        with self._lock:
            interpreter = self._interpreters.get(len(given)) or self._resized(len(given))
            interpreter.set_tensor(self._input, given)
            interpreter.invoke()
            return {
                name: interpreter.get_tensor(index) if levels is None else levels.take(interpreter.get_tensor(index))
                for name, index, levels in self._outputs
            }

    def _resized(self, rows: int) -> Any:
        interpreter = self._interpreters[rows] = Interpreter(model_content=self._content, num_threads=1)
        interpreter.resize_tensor_input(self._input, [rows, self.width])
        interpreter.allocate_tensors()
        return interpreter


def _levels(scale: float, zero: int) -> Rows | None:
    """What each int8 stands for, with the negative ones at the end as an index has them. None for floats."""
    codes = np.arange(256, dtype=np.uint8).view(np.int8)
    return (codes.astype(np.float32) - np.float32(zero)) * np.float32(scale) if scale else None


@contextmanager
def stderr_dropped() -> Iterator[None]:
    """For native code whose notes no setting stops."""
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)
