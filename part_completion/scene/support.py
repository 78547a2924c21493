"""Planes, and which of them things stand on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.results import Array

_SAMPLE, _TRIALS, _MAX_PLANES = 4000, 96, 8


@dataclass(frozen=True, eq=False)
class Plane:
    normal: Array  # (3,) unit
    offset: float
    share: float  # of the surface that lies on it

    def heights(self, points: Array) -> Array:
        return points @ self.normal - self.offset


def find_planes(surface: Surface, tolerance: Array) -> list[Plane]:
    """The largest planes, each facing the way its points do."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(surface))[:_SAMPLE]
    points, normals, tolerance = surface.points[chosen], surface.normals[chosen], tolerance[chosen]
    planes: list[Plane] = []
    while len(planes) < _MAX_PLANES and len(points) > 0.03 * len(chosen) + 10:
        trials = normals[:_TRIALS]
        gaps = points @ trials.T - (points[:_TRIALS] * trials).sum(axis=1)
        fits = (np.abs(gaps) < tolerance[:, None]) & (np.abs(normals @ trials.T) > 0.8)
        best = fits.sum(axis=0).argmax()
        on = fits[:, best]
        for _ in range(4):
            if on.sum() < 10:
                return planes
            centre = points[on].mean(axis=0)
            normal = np.linalg.eigh(np.cov(points[on].T))[1][:, 0]
            normal = normal * np.copysign(1, normal @ trials[best])
            near = np.abs((points - centre) @ normal) < tolerance
            on = near & (np.abs(normals @ normal) > 0.7)
        planes.append(Plane(normal, float(centre @ normal), on.sum() / len(chosen)))
        points, normals, tolerance = points[~near], normals[~near], tolerance[~near]
    return planes
