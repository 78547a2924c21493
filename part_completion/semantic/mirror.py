"""An object's upright mirror planes. What was seen on one side is the best evidence for the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry import voxels
from part_completion.results import Array
from part_completion.semantic.axes import spread

_PAIRED = 0.8  # voxels between a reflected point and a seen one
_STIFFNESS = 3.0  # in pairs: holds the plane where the pairs say little


@dataclass(frozen=True, eq=False)
class Mirror:
    """The plane `coordinates @ normal == offset`, in a grid's coordinates."""

    normal: Array
    offset: float

    def reflect(self, coordinates: Array) -> Array:
        return coordinates - np.outer(2 * (coordinates @ self.normal - self.offset), self.normal)


def fit_mirror(seen: cKDTree, normals: Array, chances: Array, yaw: float) -> Mirror:
    """The plane facing about `yaw` in which the seen points best reflect onto the likely surface, and each other."""
    chosen = spread(seen.n, 300)
    points, normal = seen.data[chosen], np.array([np.cos(yaw), np.sin(yaw), 0])
    likely = np.flatnonzero(chances > 0.3)
    middle = (voxels.CENTRES[likely] if len(likely) else points) @ normal
    offsets = (middle.min() + middle.max()) / 2 + np.linspace(-1.5, 1.5, 13)
    images = points - 2 * (points @ normal - offsets[:, None])[..., None] * normal
    support = chances.ravel()[voxels.flat_cells(images.reshape(-1, 3))].reshape(len(offsets), -1).mean(axis=1)
    weights = np.maximum(support - 0.9 * support.max(), 1e-9)
    mirror = Mirror(normal, float(offsets @ weights / weights.sum()))
    for _ in range(3):
        images = mirror.reflect(points)
        distances, nearest = seen.query(images, distance_upper_bound=_PAIRED)
        paired = np.isfinite(distances)
        facing, pivot = normals[nearest[paired]], points.mean(axis=0)
        pivot = pivot - (pivot @ mirror.normal - mirror.offset) * mirror.normal
        gaps = ((seen.data[nearest[paired]] - images[paired]) * facing).sum(axis=1)
        # Shifting or turning the plane moves an image twice as far. Turns are scaled to the object's radius.
        arms = (images[paired] - pivot) / 10
        slopes = 2 * np.column_stack([facing @ mirror.normal, arms[:, 0] * facing[:, 1] - arms[:, 1] * facing[:, 0]])
        shift, turn = np.linalg.solve(slopes.T @ slopes + 4 * _STIFFNESS * np.eye(2), slopes.T @ gaps)
        yaw += turn / 10
        normal = np.array([np.cos(yaw), np.sin(yaw), 0])
        mirror = Mirror(normal, float(pivot @ normal + shift))
    return mirror
