"""An object's 32³ grid. A voxel is one byte: unknown, free, or where in it the surface lies."""

from __future__ import annotations

from dataclasses import dataclass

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

    def from_world(self, points: Array) -> Array:
        return (points - self.T_world_grid[:3, 3]) @ (self.T_world_grid[:3, :3] / self.pitch) + SIDE / 2

    def to_world(self, coordinates: Array) -> Array:
        return (coordinates - SIDE / 2) @ (self.T_world_grid[:3, :3].T * self.pitch) + self.T_world_grid[:3, 3]


def flat_cells(coordinates: Array) -> Array:
    """(N,) the index, in a flattened grid, of the voxel nearest to each of (N, 3) coordinates."""
    cells = np.clip(coordinates, 0, SIDE - 1).astype(np.intp)
    return (cells[:, 0] * SIDE + cells[:, 1]) * SIDE + cells[:, 2]


def inside(coordinates: Array) -> Array:
    within = (coordinates >= 0) & (coordinates < SIDE)
    return within[:, 0] & within[:, 1] & within[:, 2]


def offset_codes(offsets: Array) -> Array:
    places = np.clip((offsets + 0.5) * _PLACES, 0, _PLACES - 1).astype(np.uint8)
    return SURFACE + (places[:, 0] * _PLACES + places[:, 1]) * _PLACES + places[:, 2]


def voxelize_points(coordinates: Array) -> Array:
    """The grid of codes of (N, 3) points. Those outside it are left out."""
    coordinates = coordinates[inside(coordinates)]
    cells = flat_cells(coordinates)
    return _codes(np.column_stack([np.bincount(cells, each, SIDE**3) for each in (*coordinates.T, None)]))


def voxelize_mesh(mesh: Mesh, grid: Grid) -> tuple[Array, Array]:
    """The grid of codes of a mesh, and that of the last face through each voxel, or -1."""
    sums, faces = np.zeros((SIDE**3, 4)), np.full(SIDE**3, -1, np.int32)
    _cover("cpu", 1, grid.from_world(mesh.vertices)[mesh.faces], out=(sums, faces))
    return _codes(sums), faces.reshape(SHAPE)


def _codes(sums: Array) -> Array:
    """From each voxel's weighted sum of coordinates, and its sum of weights."""
    codes, hit = np.zeros(SIDE**3, np.uint8), np.flatnonzero(sums[:, 3])
    codes[hit] = offset_codes(sums[hit, :3] / sums[hit, 3:] - CENTRES[hit])
    return codes.reshape(SHAPE)


@Kernel
def _cover(_: int, triangles: Array, sums: Array, faces: Array) -> None:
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
                if min(x, y, z) >= 0 and max(x, y, z) < SIDE:
                    cell = (int(x) * SIDE + int(y)) * SIDE + int(z)
                    sums[cell, 0] += weight * x
                    sums[cell, 1] += weight * y
                    sums[cell, 2] += weight * z
                    sums[cell, 3] += weight
                    faces[cell] = f
