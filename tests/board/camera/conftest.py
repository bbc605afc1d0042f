import time
from pathlib import Path

import numpy as np
import pytest

from weftline import settings
from weftline.belt.lines import References
from weftline.belt.packed import unpack
from weftline.capture.writer import LumoWriter
from weftline_board.camera import GigeCamera, GigeSource


class Recorded:
    """A small capture in which each line holds its own number, in its first cell."""

    def __init__(self, folder):
        self.folder = folder
        self.dark, self.white = (np.full((24, 256), counts, np.float32) for counts in (200, 3000))
        self.values = np.random.default_rng(0).integers(400, 2000, (400, 24, 256), np.uint16)
        self.values[:, 0, 0] = np.arange(400)
        with LumoWriter(folder, np.linspace(950, 1700, 24), References(self.dark, self.white)) as writer:
            writer.write(self.values)


class Reader:
    """Reads a camera as a station does, keeping a copy of each line by its number."""

    def __init__(self, camera):
        self.camera, self.lines, self.empties = camera, {}, 0
        self._batches = iter(camera)

    def until(self, done):
        deadline = time.monotonic() + 60
        while not done():
            assert time.monotonic() < deadline, (self.camera.fault, self.camera.counters)
            batch = next(self._batches)
            counts = unpack(batch.values, batch.packing) if batch.packing else batch.values.copy()
            assert batch.first > next(reversed(self.lines), -1)
            self.lines.update(enumerate(counts, batch.first))
            self.empties += not len(counts)

    def more(self, count):
        wanted = len(self.lines) + count
        self.until(lambda: len(self.lines) >= wanted)

    def until_level(self, counts, within=10):
        self.until(lambda: self.lines and abs(self.lines[next(reversed(self.lines))].mean() - counts) < within)


@pytest.fixture
def recorded(tmp_path):
    return Recorded(tmp_path / "belt")


@pytest.fixture
def simulator(gige_simulator, recorded):
    return gige_simulator(recorded.folder, "--loop")


@pytest.fixture
def source_of():
    return lambda table, **keys: settings.validate(table | keys, GigeSource, Path("station.toml"))


@pytest.fixture
def read(source_of):
    cameras = []

    def start(table, **keys):
        cameras.append(GigeCamera(source_of(table, **{"exposure_ms": 1, "line_rate_hz": 800} | keys)))
        return Reader(cameras[-1])

    yield start
    for camera in cameras:
        camera.close()
