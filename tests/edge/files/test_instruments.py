"""Real files, against the counts and values that they state themselves."""

import csv
import re
from itertools import groupby

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from spectral.io import envi

from weftline.errors import InputError
from weftline.files import Hints, read_spectra
from weftline.files.jcamp import decode, read_jcamp

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def files(shared):
    return shared / "files"


def read(path, **hints):
    return read_spectra([path], Hints(**hints))[0]


def test_nirscan(files):
    paths = sorted((files / "nirscan").iterdir())
    assert len(paths) == 6
    for path, spectra in zip(paths, read_spectra(paths), strict=True):
        assert (spectra.values.shape, spectra.unit, spectra.sensor) == ((1, 228), "nm", "nirscan-nano")
        assert spectra.specimen.tolist() == [path.stem]
        last = [float(cell) for cell in path.read_text().split()[-1].split(",")]
        assert (spectra.axis[-1], spectra.values[0, -1]) == pytest.approx(last[:2])
    whole, absorbance, reflectance = read_spectra(paths[3:])
    assert (whole.quantity, absorbance.quantity, reflectance.quantity) == ("absorbance", "absorbance", "reflectance")
    np.testing.assert_allclose(10**-whole.values, reflectance.values, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("BB_PF21_4.txt", 3648, (893.69, 0.26476)),
        ("OO_comma.txt", 2048, (884.34, 0.25222)),
        ("OOusb4000.txt", 3648, (888.37, -0.12792)),
        ("OceanView.txt", 2389, (2116.5, 0.046991)),  # two spectrometers, spliced; the header counts one
    ],
)
def test_ocean(files, name, count, last):
    with pytest.raises(InputError, match="--quantity"):
        read(files / "ocean" / name)
    spectra = read(files / "ocean" / name, axis="nm", quantity="reflectance")
    assert spectra.values.shape == (1, count)
    assert (spectra.axis[-1], spectra.values[0, -1]) == pytest.approx(last)


def test_perkinelmer(files):
    spectra = read(files / "perkinelmer/Acetate - 1.csv")
    assert (spectra.unit, spectra.quantity, spectra.specimen[0]) == ("cm-1", "transmittance", "Acetate - 1")
    assert (spectra.axis[0], spectra.axis[-1], spectra.values[0, -1]) == pytest.approx((550, 4000, 1.0104))


def test_libs(files):
    spectra = read(files / "libs/jsc-rock-standards.csv", quantity="intensity")
    assert (spectra.values.shape, spectra.unit, spectra.axis[0], spectra.fibres) == ((3, 6133), "nm", 224.336, {})
    assert (spectra.specimen[0], spectra.columns["SiO2"][0]) == ("CP-5, Basalt / AREF019", "54.06")
    with (files / "libs/jsc-rock-standards.csv").open() as file:
        np.testing.assert_equal(spectra.values, np.float32([row[-6133:] for row in csv.reader(file)][2:]))


@pytest.mark.parametrize(
    ("name", "unit", "quantity"),
    [
        ("BRUKER1.JCM", "cm-1", "transmittance"),
        ("BRUKER2.JCM", "cm-1", "absorbance"),
        ("OceanOptics_comma.jdx", "nm", "intensity"),
        ("OceanOptics_period.jdx", "nm", "intensity"),
        ("PE1800.DX", "cm-1", "transmittance"),
        ("SPECFILE.DX", "cm-1", "transmittance"),
        ("tannic_acid.jdx", "raman-cm-1", "intensity"),
        ("toluene.jdx", "nm", "intensity"),
    ],
)
def test_jcamp(files, name, unit, quantity):
    path = files / "jcamp" / name
    said = dict(reversed(re.findall(r"##(\w+)= *(-?\d[\d.,E+-]*)", path.read_text("latin-1"))))
    stated = [float(said[label].replace(",", ".")) for label in ("NPOINTS", "FIRSTX", "FIRSTY", "MAXY")]
    raw = read_jcamp(path, Hints())
    assert [raw.values.size, raw.axis[0], raw.values[0, 0], raw.values.max()] == pytest.approx(stated, 3e-3)
    spectra = read(path, quantity="intensity")
    assert (spectra.unit, spectra.quantity) == (unit, quantity)


def test_one_scan_in_two_jcamp_files(files):
    transmittance, absorbance = (read(files / f"jcamp/BRUKER{number}.JCM").values for number in (1, 2))
    np.testing.assert_allclose(transmittance, 10**-absorbance, atol=0.004)


def compressed(values, form, per_line):
    def letter(number, positive, negative):
        digits = str(abs(number))
        return (negative[int(digits[0]) - 1] if number < 0 else positive[int(digits[0])]) + digits[1:]

    lines = []
    for start in range(0, len(values), per_line):
        part = values[start : start + per_line + ("DIF" in form)]  # the next line starts with the check value
        tokens = [{"AFFN": f" {v}", "PAC": f"{v:+}"}.get(form) or letter(v, "@ABCDEFGHI", "abcdefghi") for v in part]
        if "DIF" in form:
            tokens[1:] = [letter(int(step), "%JKLMNOPQR", "jklmnopqr") for step in np.diff(part)]
        if "DUP" in form:
            runs = [(token, len(list(run))) for token, run in groupby(tokens)]
            tokens = [token + (letter(count, " STUVWXYZs", "") if count > 1 else "") for token, count in runs]
        lines.append(f"{start}{''.join(tokens)}")
    return "\n".join(lines)


@settings(seeded, max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from([0, 5, -5]) | st.integers(-9999, 9999), st.integers(1, 12)), min_size=1),
    st.sampled_from(["AFFN", "PAC", "SQZ", "SQZ DUP", "DIF", "DIF DUP"]),
    st.integers(1, 30),
)
def test_every_jcamp_compression(steps, form, per_line):
    values = np.cumsum([step for step, repeats in steps for _ in range(repeats)]).tolist()
    assert decode(compressed(values, form, per_line), len(values)) == values


def test_jcamp_check_value():
    with pytest.raises(ValueError, match="check value"):
        decode("1A0JJ\n3A3JJ\n5A5", 5)


@settings(seeded, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 170), st.integers(0, 9), st.text("#=\n?Ss9%E+.", max_size=4)), max_size=3))
def test_damaged_jcamp_is_read_or_refused(tmp_path, edits):
    text = "##TITLE=a\n##XUNITS=1/CM\n##YUNITS=ABSORBANCE\n##YFACTOR=0.01\n##FIRSTX=600\n##LASTX=700\n##NPOINTS=7\n"
    text += "##XYDATA=(X++(Y..Y))\n600A0JU\n650A3%Tk\n700A1\n##END="
    for at, cut, put in edits:
        text = text[:at] + put + text[at + cut :]
    (tmp_path / "a.jdx").write_text(text)
    try:
        spectra = read(tmp_path / "a.jdx")
    except InputError:
        assert edits
    else:
        assert spectra.values.shape[1] == len(spectra.axis) <= 7


@pytest.mark.parametrize(
    ("name", "unit", "quantity", "stored"),
    [
        ("Ft-ir.spc", "cm-1", "transmittance", lambda values: values * 100),
        ("RAMAN.SPC", "raman-cm-1", "intensity", lambda values: values),
        ("nir.spc", "nm", "reflectance", lambda values: (1 - values) ** 2 / (2 * values)),  # Kubelka-Munk
    ],
)
def test_spc(files, name, unit, quantity, stored):
    spectra = read(files / "spc" / name)
    expected = np.loadtxt(files / f"spc/expected/{name}.txt")
    expected = expected[expected[:, 0].argsort()]
    assert (spectra.unit, spectra.quantity) == (unit, quantity)
    np.testing.assert_allclose(spectra.axis, expected[:, 0], atol=1e-6)
    np.testing.assert_allclose(stored(spectra.values), expected[:, 1:].T, rtol=1e-4)


def test_a_chromatogram_is_no_spectrum(files):
    with pytest.raises(InputError, match="minutes"):
        read(files / "spc/s_xy.spc", axis="um")


@pytest.mark.parametrize(
    ("name", "quantity", "count", "highest"),
    [
        ("617262_1TP_C-1_A5.0", "absorbance", 3578, 1.852634),
        ("BF_lo_01_soil_cal.1", "absorbance", 1716, 1.466851),
        ("test_spectra.0", "reflectance", 4819, 0.586116),
    ],
)
def test_opus(files, name, quantity, count, highest):
    """The count and the highest value are the blocks' own NPT and MXY."""
    spectra = read(files / "opus" / name)
    assert (spectra.unit, spectra.quantity, spectra.values.shape) == ("cm-1", quantity, (1, count))
    assert spectra.values.max() == pytest.approx(highest, abs=1e-6)


@pytest.mark.parametrize(
    "pattern", ["nirscan/Amox*", "ocean/OO_comma.txt", "jcamp/BRUKER2*", "jcamp/*period*", "spc/nir.spc", "opus/*.[01]"]
)
def test_a_file_cut_short_is_refused(files, tmp_path, pattern):
    """Unless the cut spares the spectrum, and takes only blocks that are not used."""
    paths = list(files.glob(pattern))
    assert paths
    for path in paths:
        data, whole, refusals = path.read_bytes(), read(path, quantity="intensity"), []
        for tenths in range(2, 10):
            (tmp_path / path.name).write_bytes(data[: len(data) * tenths // 10])
            try:
                np.testing.assert_equal(read(tmp_path / path.name, quantity="intensity").values, whole.values)
            except InputError as error:
                refusals.append(str(error))
        assert refusals and all(re.search("cut short|damaged|is not a number", refusal) for refusal in refusals), (
            refusals
        )


def test_envi_spectrum(files):
    (path,) = files.glob("envi/resonon-pika/*.spec")
    spectra = read(path)
    assert (spectra.quantity, spectra.axis[0]) == ("reflectance", 394.6)
    np.testing.assert_equal(spectra.values[0], np.fromfile(path, "<f4"))
    with pytest.raises(InputError, match="weftline scan"):
        read(files / "envi/swir-plastics/grid.hdr")


def test_envi_library(files, tmp_path):
    (tmp_path / "berlin.hdr").write_bytes((files / "envi/envi-itself/library_berlin.hdr").read_bytes())
    np.linspace(0, 9000, 75 * 177).tofile(tmp_path / "berlin.sli")
    spectra, theirs = read(tmp_path / "berlin.sli"), envi.open(str(tmp_path / "berlin.hdr"))
    assert (spectra.unit, spectra.quantity, spectra.specimen.tolist()) == ("um", "reflectance", theirs.names)
    np.testing.assert_allclose(spectra.values, theirs.spectra / 10_000, rtol=1e-6)


def test_shared_tables_match_a_plain_reading(shared):
    for name in ("train/usgs-materials", "other-sensors/building-vis-nir", "check/fabricspec"):
        path = shared / f"data/{name}.csv"
        plain = np.genfromtxt(path, delimiter=",")[1:, 2:]
        np.testing.assert_allclose(read(path).values, plain, rtol=1e-6)
