"""Planes in clouds with normals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.results import Array

_TRIALS, _JUDGES = 48, 600


@dataclass(frozen=True, eq=False)
class Plane:
    normal: Array  # (3,) unit
    offset: float
    size: int  # how many points it was fitted to

    def heights(self, points: Array) -> Array:
        return points @ self.normal - self.offset


def fit_plane(points: Array, side: Array, accuracy: Array) -> Plane:
    """The least-squares plane that faces `side`. Each point's `accuracy` is one over its standard deviation."""
    centre = accuracy**2 @ points / (accuracy @ accuracy)
    spread = (points - centre) * accuracy[:, None]
    normal = np.linalg.eigh(spread.T @ spread)[1][:, 0]
    normal = normal * np.copysign(1, normal @ side)
    return Plane(normal, float(centre @ normal), len(points))


def find_planes(points: Array, normals: Array, tolerance: Array, count: int, least: int) -> list[Plane]:
    """Up to `count` planes of `least` points or more, the largest about first. Give the points in random order."""
    planes: list[Plane] = []
    for _ in range(count):
        if len(points) < least:
            break
        trials, judges = normals[:_TRIALS], slice(_JUDGES)
        gaps = points[judges] @ trials.T - (points[:_TRIALS] * trials).sum(axis=1)
        best = ((np.abs(gaps) < 2 * tolerance[judges, None]) & (normals[judges] @ trials.T > 0.8)).sum(axis=0).argmax()
        plane = Plane(trials[best], float(points[best] @ trials[best]), 1)
        for slack in (2, 2, 1.5, 1):
            on = (np.abs(plane.heights(points)) < slack * tolerance) & (normals @ plane.normal > 0.7)
            if on.sum() < 4:
                return planes
            plane = fit_plane(points[on], plane.normal, 1 / tolerance[on])
        if plane.size >= least:
            planes.append(plane)
        rest = ~on & (np.abs(plane.heights(points)) > 1.5 * tolerance)
        points, normals, tolerance = points[rest], normals[rest], tolerance[rest]
    return planes
