import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from weftline.model import Model
from weftline.model.network import Network, read_array


@pytest.fixture(scope="module")
def starter():
    bundle = Model.load().bundle
    name = bundle.composition.ranges[0].name
    return Network.load(name, bundle.files), read_array(bundle.files[f"{name}/features.npy"])


@pytest.mark.parametrize("rows", [0, 1, 5, 8, 9, 64, 65, 200])
def test_a_row_gets_the_same_answer_in_a_batch_of_any_size(starter, rows):
    network, examples = starter
    chosen = np.arange(rows) % len(examples)
    alone = np.vstack([network(row[None])["composition"] for row in examples])
    assert np.array_equal(network(examples[chosen])["composition"], alone[chosen])


def test_features_beyond_the_int8_range_saturate(starter):
    network, examples = starter
    far, farther = (network(np.sign(examples) * size)["composition"] for size in (100, 12_345))
    assert np.array_equal(far, farther)


def test_threads_may_share_a_network(starter):
    network, examples = starter
    rows = np.tile(examples, (100, 1))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda row: network(row[None])["composition"], rows))
    assert np.array_equal(np.vstack(answers), network(rows)["composition"])


def test_the_runtime_prints_nothing_even_on_python_3_10():
    """LiteRT reads the version at import, and warns that it will drop 3.10."""
    as_3_10 = "import sys, numpy, weftline.settings; sys.version_info = (3, 10, 0); "

    def stderr(code):
        return subprocess.run([sys.executable, "-c", as_3_10 + code], capture_output=True, text=True, check=True).stderr

    assert "FutureWarning" in stderr("import ai_edge_litert")
    assert stderr("from weftline import Model; Model.load()") == ""
