"""Point clouds with normals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry.kernel import CORES, Kernel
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


def nearest_neighbours(points: Array, count: int) -> tuple[Array, Array]:
    """(N, count) distances and indices, each point itself first."""
    tree = cKDTree(points, 24, balanced_tree=False, compact_nodes=False)
    # Asked in the tree's own order, each search runs much as the last did.
    distances, near = tree.query(points[tree.indices], list(range(1, min(count, len(points)) + 1)), workers=CORES)
    back = tree.indices.argsort()
    return distances[back], near[back]


def estimate_normals(points: Array, neighbours: int = 12) -> Array:
    """(N, 3) unsigned normals of the planes through each point's neighbours."""
    normals = np.zeros((len(points), 3))
    _fit_plane("cpu", len(points), points, nearest_neighbours(points, neighbours)[1], out=(normals,))
    return normals


@Kernel.light(20_000)
def _fit_plane(i: int, points: Array, near: Array, normals: Array) -> None:
    """The covariance's least eigenvector is its adjugate's greatest, which squaring brings out."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for j in near[i]:
        x, y, z = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
    share, fuzz = 1 / near.shape[1], 1e-9 * (xx + yy + zz) + 1e-30  # so that points in a line have a normal too
    xx, yy, zz = xx - share * sx * sx + fuzz, yy - share * sy * sy + fuzz, zz - share * sz * sz + fuzz
    xy, xz, yz = xy - share * sx * sy, xz - share * sx * sz, yz - share * sy * sz
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    for _ in range(7):
        scale = 1 / (a + b + c) ** 2
        x, y, z = a * ab + ab * b + ac * bc, a * ac + ab * bc + ac * c, ab * ac + b * bc + bc * c
        a, b, c = a * a + ab * ab + ac * ac, ab * ab + b * b + bc * bc, ac * ac + bc * bc + c * c
        a, b, c, ab, ac, bc = scale * a, scale * b, scale * c, scale * x, scale * y, scale * z
    x, y, z = (a, ab, ac) if a >= max(b, c) else (ab, b, bc) if b >= c else (ac, bc, c)
    length = (x * x + y * y + z * z) ** 0.5
    normals[i, 0], normals[i, 1], normals[i, 2] = x / length, y / length, z / length
