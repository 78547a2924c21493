"""An object's upright mirror planes. What was seen on one side is the best evidence for the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry import voxels
from part_completion.geometry.kernel import Kernel
from part_completion.geometry.voxels import SIDE
from part_completion.results import Array
from part_completion.semantic.axes import spread

_IDENTITY = np.eye(3, 4)
_POINTS = 300
_SHIFTS = np.linspace(-1.5, 1.5, 13)  # voxels from the middle of the likely surface
_PAIRED = 0.8  # voxels between a reflected point and a seen one
_STIFFNESS = 3.0  # in pairs: holds the plane where the pairs say little
_RADIUS = 10.0  # voxels: turns are scaled to the object's


@dataclass(frozen=True, eq=False)
class Mirror:
    """The plane `coordinates @ normal == offset`, in a grid's coordinates."""

    normal: Array
    offset: float

    def reflect(self, coordinates: Array) -> Array:
        matrix = _IDENTITY - 2 * self.normal[:, None] * np.array([*self.normal.tolist(), -self.offset])
        return voxels.mapped(matrix, coordinates)


class MirrorFinder:
    def __init__(self, seen: Array, normals: Array, chances: Array) -> None:
        """From the seen points and their normals, in a grid's coordinates, and its probabilities of surface."""
        self._seen, self._normals, self._chances = seen, normals, chances.ravel()
        self._sample, likely = seen[spread(len(seen), _POINTS)], np.flatnonzero(chances > 0.3)
        self._likely = voxels.CENTRES.take(likely, 0) if len(likely) else self._sample
        cells = voxels.flat_cells(seen)
        self._order = np.argsort(cells.astype(np.uint16), kind="stable")
        self._starts = np.bincount(cells + 1, minlength=SIDE**3 + 1).cumsum()

    def fit(self, yaw: float) -> Mirror:
        """The plane facing about `yaw` in which the seen points best reflect onto the likely surface and each other."""
        mirror, centre = self._centred(np.array([np.cos(yaw), np.sin(yaw), 0])), self._sample.mean(axis=0)
        for _ in range(3):
            pivot, rows = centre - (centre @ mirror.normal - mirror.offset) * mirror.normal, np.zeros((_POINTS, 3))
            images, seen = mirror.reflect(self._sample), (self._seen, self._normals, self._order, self._starts)
            _pair("cpu", len(images), images, *seen, mirror.normal, pivot, out=(rows,))
            products = rows.T @ rows
            shift, turn = np.linalg.solve(products[:2, :2] + 4 * _STIFFNESS * np.eye(2), products[:2, 2])
            yaw += turn / _RADIUS
            normal = np.array([np.cos(yaw), np.sin(yaw), 0])
            mirror = Mirror(normal, float(pivot @ normal + shift))
        return mirror

    def _centred(self, normal: Array) -> Mirror:
        along = self._likely @ normal
        offsets = (along.min() + along.max()) / 2 + _SHIFTS
        images = Mirror(normal, 0).reflect(self._sample).ravel() + np.tile(
            2 * offsets[:, None] * normal, len(self._sample)
        )
        support = self._chances[voxels.flat_cells(images.reshape(-1, 3))].reshape(len(offsets), -1).mean(axis=1)
        weights = np.maximum(support - 0.9 * support.max(), 1e-9)
        return Mirror(normal, float(offsets @ weights / weights.sum()))


@Kernel.light(_POINTS)
def _pair(
    i: int,
    images: Array,
    seen: Array,
    normals: Array,
    order: Array,
    starts: Array,
    plane: Array,
    pivot: Array,
    rows: Array,
) -> None:
    """How a shift and a turn of the plane move an image towards the nearest seen surface, and how far that is.

    A voxel's points are `order[starts[voxel] : starts[voxel + 1]]`.
    """
    x, y, z = images[i, 0], images[i, 1], images[i, 2]
    nearest, least = -1, _PAIRED**2
    low, high = min(max(int(z - _PAIRED), 0), SIDE), max(min(int(z + _PAIRED) + 1, SIDE), 0)
    for a in range(max(int(x - _PAIRED), 0), min(int(x + _PAIRED) + 1, SIDE)):
        for b in range(max(int(y - _PAIRED), 0), min(int(y + _PAIRED) + 1, SIDE)):
            column = (a * SIDE + b) * SIDE
            for k in range(starts[column + low], starts[column + high]):
                j = order[k]
                square = (seen[j, 0] - x) ** 2 + (seen[j, 1] - y) ** 2 + (seen[j, 2] - z) ** 2
                if square < least:
                    nearest, least = j, square
    if nearest >= 0:
        nx, ny, nz = normals[nearest, 0], normals[nearest, 1], normals[nearest, 2]
        rows[i, 0] = 2 * (nx * plane[0] + ny * plane[1])  # an image moves twice as far as the plane
        rows[i, 1] = 2 * ((x - pivot[0]) * ny - (y - pivot[1]) * nx) / _RADIUS
        rows[i, 2] = (seen[nearest, 0] - x) * nx + (seen[nearest, 1] - y) * ny + (seen[nearest, 2] - z) * nz
