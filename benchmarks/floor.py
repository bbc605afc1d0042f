"""The yardstick that the benchmarks share. Import it first: it holds every library to one thread."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def read_floor(lines: np.ndarray) -> float:
    """The CPU time of one NumPy pass over the bytes of `lines`."""
    return cpu_seconds(lines.ravel("K").view(np.uint64).max)


def in_floors(lines: np.ndarray, measure: Callable[[], float], rounds: int = 7) -> tuple[float, float]:
    """The median seconds that `measure` returns, and of the floor, taking turns so that both meet the same machine."""
    floor, cost = np.median([(read_floor(lines), measure()) for _ in range(rounds)], axis=0)
    return cost, floor


def machine() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = names[0].partition(": ")[2] if names else platform.machine()
    return f"{processor}, Python {platform.python_version()}, NumPy {np.__version__}"
