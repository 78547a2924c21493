"""An object's 32³ grid. A voxel is one byte: unknown, free, or where in it the surface lies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.geometry.kernel import Kernel
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import rigid
from part_completion.results import Array

SIDE = 32
SHAPE = (SIDE, SIDE, SIDE)
UNKNOWN, FREE, SURFACE = 0, 1, 2  # codes from SURFACE up index the places in a voxel
_PLACES = 6  # along each axis
# (codes, 3): from a voxel's centre to its surface, in voxels.
OFFSETS = np.vstack([np.zeros((SURFACE, 3)), (np.indices((_PLACES,) * 3).reshape(3, -1).T + 0.5) / _PLACES - 0.5])
CENTRES = np.indices(SHAPE).reshape(3, -1).T + 0.5
OCTANTS = np.indices((2, 2, 2)).reshape(3, -1).T / 2 - 0.25  # their centres, from their voxel's
_STEP = 0.45  # voxels between the points with which a triangle is covered
_FILL = 27.4 / SIDE  # leaves room for what was not seen, and puts the outer faces in the middle of voxels


@dataclass(frozen=True, eq=False)
class Grid:
    """Its own coordinates count voxels from a corner."""

    T_world_grid: Array  # of its centre
    pitch: float

    @classmethod
    def around(cls, points: Array, axes: Array, base: float | None = None, fill: float = _FILL) -> Grid:
        """Centred on the box of `points`, taken down to the support at height `base`; its longest side is `fill`."""
        local = axes.T @ points.T
        low, high = local.min(axis=1), local.max(axis=1)
        if base is not None:
            low[2] = min(low[2], base)
        return cls(rigid(axes, axes @ (low + high) / 2), max(float((high - low).max()), 1e-3) / fill / SIDE)

    @cached_property
    def placement(self) -> Array:
        """(4, 4) from its coordinates to the world."""
        axes = self.T_world_grid[:3, :3] * self.pitch
        return rigid(axes, self.T_world_grid[:3, 3] - axes.sum(axis=1) * SIDE / 2)

    def from_world(self, points: Array) -> Array:
        return mapped(self._from_world, points)

    def to_world(self, coordinates: Array) -> Array:
        return mapped(self.placement, coordinates)

    @cached_property
    def _from_world(self) -> Array:
        return np.linalg.inv(self.placement)


def mapped(matrix: Array, points: Array) -> Array:
    """(N, 3) points under a (3 or 4, 4) affine map. On rows of three, numpy takes several times as long."""
    images = np.empty((len(points), 3))
    _map("cpu", len(points), matrix, np.ascontiguousarray(points, np.float64), out=(images,))
    return images


def flat_cells(coordinates: Array) -> Array:
    """(N,) the index, in a flattened grid, of the voxel nearest to each of (N, 3) coordinates."""
    return flat_octants(coordinates) >> 3


def flat_octants(coordinates: Array) -> Array:
    """(N,) the index of the nearest octant to each: eight times its voxel's, plus its own in OCTANTS."""
    indices = np.empty(len(coordinates), np.intp)
    _locate("cpu", len(indices), np.ascontiguousarray(coordinates, np.float64), out=(indices,))
    return indices


def inside(coordinates: Array) -> Array:
    within = (coordinates >= 0) & (coordinates < SIDE)
    return within[:, 0] & within[:, 1] & within[:, 2]


def offset_codes(offsets: Array) -> Array:
    places = np.clip((offsets + 0.5) * _PLACES, 0, _PLACES - 1).astype(np.uint8)
    return SURFACE + (places[:, 0] * _PLACES + places[:, 1]) * _PLACES + places[:, 2]


def voxelize_points(coordinates: Array) -> Array:
    """The grid of codes of (N, 3) points. Those outside it are left out."""
    coordinates = coordinates[inside(coordinates)]
    cells, codes = flat_cells(coordinates), np.zeros(SIDE**3, np.uint8)
    counts = np.bincount(cells)
    hit = np.flatnonzero(counts > 0)
    codes[hit] = _codes(np.column_stack([np.bincount(cells, each)[hit] for each in coordinates.T]), counts[hit])
    return codes.reshape(SHAPE)


def voxelize_mesh(mesh: Mesh, grid: Grid, side: int = SIDE) -> tuple[Array, Array]:
    """The codes of a mesh, and the last face through each voxel or -1, on `grid` divided into side³ voxels."""
    sums, faces = np.zeros((side**3, 4)), np.full(side**3, -1, np.int32)
    _cover("cpu", 1, grid.from_world(mesh.vertices)[mesh.faces] * (side / SIDE), side, out=(sums, faces))
    codes, hit = np.zeros(side**3, np.uint8), np.flatnonzero(faces >= 0)
    codes[hit] = _codes(sums[hit, :3], sums[hit, 3])
    return codes.reshape(side, side, side), faces.reshape(side, side, side)


def _codes(sums: Array, weights: Array) -> Array:
    """From voxels' (N, 3) weighted sums of coordinates, and their sums of weights."""
    means = sums / weights[:, None]
    return offset_codes(means - np.floor(means) - 0.5)


@Kernel.light(100_000)
def _map(i: int, matrix: Array, points: Array, images: Array) -> None:
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    for axis in range(3):
        images[i, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]


@Kernel.light(100_000)
def _locate(i: int, coordinates: Array, indices: Array) -> None:
    cell = octant = 0
    for axis in range(3):
        halves = int(min(max(2 * coordinates[i, axis], 0), 2 * SIDE - 1))
        cell, octant = cell * SIDE + (halves >> 1), 2 * octant + (halves & 1)
    indices[i] = 8 * cell + octant


@Kernel
def _cover(_: int, triangles: Array, side: int, sums: Array, faces: Array) -> None:
    """Walks over each triangle in lines parallel to its shortest edge. One thread: triangles share voxels."""
    for f in range(triangles.shape[0]):
        apex, shortest, longest = 0, np.inf, 0.0
        for corner in range(3):
            p, q = triangles[f, (corner + 1) % 3], triangles[f, (corner + 2) % 3]
            length = ((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2) ** 0.5
            longest = max(longest, length)
            if length < shortest:
                apex, shortest = corner, length
        a, b, c = triangles[f, apex], triangles[f, (apex + 1) % 3], triangles[f, (apex + 2) % 3]
        lines = int(longest / _STEP) + 1
        for line in range(lines):
            u = (line + 0.5) / lines
            steps = int(u * shortest / _STEP) + 1
            weight = u * shortest * longest / (steps * lines) + 1e-9
            for step in range(steps):
                v = u * (step + 0.5) / steps
                x = a[0] + u * (b[0] - a[0]) + v * (c[0] - b[0])
                y = a[1] + u * (b[1] - a[1]) + v * (c[1] - b[1])
                z = a[2] + u * (b[2] - a[2]) + v * (c[2] - b[2])
                if min(x, y, z) >= 0 and max(x, y, z) < side:
                    cell = (int(x) * side + int(y)) * side + int(z)
                    sums[cell, 0] += weight * x
                    sums[cell, 1] += weight * y
                    sums[cell, 2] += weight * z
                    sums[cell, 3] += weight
                    faces[cell] = f
