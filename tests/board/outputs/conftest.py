import time
from pathlib import Path

import pytest

from weftline import settings
from weftline.records import Record
from weftline_board.outputs import Outputs, OutputsSection

BINS = ["polyester", "wool", "cellulosic", "review"]
EJECTORS = [
    {"bin": "polyester", "number": 17, "distance_mm": 1000},  # 500 lines
    {"bin": "wool", "number": 27, "distance_mm": 2000},
]


@pytest.fixture
def outputs_with():
    """Outputs whose clocks never run out unless a test asks for that."""
    made = []

    def make(line_rate_hz=None, **keys):
        table = {"mm_per_line": 2, "stall_ms": 600_000, "max_pulse_ms": 60_000, "ejector": EJECTORS} | keys
        made.append(Outputs(settings.validate(table, OutputsSection, Path("station.toml")), BINS, line_rate_hz))
        return made[-1]

    yield make
    for outputs in made:
        outputs.close()


@pytest.fixture
def piece():
    def make(bin, first, last, columns=(100, 300)):
        return Record(
            id=f"line-3-{first}",
            lines=(first, last),
            columns=columns,
            status="ok",
            reason=None,
            composition={"polyester": 100.0},
            plus_minus=2.0,
            not_measured=(),
            masked_fraction=0.0,
            labels={},
            bin=bin,
            model="test",
            regions=(),
        )

    return make


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.005)
        return result

    return wait
