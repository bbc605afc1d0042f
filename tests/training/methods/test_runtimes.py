"""tflite-runtime 2.14 under NumPy 1.26, as on 32-bit Arm, against ai-edge-litert."""

import json
import subprocess
import sys

import numpy as np
import pytest

import weftline
from weftline.files import write_table
from weftline.model.network import FLOAT_TOLERANCE, QUANTIZATION_STEPS, Interpreter, Network

RUN = """
import sys, numpy as np, tflite_runtime, weftline
from weftline.model import network
assert (tflite_runtime.__version__, np.__version__[:4]) == ("2.14.0", "1.26")
assert network.Interpreter.__module__.startswith("tflite_runtime")
model = weftline.Model.load("model.zip")
np.savez("outputs", **network.Network(model.bundle.files[sys.argv[1]])(np.load("features.npy")))
for record in weftline.identify(*sys.argv[2:], model=model):
    print(record.to_json().decode())
"""


@pytest.fixture(scope="module")
def legacy(absent, pytestconfig):
    if sys.version_info >= (3, 12):
        pytest.skip("tflite-runtime 2.14 has wheels for Python up to 3.11")
    python = pytestconfig.rootpath / ".venv/legacy/bin/python"
    if not python.exists():
        absent("no environment with tflite-runtime; run: make .venv/legacy.ready")

    def run(*arguments, cwd):
        environment = {"PYTHONPATH": str(pytestconfig.rootpath / "edge"), "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run([python, "-c", RUN, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_both_runtimes_give_the_same_answers(case, legacy, tmp_path):
    model, tables = case.trained.model, [table.take(np.arange(0, len(table), 3)) for table in case.tables(seed=1)]
    (name,) = (name for name in model.bundle.files if name.endswith(".tflite"))
    features, paths = case.trained.fitted.predict(tables).features, [tmp_path / f"{t.sensor}.csv" for t in tables]
    model.bundle.save(tmp_path / "model.zip")
    np.save(tmp_path / "features.npy", features)
    for path, table in zip(paths, tables, strict=True):
        write_table(path, table)

    records, theirs = legacy(name, *paths, cwd=tmp_path), np.load(tmp_path / "outputs.npz")
    outputs = Interpreter(model_content=model.bundle.files[name]).get_signature_runner().get_output_details()
    for output, ours in Network(model.bundle.files[name])(features).items():
        step = outputs[output]["quantization"][0]
        assert np.abs(theirs[output] - ours).max() <= ((QUANTIZATION_STEPS + 0.01) * step or FLOAT_TOLERANCE)
    bins = [(one["bin"], ours.bin) for one, ours in zip(records, weftline.identify(*paths, model=model), strict=True)]
    differing = [pair for pair in bins if pair[0] != pair[1]]  # a step can tip a specimen that was on the edge
    assert len(differing) <= 0.02 * len(bins)
    assert all("review" in pair for pair in differing)
