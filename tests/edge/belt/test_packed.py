import numpy as np
import pytest

from weftline.belt.packed import PackedSummer, pack, unpack

PACKINGS = ["Mono12Packed", "Mono12p"]


@pytest.mark.parametrize(("packing", "wire"), [("Mono12Packed", "AB FC DE 12 63 45"), ("Mono12p", "BC FA DE 23 61 45")])
def test_bits_lie_where_the_standards_put_them(packing, wire):
    counts = np.array([[0xABC, 0xDEF, 0x123, 0x456]], np.uint16)
    packed = np.frombuffer(bytes.fromhex(wire), np.uint8)[None]
    np.testing.assert_array_equal(pack(counts, packing), packed)
    np.testing.assert_array_equal(unpack(packed, packing), counts)


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("shape", [(1, 2), (7, 34), (224, 640)])
def test_sums_are_exact_however_the_lines_are_batched(packing, shape):
    rng = np.random.default_rng(0)
    summer = PackedSummer(packing, *shape)
    for count, cuts in [(8, []), (8, [1, 2, 3, 4, 5, 6, 7]), (8, [3, 4]), (5, [2]), (1, [])]:
        for counts in (rng.integers(0, 4096, (count, *shape), np.uint16), np.full((count, *shape), 4095, np.uint16)):
            packed = pack(counts, packing)
            for batch in np.split(packed, cuts):
                summer.add(batch)
            total = summer.take()
            assert total.dtype == np.uint16
            np.testing.assert_array_equal(total, counts.sum(axis=0))
            np.testing.assert_array_equal(unpack(packed, packing), counts)
            total.fill(9999)  # the caller may


@pytest.mark.parametrize("packing", PACKINGS)
def test_no_lines_unpack_to_no_lines(packing):
    assert unpack(np.empty((0, 5, 6), np.uint8), packing).shape == (0, 5, 4)
