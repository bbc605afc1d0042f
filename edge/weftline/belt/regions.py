"""Clusters a piece into regions of one spectrum, choosing their number.

k-means cuts the piece into more clusters than it needs, by the shape of the log spectrum, which shade leaves alone.
Clusters that differ only in the depth of their bands, as a fold or a second layer does, are then joined again.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from weftline.belt.background import BLACK, LEVEL, SHAPE, distance, whitening
from weftline.belt.calibrate import ONE
from weftline.belt.pieces import Piece
from weftline.belt.summing import BLOCK_LINES

_CLUSTERS, _SAMPLE = 6, 256
_GOLDEN = np.arange(_SAMPLE) * (math.sqrt(5) - 1) / 2 % 1  # an even sample that is never in step with stripes
_STOP = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 5, 0.02)
# Two clusters are different materials when one has bands that the other lacks: by this much (rms of the log
# spectrum) and by this share of its depth. Patches of one measured swatch stay under both.
_LEAST_RESIDUAL, _LEAST_ANGLE = 0.004, 0.08
_STAIN_ANGLE = 0.025  # a needless region costs only time, and a missed stain a bale
_DIM = 0.15  # a reflectance below which noise raises the first of these
_FLATTENED = 0.35  # or when its bands are all but gone, as under carbon black
_SHALLOW = 0.02  # a depth below which the direction of a shape is mostly noise
_EDGE_STEP = 0.25  # in level between neighbouring cells: the cell straddles an edge
_SAME = whitening(level=0.25, shape=0.015)
_LEAST_SHARE = 0.02
_MOST_SPOILED = 0.1
_SQUARE, _PAIR = np.ones((3, 3), np.uint8), np.ones((2, 2), np.uint8)


@dataclass(frozen=True)
class Regions:
    """A piece's regions, the largest first."""

    shares: NDArray[np.float64]  # (regions,) of the piece's area
    spectra: NDArray[np.float32]  # (regions, bands) mean reflectance of the pure cells
    map: NDArray[np.int8]  # (rows, cells) as `Piece.covered`; -1 where the cell is mostly belt
    pure: NDArray[np.bool_]  # (rows, cells) cells that hold one region and nothing else
    lines: tuple[int, int]  # inclusive
    columns: tuple[int, int]
    area_px: int
    flaw: str | None  # why the piece is incomplete


def find_regions(piece: Piece, count: int | None = None, for_stains: bool = False) -> Regions:
    """`count` overrides the number of clusters. `for_stains` keeps fainter differences apart."""
    flaw = piece.flaw
    sound = piece.covered & ~piece.spoiled
    if np.count_nonzero(sound) < (1 - _MOST_SPOILED) * np.count_nonzero(piece.covered):
        flaw = flaw or "the camera saturated on it: shorten the exposure"
    inner = cv2.erode(sound, _SQUARE, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)).view(np.bool_)
    if not inner.any():
        flaw = flaw or "it is too small to read apart from the belt"
        inner = piece.covered.view(np.bool_)

    core = _away_from_edges(piece.coarse @ LEVEL, inner)
    labels, total = _cluster(piece.coarse, core, count, _STAIN_ANGLE if for_stains else _LEAST_ANGLE)
    pure = core
    if total > 1:
        pure = _settle_edges(piece, labels, total, core, inner)
    _settle_outline(piece, labels, inner)

    areas = np.bincount(labels[labels >= 0], minlength=total)
    order = np.argsort(-areas, kind="stable")
    if total > 1:
        labels = np.append(np.argsort(order), -1).astype(np.int8)[labels]
    left, top, width, height = cv2.boundingRect((labels >= 0).view(np.uint8))
    line, column = piece.first_line + top * BLOCK_LINES, piece.first_column + left * piece.columns_per_cell
    return Regions(
        shares=areas[order] / areas.sum(),
        spectra=_means(piece.cells, labels, pure, total),
        map=labels,
        pure=pure,
        lines=(line, line + height * BLOCK_LINES - 1),
        columns=(column, column + width * piece.columns_per_cell - 1),
        area_px=int(areas.sum()) * BLOCK_LINES * piece.columns_per_cell,
        flaw=flaw,
    )


def _squares(cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Where a 2 x 2 square of true cells has its top left corner; one row and column smaller."""
    pairs = cells[1:] & cells[:-1]
    return pairs[:, 1:] & pairs[:, :-1]


def _away_from_edges(level: NDArray[np.float32], inner: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The inner cells that are black, or part of an evenly lit square. The others may mix a print with the cloth."""
    even = cv2.morphologyEx(level, cv2.MORPH_GRADIENT, _PAIR, anchor=(0, 0)) < _EDGE_STEP
    core: NDArray[np.bool_] = cv2.dilate(even.view(np.uint8), _PAIR, anchor=(1, 1)).view(np.bool_) & inner
    if np.count_nonzero(core) < 0.25 * np.count_nonzero(inner):  # a fine print: the cloth is the bright part
        core |= inner & (cv2.dilate(np.where(inner, level, level.min()), _SQUARE) - level < _EDGE_STEP)
    core |= inner & (level < math.log(BLACK))
    return core


def _cluster(
    coarse: NDArray[np.float32], core: NDArray[np.bool_], count: int | None, angle: float
) -> tuple[NDArray[np.int8], int]:
    """The region of each core cell, with -1 elsewhere, and the number of regions."""
    places = np.flatnonzero(core)
    labels = core.view(np.int8) - np.int8(1)
    cells = coarse.reshape(core.size, -1)
    sample = cells.take(places if len(places) <= _SAMPLE else places[(_GOLDEN * len(places)).astype(np.intp)], axis=0)
    clusters = min(count or _CLUSTERS, len(sample) // 4)
    features = _features(sample)
    if clusters < 2 or (not count and _uniform(features, angle)):
        return labels, 1
    cv2.setRNGSeed(0)
    _, members, centres = cv2.kmeans(features, clusters, None, _STOP, 1, cv2.KMEANS_PP_CENTERS)
    belongs = (np.arange(clusters)[:, None] == members.T).astype(np.float32)
    sizes = belongs.sum(axis=1)
    spectra = belongs @ sample / sizes[:, None]
    groups = list(range(clusters)) if count else _join(spectra, sizes.tolist(), angle)
    if len(set(groups)) == 1:
        return labels, 1

    # A region is a patch of the piece. A scatter of cells, or the line between two panels, joins what is nearest.
    # Black is unmistakable even in thin strokes.
    black = (spectra @ LEVEL < math.log(BLACK)).tolist()
    closeness = _closeness(_features(cells.take(places, axis=0)), np.asarray(centres, np.float32))
    least = 1 if count else max(_LEAST_SHARE * len(places) / 2, 2)
    kept = sorted(set(groups), key=lambda group: (black[group], -sizes[group]))
    while True:
        numbers = np.array([kept.index(group) if group in kept else -1 for group in groups], np.int8)
        closeness[:, numbers < 0] = -np.inf
        labels.put(places, numbers.take(closeness.argmax(axis=1)))
        patches = [
            int(np.count_nonzero(labels == number if black[group] else _squares(labels == number)))
            for number, group in enumerate(kept)
        ]
        patches[0] = len(places)  # the largest that is not black stays, however thin
        if len(kept) == 1 or min(patches) >= least:
            return labels, len(kept)
        del kept[patches.index(min(patches))]


def _features(spectra: NDArray[np.float32]) -> NDArray[np.float32]:
    """Shapes scaled to a depth of nearly 1, unless they are flat."""
    shapes = spectra @ SHAPE
    shapes /= (np.sqrt((shapes * shapes) @ LEVEL) + np.float32(_SHALLOW))[:, None]
    return shapes


def _uniform(features: NDArray[np.float32], angle: float) -> bool:
    """Whether too few cells stray from the mean to make a region. Most pieces are so, and need no clustering."""
    strays = features - np.full(len(features), 1 / len(features), np.float32) @ features
    return bool(np.count_nonzero((strays * strays) @ LEVEL > (angle / 3) ** 2) < _LEAST_SHARE * len(features))


def _closeness(points: NDArray[np.float32], centres: NDArray[np.float32]) -> NDArray[np.float32]:
    """(points, centres), highest for each point's nearest centre."""
    closeness: NDArray[np.float32] = points @ centres.T - 0.5 * (centres**2).sum(axis=1)
    return closeness


def _join(spectra: NDArray[np.float32], sizes: list[float], angle: float) -> list[int]:
    """For each cluster, the largest one that is the same material."""
    shapes = spectra @ SHAPE
    products, brightness = (shapes * LEVEL @ shapes.T).tolist(), np.exp(spectra @ LEVEL).tolist()

    def alike(one: int, other: int) -> bool:
        darker, brighter = sorted((brightness[one], brightness[other]))
        if brighter < 1.2 * BLACK:
            return True
        if darker < BLACK < brighter / 3:
            return False
        noise = (_LEAST_RESIDUAL * max(1, _DIM / brighter)) ** 2
        shallow, deep = sorted((products[one][one], products[other][other]))  # squared depths
        residual = shallow - max(products[one][other], 0) ** 2 / deep if deep else 0
        flattened = shallow < _FLATTENED**2 * deep and deep > 6 * noise
        return residual <= max(noise, angle**2 * shallow) and not flattened

    leaders: list[int] = []
    groups = [0] * len(sizes)
    for cluster in sorted(range(len(sizes)), key=lambda cluster: -sizes[cluster]):
        groups[cluster] = next((leader for leader in leaders if alike(leader, cluster)), cluster)
        if groups[cluster] == cluster:
            leaders.append(cluster)
    return groups


def _settle_edges(
    piece: Piece, labels: NDArray[np.int8], total: int, core: NDArray[np.bool_], inner: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Give each cell between regions to the one that fills most of it. Returns the pure cells."""
    belongs = labels[core] == np.arange(total)[:, None]
    centres = belongs @ piece.coarse[core] / belongs.sum(axis=1, keepdims=True, dtype=np.float32)
    between = inner & ~core
    labels[between] = _closeness(np.exp(piece.coarse[between]), np.exp(centres)).argmax(axis=1)
    highest = cv2.dilate((labels + 1).view(np.uint8), _SQUARE) - 1
    lowest = cv2.erode(labels.view(np.uint8), _SQUARE)  # where -1 is 255, and so ignored
    pure: NDArray[np.bool_] = core & (highest == lowest)
    for region in np.flatnonzero(np.bincount(labels[pure], minlength=total) == 0):
        pure |= core & (labels == region)

    # Where a print meets the outline, the cell beside an outline cell may be of another region than it is.
    outline = piece.covered.view(np.bool_) & ~inner
    distances = distance(piece.coarse[outline][:, None] - centres, _SAME)
    labels[outline] = np.where(distances.min(axis=1) < 1, distances.argmin(axis=1), -1)
    return pure


def _settle_outline(piece: Piece, labels: NDArray[np.int8], inner: NDArray[np.bool_]) -> None:
    """Give each cell of the outline to the cloth beside it, if that fills more of the cell than the belt does."""
    places = np.arange(inner.size, dtype=np.float32).reshape(inner.shape)
    outline = np.flatnonzero(piece.covered & (labels < 0))
    beside = cv2.dilate(np.where(inner, places, np.float32(-1)), _SQUARE).take(outline).astype(np.intp)
    alone = beside < 0  # a strap, a thin corner, or a spoiled cell: there is nothing to compare it with
    beside[alone] = inner.argmax()
    coarse = piece.coarse.reshape(inner.size, -1)
    belt = np.exp(piece.belt).take(outline % inner.shape[1], axis=0)
    cell, cloth = np.exp(coarse.take(outline, axis=0)) - belt, np.exp(coarse.take(beside, axis=0)) - belt
    filled = (cloth * (2 * cell - cloth)) @ LEVEL >= 0
    filled |= piece.spoiled.take(outline) | (alone & (4 * cell**2 @ LEVEL >= cloth**2 @ LEVEL))
    labels.put(outline[filled], labels.take(beside[filled]))


def _means(
    cells: NDArray[np.int16], labels: NDArray[np.int8], pure: NDArray[np.bool_], total: int
) -> NDArray[np.float32]:
    weights = (np.where(pure, labels, -1)[..., None] == np.arange(total, dtype=np.int8)).astype(np.float32)
    sums = np.zeros((cells.shape[1], total), np.float32)
    for row in range(0, len(cells), 16):  # in parts that stay in the cache
        sums += (cells[row : row + 16].astype(np.float32) @ weights[row : row + 16]).sum(axis=0)
    means: NDArray[np.float32] = (sums / (ONE * weights.sum(axis=(0, 1)))).T
    return means
