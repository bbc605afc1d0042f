"""Missing bands: bridge short gaps, and give up on a spectrum with a long one."""

import numpy as np
from numpy.typing import NDArray

from weftline.preprocess.resample import spacing
from weftline.preprocess.step import Axis, Rows


def reach(grid: Axis) -> float:
    """How far from a measured band a model's band may lie: two of its own steps, or 1.5% of its range."""
    return max(2 * float(np.median(spacing(grid))), 0.015 * float(grid[-1] - grid[0]))


def uncovered(grid: Axis, measured: Axis) -> NDArray[np.bool_]:
    """The bands of `grid` that lie beyond the ends of `measured` by over a step, or deep in one of its gaps."""
    if len(measured) < 2:
        return np.ones(len(grid), bool)
    right = np.clip(np.searchsorted(measured, grid), 1, len(measured) - 1)
    nearest = np.minimum(np.abs(grid - measured[right - 1]), np.abs(measured[right] - grid))
    outside = (grid < measured[0]) | (grid > measured[-1])
    found: NDArray[np.bool_] = nearest > np.where(outside, spacing(grid) * 1.001, reach(grid))
    return found


def bridge(values: Rows, axis: Axis, grid: Axis, needed: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.bool_]]:
    """The spectra with their gaps interpolated, and which lack a `needed` part of `grid`. Those become flat."""
    present = np.abs(values) < 1e15  # NaN and infinity are missing, and so is what would overflow when squared
    filled, lacking = np.where(present, values, np.float32(1)), np.zeros(len(values), bool)
    alike: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(~present.all(axis=1)).tolist():
        alike.setdefault(present[row].tobytes(), []).append(row)
    for rows in map(np.array, alike.values()):
        have, holes = np.flatnonzero(present[rows[0]]), np.flatnonzero(~present[rows[0]])
        if len(have) < 2 or uncovered(grid, axis[have])[needed].any():
            filled[rows], lacking[rows] = 1, True
            continue
        position = np.interp(axis[holes], axis[have], np.arange(len(have)))
        left = np.minimum(position.astype(np.intp), len(have) - 2)
        before, after = values[np.ix_(rows, have[left])], values[np.ix_(rows, have[left + 1])]
        filled[np.ix_(rows, holes)] = before + (after - before) * (position - left)
    return filled, lacking
