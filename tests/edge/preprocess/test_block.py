import numpy as np
import pytest

from weftline.errors import InputError
from weftline.preprocess import Block, Snv, Source

GRID = np.linspace(1100, 1600, 101)
BLOCK = Block(axis=tuple(GRID))
NM = np.linspace(935, 1720, 224)


def cloth(nm):
    return np.tile(0.7 - 0.3 * np.exp(-np.square((nm - 1450) / 90)), (3, 1)).astype(np.float32)


@pytest.mark.parametrize(
    ("source", "values"),
    [
        (Source(NM), cloth(NM)),
        (Source(NM[::-1]), cloth(NM[::-1])),
        (Source(NM / 1000, "um"), cloth(NM)),
        (Source(np.arange(5000.0, 10_000), "cm-1", "absorbance"), -np.log10(cloth(1e7 / np.arange(5000, 10_000)))),
    ],
    ids=["finer", "falling", "um", "absorbance over wavenumbers"],
)
def test_any_sensor_that_covers_the_block_gives_the_same_features(source, values):
    features, lacking = BLOCK.fit_to(source)(values)
    assert lacking is None
    assert features == pytest.approx(cloth(GRID), abs=1e-3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Source(NM[NM < 1500]), "needs 1100-1600 nm, but these spectra cover"),
        (Source(NM[(NM < 1300) | (NM > 1400)]), "no band near 13"),
        (Source(NM, quantity="intensity"), "takes reflectance"),
        (Source(NM, "raman-cm-1"), "axis in nm"),
    ],
)
def test_a_sensor_that_cannot_feed_the_block_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        BLOCK.fit_to(source)


@pytest.mark.parametrize("missing", [np.nan, np.inf, -np.inf, 1e30])
def test_short_gaps_are_bridged_and_bands_outside_the_block_may_be_missing(missing):
    values = cloth(NM)
    values[0, [100, 101, 150]] = values[1, NM > 1650] = missing
    features, lacking = BLOCK.fit_to(Source(NM))(values)
    assert not lacking.any()
    assert features == pytest.approx(cloth(GRID), abs=2e-3)


@pytest.mark.parametrize("gap", [(1400, 1480), (1550, 2000), (0, 2000)])
def test_a_long_gap_marks_that_spectrum_alone(gap):
    values = cloth(NM)
    values[1, (gap[0] < NM) & (gap[1] > NM)] = np.nan
    features, lacking = Block(axis=tuple(GRID), steps=(Snv(),)).fit_to(Source(NM))(values)
    assert lacking.tolist() == [False, True, False]
    assert np.isfinite(features).all()
    assert features[0].std() == pytest.approx(1, abs=1e-3)


def test_a_range_that_training_spectra_lacked_may_be_missing():
    values = cloth(NM)
    values[:, (NM > 1200) & (NM < 1260)] = np.nan
    assert not Block(axis=tuple(GRID), optional=((1200, 1260),)).fit_to(Source(NM))(values)[1].any()
