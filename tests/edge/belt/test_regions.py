import numpy as np
import pytest

from weftline.belt.lines import Lines
from weftline.belt.pieces import PieceFinder
from weftline.belt.regions import find_regions

SHAPE = (200, 200)
ALONG, ACROSS = np.indices(SHAPE)


def same_material(found, spectrum):
    ratio = found / spectrum
    return ratio.std() / ratio.mean() < 0.003


@pytest.mark.parametrize("belt", [0.08, 0.8])
def test_deep_shadows_make_no_region(scene, belt):
    scene.lay(64, 100, SHAPE, shade=np.where(ALONG + ACROSS < 170, 0.3, 0.75 + 0.25 * np.sin(ACROSS / 9)))
    (piece,) = scene.find(scene.lines(belt))
    assert piece.shares.tolist() == [1]


def test_a_second_layer_makes_no_region(scene):
    scene.lay(64, 100, SHAPE, [scene.cotton, scene.cotton**1.7 * 1.4], ALONG > 90)
    (piece,) = scene.find()
    assert piece.shares.tolist() == [1]


@pytest.mark.parametrize("polyester", [0.2, 1.0])
def test_panels_of_equal_brightness_are_regions_with_pure_means(scene, polyester):
    other = scene.cotton ** (1 - polyester) * scene.polyester**polyester
    scene.lay(61, 101, SHAPE, [scene.cotton, other], ALONG + ACROSS > 255, shade=1.0)
    (piece,) = scene.find()
    assert piece.shares == pytest.approx([0.74, 0.26], abs=0.02)
    assert same_material(piece.spectra[0], scene.cotton)
    assert same_material(piece.spectra[1], other)


def test_two_panels_and_a_print_are_three_regions(scene):
    pattern = np.where((ALONG // 25 == 3) & (ACROSS > 40), 2, ACROSS > 130)
    scene.lay(64, 100, SHAPE, [scene.cotton, scene.polyester, scene.black], pattern, shade=1.0)
    (piece,) = scene.find()
    assert piece.shares == pytest.approx(np.bincount(pattern.ravel()) / pattern.size, abs=0.02)
    assert piece.spectra[2].max() < 0.04


@pytest.mark.parametrize("strokes", [ACROSS % 18 < 7, ALONG % 35 < 13], ids=["along", "across"])
def test_thin_black_strokes_count_toward_the_black_area(scene, strokes):
    scene.lay(64, 100, SHAPE, [scene.cotton, scene.black], strokes, shade=1.0)
    (piece,) = scene.find()
    assert piece.shares[1] == pytest.approx(strokes.mean(), abs=0.08)
    assert piece.spectra[1].max() < 0.06
    assert same_material(piece.spectra[0], scene.cotton)


def test_a_print_that_looks_like_the_belt_is_still_part_of_the_piece(scene):
    belt = 0.035 * np.linspace(0.96, 1.04, 56)
    scene.lay(64, 100, SHAPE, [scene.cotton, belt], np.hypot(ALONG - 100, ACROSS - 100) < 70, shade=1.0)
    (piece,) = scene.find(scene.lines(0.035))
    assert piece.shares == pytest.approx([0.615, 0.385], abs=0.03)


def test_a_small_patch_is_found(scene):
    scene.lay(64, 100, SHAPE, [scene.cotton, scene.polyester], np.hypot(ALONG - 70, ACROSS - 90) < 26, shade=1.0)
    (piece,) = scene.find()
    assert piece.shares == pytest.approx([0.947, 0.053], abs=0.01)


@pytest.mark.parametrize("offset", range(4))
def test_the_outline_counts_by_majority_and_stays_out_of_the_mean(scene, offset):
    scene.lay(64 + 2 * offset, 100 + offset, (43, 42), shade=1.0)
    (piece,) = scene.find(scene.lines(0.9))
    assert np.abs(piece.spectra[0] - scene.cotton).max() < 0.003
    assert np.abs(np.subtract(piece.lines, (64 + 2 * offset, 106 + 2 * offset))).max() <= 4
    assert np.abs(np.subtract(piece.columns, (100 + offset, 141 + offset))).max() <= 2


def test_the_number_of_clusters_can_be_set(scene):
    scene.lay(64, 100, SHAPE, [scene.cotton, scene.polyester, scene.black], ACROSS // 67, shade=1.0)
    (piece,) = PieceFinder(scene.camera.wavelengths_nm, scene.camera.references).feed(Lines(0, scene.lines()))
    assert [len(find_regions(piece, count).shares) for count in (None, 1, 2, 3)] == [3, 1, 2, 3]
