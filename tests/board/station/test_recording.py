from contextlib import contextmanager

import msgspec
import pytest

import weftline
from weftline.belt.lines import BeltSettings, Lines
from weftline.belt.packed import pack
from weftline.belt.sorter import Sorter
from weftline.capture import open_capture
from weftline.errors import InputError
from weftline_board.station import recording


class Replay:
    """A belt that hands its tap one batch of a capture each time that the recorder asks whether to go on."""

    def __init__(self, capture, batches):
        self.wavelengths_nm, self.references = capture.wavelengths_nm, capture.references
        self.settings = BeltSettings(columns=(4, 315))
        self._batches = iter(batches)

    @contextmanager
    def tapped(self, tap):
        self.tap = tap
        yield

    def ended(self):
        if lines := next(self._batches, None):
            self.tap(lines)
        return lines is None


def packed_lines(capture, skipped=()):
    for lines in capture:
        for line, values in enumerate(lines.values, lines.first):
            if line not in skipped:
                yield Lines(line, pack(values[None].copy(), "Mono12Packed"), "Mono12Packed")


def test_scan_replays_the_live_results_with_lost_lines_and_belt_settings(short_capture, tmp_path):
    capture, model = open_capture(short_capture), weftline.Model.load()
    inside = next(iter(weftline.scan(short_capture))).lines[0] + 30
    skipped = range(inside, inside + 5)
    belt = Replay(capture, packed_lines(capture, skipped))
    sorter = Sorter(belt.wavelengths_nm, belt.references, model, weftline.Bins.load(None, model), belt.settings)
    live = [found.record for found in sorter.run(packed_lines(capture, skipped))]

    made = recording.record(belt, tmp_path / "recordings/a", 1e9, belt.ended)

    assert (made["first_line"], made["lost_lines"], made["cut_short"]) == (0, 5, None)
    assert [msgspec.structs.replace(record, id="", time="") for record in weftline.scan(made["folder"])] == live
    assert {"ok", "incomplete"} <= {record.status for record in live}


def test_a_recording_starts_with_a_whole_block(short_capture, tmp_path):
    capture = open_capture(short_capture)
    belt = Replay(capture, packed_lines(capture, range(3)))
    made = recording.record(belt, tmp_path / "a", 1e9, belt.ended)
    assert (made["first_line"], made["lines"]) == (8, capture.cube.lines - 8)


def test_a_slow_disk_ends_the_recording_without_a_gap(short_capture, tmp_path):
    capture = open_capture(short_capture)
    belt, batches = Replay(capture, []), packed_lines(capture)

    def flood():
        for lines in batches:
            belt.tap(lines)

    made = recording.record(belt, tmp_path / "recordings/a", 1e9, flood)
    assert (made["lost_lines"], made["cut_short"]) == (0, "the disk is slower than the camera")
    assert 0 < open_capture(made["folder"]).cube.lines == made["lines"] < capture.cube.lines


def test_the_quota_covers_all_recordings(short_capture, tmp_path):
    capture = open_capture(short_capture)
    belt = Replay(capture, packed_lines(capture))
    assert recording.record(belt, tmp_path / "a", 20e6, belt.ended)["cut_short"] == "the quota is reached"
    assert 19e6 < recording.size(tmp_path) <= 20e6
    with pytest.raises(InputError, match="no room"):
        recording.record(belt, tmp_path / "b", 20e6, belt.ended)
