import re

import numpy as np
import pytest
import spectral
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from weftline.belt.lines import BeltSettings, References
from weftline.capture import envi, open_capture
from weftline.capture.writer import LumoWriter
from weftline.errors import InputError

NM = np.linspace(950, 1700, 20)
LINES = np.random.default_rng(0).integers(0, 250, (37, 20, 12), np.uint16)


@pytest.fixture
def lumo(tmp_path):
    references = References(np.full((20, 12), 10, np.float32), np.full((20, 12), 200, np.float32), 0.95)
    with LumoWriter(tmp_path / "run", NM, references, tint=4.5) as writer:
        writer.write(LINES[:30])
        writer.write(LINES[30:])
    return tmp_path / "run" / "capture"


def everything(cube):
    return np.concatenate([batch.copy() for batch in cube.batches()])


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(text)


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "u4", "f4", "f8"])
@pytest.mark.parametrize("byteorder", [0, 1])
def test_reads_what_spy_writes_in_several_batches(tmp_path, monkeypatch, interleave, dtype, byteorder):
    monkeypatch.setattr(envi, "_BUFFER_BYTES", 4000)
    monkeypatch.setattr(envi, "_BSQ_BUFFER_BYTES", 4000)
    header = tmp_path / "cube.hdr"
    spectral.envi.save_image(
        str(header), LINES.transpose(0, 2, 1), dtype=dtype, interleave=interleave, byteorder=byteorder
    )
    assert np.array_equal(everything(envi.open_cube(header)), LINES)


def test_spy_reads_what_we_write(lumo):
    image = spectral.open_image(lumo / "run.hdr")
    assert np.array_equal(np.asarray(image.load()).transpose(0, 2, 1), LINES)
    assert image.bands.centers == pytest.approx(NM)


@pytest.mark.parametrize("name", ["..", ".", "run.hdr", "run.raw"])
def test_a_folder_header_or_data_file_finds_its_references(lumo, name):
    capture = open_capture(lumo / name)
    assert (capture.references.dark.mean(), capture.references.white.mean()) == (10, 200)
    assert capture.references.tile_reflectance == 0.95
    assert np.array_equal(everything(capture.cube), LINES)


def test_a_recording_keeps_its_belt_settings_and_its_gaps(lumo, tmp_path):
    belt = BeltSettings(columns=(2, 9), max_piece_lines=512)
    with LumoWriter(tmp_path / "live", NM, open_capture(lumo).references, belt) as writer:
        writer.write(LINES)
        writer.lost += [5, 6, 30]
    capture = open_capture(tmp_path / "live")
    assert capture.belt == belt
    replayed = {line: one.copy() for lines in capture for line, one in enumerate(lines.values, lines.first)}
    assert list(replayed) == [line for line in range(37) if line not in (5, 6, 30)]
    assert np.array_equal(replayed[31], LINES[31])


def test_headers_as_recorders_write_them(lumo):
    header = lumo / "run.hdr"
    edit(header, r"byte order = 0\n|header offset = 0\n", "")
    edit(header, "wavelength units = nm", "; a comment\nwavelength units = Micrometers")
    edit(header, r"wavelength = .*", "Wavelength = {\n" + "\n,".join(map(str, NM / 1000)) + ",\n}")
    edit(header, "bil", "BIL")
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    capture = open_capture(lumo)
    assert capture.wavelengths_nm == pytest.approx(NM)
    assert np.array_equal(everything(capture.cube), LINES)


def test_each_capture_of_a_folder_takes_its_own_references(lumo):
    for file in list(lumo.iterdir()):
        file.with_name(file.name.replace("run", "other")).write_bytes(file.read_bytes())
    np.full((20, 12), 150, "<f4").tofile(lumo / "WHITEREF_other.raw")
    assert open_capture(lumo / "other.hdr").references.white.mean() == 150
    with pytest.raises(InputError, match=r"several captures.*other\.hdr, run\.hdr"):
        open_capture(lumo)


def test_a_long_reference_is_averaged(lumo):
    assert open_capture(lumo, dark=lumo / "run.raw").references.dark == pytest.approx(LINES.mean(axis=0))


def test_a_truncated_capture_gives_both_sizes(lumo):
    (lumo / "run.raw").write_bytes(LINES.tobytes()[:5000])
    with pytest.raises(InputError, match=r"truncated.* 17760 bytes, but it has 5000"):
        open_capture(lumo)


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        ("WHITEREF_run.hdr", "samples = 12", "samples = 6", "20 bands x 6 columns, but the capture has 20 x 12"),
        ("DARKREF_run.hdr", "tint = 4.5", "tint = 9", "exposure of 9 ms, but the capture has 4.5 ms"),
        ("WHITEREF_run.hdr", "950.0", "900.0", r"other wavelengths \(900 to 1700 nm\)"),
        ("run.hdr", "lines = 37", "lines = 30", "describes only"),
        ("run.hdr", "lines = 37", "lines = many", "'lines' must be a whole number"),
        ("run.hdr", "bands = 20\n", "", "lacks the field 'bands'"),
        ("run.hdr", "data type = 12", "data type = 6", "neither an integer nor a real"),
        ("run.hdr", "samples = 12", "samples = 99999999999", "over the limit"),
        ("run.hdr", "wavelength = .*", "", "has no wavelengths"),
        ("run.hdr", "950.0 , ", "", "19 wavelengths for 20 bands"),
        ("run.hdr", "950.0", "1500", "rise or fall"),
        ("run.hdr", "}", "", "never closed"),
        ("run.hdr", "^ENVI", "", "not an ENVI header"),
        ("run.hdr", "^ENVI", "ENVI\n" + ";" * 2**20, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_header_is_refused_with_its_cause(lumo, file, pattern, replacement, cause):
    edit(lumo / file, pattern, replacement)
    with pytest.raises(InputError, match=cause):
        open_capture(lumo)


@pytest.mark.parametrize(
    ("file", "cause"),
    [("WHITEREF_run.hdr", "no white reference.*\n.*--white"), ("DARKREF_run.raw", "no data"), ("run.raw", "no data")],
)
def test_a_missing_file_is_named(lumo, file, cause):
    (lumo / file).unlink()
    with pytest.raises(InputError, match=cause):
        open_capture(lumo)


def test_a_damaged_header_opens_or_is_refused_clearly(lumo):
    header = lumo / "run.hdr"
    sound = header.read_bytes()

    @settings(derandomize=True, deadline=None, max_examples=400, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, len(sound)), st.integers(0, 8), st.binary(max_size=3) | st.sampled_from([b"{", b"-", b"\n"]))
    def check(place, length, insert):
        header.write_bytes(sound[:place] + insert + sound[place + length :])
        try:
            capture = open_capture(lumo)
        except InputError as error:
            assert len(str(error).splitlines()) <= 2
        else:
            assert everything(capture.cube).shape[1:] == (len(capture.wavelengths_nm), 12)

    check()
