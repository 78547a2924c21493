"""Rough poses: for each likely attitude, the scan votes on where in the model its centre lies."""

from __future__ import annotations

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from part_completion.assembly.model import Model
from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Kernel, inlined, zeros
from part_completion.geometry.poses import rigid
from part_completion.geometry.symmetry import common_normals, distinct_directions, frame_along, principal_axes
from part_completion.results import Array

FACINGS = np.vstack([np.eye(3), -np.eye(3)])
_CELLS = 28  # along the model's diagonal
_VOTERS = 100
_PEAKS = 3  # for each attitude: shelves and slats repeat
_SPINS = Rotation.from_rotvec(np.arange(36)[:, None] * [0, 0, np.pi / 18]).as_matrix()


def attitudes(model: Model, scan: Surface, up: Array, thorough: bool) -> Array:
    """(K, 3, 3) rotations that lay a direction of the model along up or along the scan's commonest normal."""
    seen = np.vstack([common_normals(scan.normals, 3, 0.2), principal_axes(scan.points)[::-1]])
    leads = distinct_directions(np.vstack([model.directions, -model.directions]), 0.15)
    if thorough:
        turn, height = np.arange(200) * np.pi * (3 - np.sqrt(5)), np.linspace(-0.995, 0.995, 200)
        evenly = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn]) * np.sqrt(1 - height**2)[:, None]
        pairs = [(up, evenly + height[:, None] * [0, 0, 1])]
    else:
        pairs = [(up, distinct_directions(np.vstack([leads, _resting(model)]), 0.1))]
        pairs += [(seen[0], leads)] if abs(seen[0] @ up) < 0.99 else []
    turns = [
        frame_along(target, seen) @ _SPINS @ frame_along(sources, model.directions).swapaxes(1, 2)[:, None]
        for target, sources in pairs
    ]
    return np.concatenate(turns).reshape(-1, 3, 3)


def _resting(model: Model) -> Array:
    """Which ways are up when the model rests on the largest faces of its hull."""
    points = model.samples.points[:600]
    hull = ConvexHull(points, qhull_options="QJ")
    a, b, c = points[hull.simplices.T]
    largest = np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1))[:12]
    return distinct_directions(-hull.equations[largest, :3], 0.15)[:4]


class Ballot:
    """The cells that hold a model's surface, listed by the way it faces there."""

    def __init__(self, model: Model) -> None:
        self._device, self._cell, samples = model.device, model.diameter / _CELLS, model.samples
        self._inner = np.ceil(model.half / self._cell).astype(np.int64) + 1
        self._half = self._inner + _CELLS
        self._strides = np.array([(2 * self._half[1] + 1) * (2 * self._half[2] + 1), 2 * self._half[2] + 1, 1])
        cells = []
        for facing in FACINGS:
            at = samples.points[samples.normals @ facing > 0.5] / self._cell
            # Listed twice where the surface is, and once where a rough attitude may put it.
            lists = [np.rint(at + shift * facing).astype(np.int64) @ self._strides for shift in (0, -0.7, 0.7)]
            cells.append(np.concatenate([np.unique(lists[0]), np.unique(np.concatenate(lists))]))
        self._cells = np.concatenate(cells) + self._half @ self._strides
        self._starts = np.cumsum([0, *map(len, cells)])

    def vote(self, scan: Surface, rotations: Array, count: int) -> Array:
        """The (count, 4, 4) poses T_world_model with most votes. Give the scan's points in random order."""
        centre, voters = scan.points.mean(axis=0), scan[np.arange(min(len(scan), _VOTERS))]
        lanes = min(len(rotations), 1024 if self._device == "cuda" else 8)
        urns = zeros(self._device, (lanes, int(np.prod(2 * self._half + 1))), np.uint8)
        peaks = np.zeros((len(rotations), _PEAKS, 4))
        points = (voters.points - centre) / self._cell
        near = np.linalg.norm(points, axis=1) <= _CELLS
        offsets = (np.rint(points[near] @ rotations) @ self._strides).astype(np.int64)
        facings = (voters.normals[near] @ (rotations @ FACINGS.T)).argmax(axis=2)
        grid = self._cells, self._starts, self._strides, self._inner
        _vote(self._device, lanes, offsets, facings, *grid, out=(urns, peaks))
        best = np.argsort(-peaks[..., 3].ravel(), kind="stable")[:count]
        turns, places = rotations[best // _PEAKS], peaks.reshape(-1, 4)[best, :3] * self._cell
        return rigid(turns, centre - (turns @ places[..., None])[..., 0])


@Kernel
def _vote(
    lane: int,
    offsets: Array,
    facings: Array,
    cells: Array,
    starts: Array,
    strides: Array,
    inner: Array,
    urns: Array,
    peaks: Array,
) -> None:
    """The urn is wider than the model, so that no vote needs a test of bounds. Only its inside is read and cleared."""
    urn = urns[lane]
    middle = urn.shape[0] // 2
    for k in range(lane, offsets.shape[0], urns.shape[0]):
        for i in range(offsets.shape[1]):
            offset, facing = offsets[k, i], facings[k, i]
            for c in range(starts[facing], starts[facing + 1]):
                urn[np.uint64(cells[c] - offset)] = np.uint8(urn[np.uint64(cells[c] - offset)] + 1 & 255)
        for a in range(-inner[0], inner[0] + 1):
            for b in range(-inner[1], inner[1] + 1):
                row = middle + a * strides[0] + b * strides[1]
                for c in range(-inner[2], inner[2] + 1):
                    votes = urn[np.uint64(row + c)]
                    urn[np.uint64(row + c)] = 0
                    if votes > peaks[k, _PEAKS - 1, 3]:
                        _keep_peak(peaks, k, a, b, c, votes)


@inlined
def _keep_peak(peaks: Array, k: int, a: int, b: int, c: int, votes: int) -> None:
    """Insert into the sorted peaks, in place of a neighbour or else of the lowest."""
    slot = _PEAKS - 1
    for p in range(_PEAKS - 1, -1, -1):
        if peaks[k, p, 3] > 0 and max(abs(peaks[k, p, 0] - a), abs(peaks[k, p, 1] - b), abs(peaks[k, p, 2] - c)) <= 2:
            slot = p
    if votes <= peaks[k, slot, 3]:
        return
    while slot > 0 and peaks[k, slot - 1, 3] < votes:
        for field in range(4):
            peaks[k, slot, field] = peaks[k, slot - 1, field]
        slot -= 1
    peaks[k, slot, 0], peaks[k, slot, 1], peaks[k, slot, 2], peaks[k, slot, 3] = a, b, c, votes
