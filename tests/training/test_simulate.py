import json

import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from weftline.belt.regions import find_regions
from weftline.capture import open_capture
from weftline.files import Hints, read_spectra
from weftline_training.commands.simulate.table import SETTINGS as OFFERED
from weftline_training.sampling.patches import pieces_of
from weftline_training.simulation.band_tables import band_table
from weftline_training.simulation.tables import SETTINGS, simulate


def slope(absorbance, axis, width):
    """The first derivative, smoothed over `width` of the axis: bands without their baseline."""
    return savgol_filter(absorbance, 2 * round(width / (axis[1] - axis[0]) / 2) + 1, 2, deriv=1)


def measured(shared, table, label, axis):
    (spectra,) = read_spectra([shared / f"data/{table}.csv"])
    values = spectra.values[spectra.columns["label"] == label]
    values = -np.log10(values) if spectra.quantity in ("reflectance", "transmittance") else values
    mean = values.mean(axis=0)
    # That table's laser line is assumed, and all its bands lie 6 1/cm above the published ones.
    axis = axis + 6 if table.endswith("polymers-raman") else axis
    return np.interp(axis, spectra.axis[np.isfinite(mean)], mean[np.isfinite(mean)])


NANO, ASD, ATR = np.arange(1000.0, 1636, 2), np.arange(1000.0, 2400, 2), np.arange(700.0, 1800, 2)
FIBRES = ("cotton", "polyester", "polyamide", "wool")


@pytest.mark.parametrize(
    ("technique", "table", "axis", "labels"),
    [
        ("nir", "check/ubinirs-nano", NANO, {name: name for name in FIBRES}),  # no height was fitted to these two
        ("nir", "train/deeptextile-fx17", np.arange(1000.0, 1716, 2), {name: name for name in FIBRES[:3]}),
        ("nir", "train/usgs-fabrics", ASD, {name: name for name in FIBRES[:3]}),
        ("nir", "train/usgs-materials", ASD, {"protein": "protein", "polyethylene": "plastic hdpe", "wood": "plywood"}),
        (
            "mir",
            "other-sensors/fibres-mir",
            ATR,
            {name: name for name in (*FIBRES, "silk")} | {"viscose": "regenerated cellulose"},
        ),
        (
            "raman",
            "other-sensors/minerals-raman",
            np.arange(200.0, 1170, 2),
            {"calcite": "calcite", "gypsum": "gypsum"},
        ),
        ("raman", "other-sensors/polymers-raman", np.arange(900.0, 1600, 2), {"polyethylene": "HDPE"}),
    ],
)
def test_band_tables_match_measured_spectra(shared, technique, table, axis, labels):
    """Each measured substance is like its table, and more so than like any other of the set."""
    drawn = {name: slope(band_table(technique).mixture({name: 1}, axis), axis, 30) for name in labels}
    for name, label in labels.items():
        real = slope(measured(shared, table, label, axis), axis, 30)
        likeness = {other: np.corrcoef(real, curve)[0, 1] for other, curve in drawn.items()}

        assert max(likeness, key=likeness.get) == name
        assert likeness[name] > 0.85, (name, likeness)


def test_libs_lines_are_found_in_rock(shared):
    (rocks,) = read_spectra([shared / "files/libs/jsc-rock-standards.csv"], Hints(quantity="intensity"))
    mean = rocks.values.mean(axis=0)
    # Not sodium: past 500 nm the three spectra disagree with each other by 1.5 nm.
    for element in ("Ca", "Si", "Al", "Mg", "Fe", "Ti"):
        seen = [line for line in band_table("libs").bands[element] if np.abs(rocks.axis - line[0]).min() < 0.1]
        centre = max(seen, key=lambda line: line[2])[0]
        distance = np.abs(rocks.axis - centre)
        assert mean[distance < 0.3].max() > 2 * np.median(mean[distance < 6]), element


@pytest.mark.parametrize("name", OFFERED)
def test_settings_repeat_and_pair_by_specimen(name):
    assert set(OFFERED) == set(SETTINGS)
    tables, again, other = (simulate(name, seed, 2, 5) for seed in (1, 1, 2))
    first = next(iter(tables.values()))
    for sensor, table in tables.items():
        assert table.simulated and np.isfinite(table.values).all()
        np.testing.assert_equal(table.values, again[sensor].values)
        np.testing.assert_equal((table.specimen, table.columns), (first.specimen, first.columns))
        assert not set(table.specimen) & set(other[sensor].specimen)
        assert not np.array_equal(table.values, other[sensor].values)
        if table.fibres:
            np.testing.assert_allclose(sum(table.fibres.values()), 100, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "sensor", "spectra"),
    [
        ("stains", "swir", 3),
        ("fusion", "nir", 1),
        ("cotton-blends", "mir", 1),
        ("cashmere", "nir", 1),
        ("demolition", "uv-vis", 3),
    ],
)
def test_classes_can_be_learned_but_not_perfectly(name, sensor, spectra):
    table = simulate(name, spectra=spectra)[sensor]
    features = savgol_filter(table.values, 11, 3, deriv=1)
    features = (features - features.mean(axis=1, keepdims=True)) / features.std(axis=1, keepdims=True)
    model, labels = make_pipeline(PCA(20, random_state=0), LinearDiscriminantAnalysis()), table.columns["label"]
    found = cross_val_predict(model, features, labels, groups=table.specimen, cv=StratifiedGroupKFold(4))
    assert 0.7 < np.mean(found == labels) < 1


def test_one_table_a_sensor(tmp_path, weftline):
    out = tmp_path / "new/fines.csv"
    result = weftline("simulate", "table", "demolition", "--out", out, "--specimens", 1, "--spectra", 2, "--json")
    paths = [json.loads(line)["path"] for line in result.stdout.splitlines()]
    assert paths == [str(out.with_name(f"fines-{sensor}.csv")) for sensor in ("libs", "raman", "nir", "uv-vis")]
    for table, made in zip(read_spectra(paths), simulate("demolition", 0, 1, 2).values(), strict=True):
        assert (table.simulated, table.unit, table.quantity) == (True, made.unit, made.quantity)
        np.testing.assert_allclose(table.values, made.values, rtol=1e-5)


def test_measured_data_is_not_overwritten(tmp_path, weftline):
    (tmp_path / "mine.csv").write_text("precious")
    result = weftline("simulate", "table", "stains", "--out", tmp_path / "mine.csv")
    assert (result.returncode, (tmp_path / "mine.csv").read_text()) == (2, "precious")


@pytest.mark.parametrize(("camera", "last_nm"), [("fx17", 1720.2), ("swir", 2400)])
def test_a_belt_agrees_with_its_truth(tmp_path, weftline, camera, last_nm):
    result = weftline("simulate", "belt", "--out", tmp_path / "belt", "--camera", camera, "--pieces", 4, "--lanes", 4)
    assert result.returncode == 0, result.stderr
    truths = sorted(json.loads((tmp_path / "belt/truth.json").read_text()), key=lambda truth: truth["columns"])
    capture = open_capture(tmp_path / "belt")
    assert capture.wavelengths_nm[-1] == last_nm
    found = sorted((find_regions(piece) for piece, _ in pieces_of(capture)), key=lambda regions: regions.columns)
    for regions, truth in zip(found, truths, strict=True):
        assert [*regions.lines, *regions.columns] == pytest.approx(truth["lines"] + truth["columns"], abs=8)
    if camera == "swir":
        assert [truth["stained_fraction"] > 0.15 for truth in truths] == [False, True, True, True]
