"""Point clouds with normals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from part_completion.results import Array

MAX_EXTENT = 200.0  # metres, of a cloud or a map


@dataclass(frozen=True, eq=False)
class Surface:
    """Points on what was seen, in the world."""

    points: Array  # (N, 3)
    normals: Array  # (N, 3) unit; they face the camera, or either way in a cloud that came without one
    colours: Array  # (N, 3) uint8
    stamps: Array  # (N,) int64: when each was last seen

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array) -> Surface:
        return Surface(self.points[chosen], self.normals[chosen], self.colours[chosen], self.stamps[chosen])


def cell_keys(points: Array, pitch: float) -> Array:
    """(N,) one integer for each cubic cell. Cells two million apart share a key."""
    cells = np.floor(points / pitch).astype(np.int64) & 0x1FFFFF
    return cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]


def one_per_cell(points: Array, pitch: float) -> Array:
    """The index of the first point in each cubic cell."""
    return np.unique(cell_keys(points, pitch), return_index=True)[1]


def estimate_normals(points: Array, neighbours: int = 12) -> Array:
    """(N, 3) unsigned normals of the planes through each point's neighbours."""
    near = points[cKDTree(points).query(points, list(range(1, min(neighbours, len(points)) + 1)))[1]]
    near = near - near.mean(axis=1, keepdims=True)
    return np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]
