import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from weftline.errors import InputError
from weftline.model.network import Network
from weftline_convert import accuracy_measure, composition_measure, convert, export, tensorflow

WEIGHTS = np.array([[1, -1], [0, 0], [0, 0], [0, 0]], np.float32)


def forward(features):
    tf = tensorflow()
    return {"scores": tf.matmul(features, WEIGHTS)}


def exported(held_out, calibration, fitted=None):
    """The class is the sign of the first feature."""
    measure = accuracy_measure("wrong classes", held_out[:, 0] < 0, lambda outputs: outputs["scores"].argmax(axis=1))
    return export(forward, held_out, {"scores": held_out @ WEIGHTS}, [measure], calibration)


@pytest.fixture
def rows():
    rows = np.random.default_rng(0).uniform(-1, 1, (1000, 4)).astype(np.float32)
    rows[:, 0] = 0.1 * np.sign(rows[:, 0])
    return rows


def test_a_network_is_int8_throughout_and_loads_with_its_known_answers(rows):
    done = exported(rows, rows)
    files = done.files("sign")
    types = {tensor["dtype"] for tensor in Interpreter(model_content=files["sign.tflite"]).get_tensor_details()}
    assert types <= {np.int8, np.int32}
    assert done.errors == {"wrong classes": (0, 0)}
    assert Network.load("sign", files)(rows)["scores"] == pytest.approx(rows @ WEIGHTS, abs=0.01)


@pytest.mark.parametrize("names", ["abc", "cab", "bca"])
def test_outputs_are_bound_by_name(rows, names):
    def several(features):
        return {name: features * factor for name, factor in zip(names, (2.0, 3.0, -4.0), strict=True)}

    outputs = Network(convert(several, 4, rows))(rows)
    assert outputs.keys() == set(names)
    for name, expected in several(rows).items():
        assert outputs[name] == pytest.approx(expected, abs=0.05)


def test_one_outlier_does_not_set_the_ranges(rows):
    calibration = rows.copy()
    calibration[7] = 10_000
    assert exported(rows, calibration).network(rows)["scores"] == pytest.approx(rows @ WEIGHTS, abs=0.01)


def test_without_a_calibration_the_file_is_float(rows):
    done = exported(rows, None)
    assert done.ranges == "float"
    assert done.network(rows)["scores"] == pytest.approx(rows @ WEIGHTS, abs=1e-6)


def test_narrower_ranges_are_tried_when_the_first_lose_too_much(rows):
    wide = rows.copy()
    wide[:150, 1] *= 300  # too many to pass as gross outliers, and they leave the first feature one level
    done = exported(rows, wide)
    assert done.ranges == "the 80% least extreme spectra"
    assert done.errors == {"wrong classes": (0, 0)}


def test_a_loss_of_accuracy_that_no_range_avoids_is_refused(rows):
    rows[:, 1] *= 1000
    with pytest.raises(InputError, match=r"Export refused: .* adds \d\d\.\d+ points of wrong classes .* limit is 1\."):
        exported(rows, rows)


@pytest.mark.parametrize(("points", "refused"), [(0.29, False), (0.31, True), (np.nan, True)])
def test_composition_may_lose_three_tenths_of_a_point(points, refused):
    truth = np.tile(np.float32([60, 40]), (40, 1))
    shift = np.float32([points, -points])

    def run():
        return export(lambda x: {"composition": x + shift}, truth, {"composition": truth}, [composition_measure(truth)])

    if refused:
        with pytest.raises(InputError, match="composition error"):
            run()
    else:
        assert run().errors["composition error"] == pytest.approx((0, points), abs=1e-4)
