"""Which of the things in the scene may be the assembly."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.picture.scan import Scan
from part_completion.geometry.clouds import Surface, cell_keys
from part_completion.scene.detection import Cluster, Layout
from part_completion.scene.map import Scene

_MAX_SUBJECTS = 4
_MIN_POINTS = 100
_FINENESS = 120  # surfels along its longest side


def subjects(scene: Scene, layout: Layout, longest_part: float) -> Iterator[tuple[Surface, Scan]]:
    """The largest things first: each with the pieces near it, whose joints may be hidden or missing, then alone."""
    tried: list[set[Cluster]] = []
    for cluster in layout.clusters:
        bounds = _bounds([cluster])
        size = np.ptp(bounds, axis=0).max()
        if size > 40 * longest_part or len(tried) >= _MAX_SUBJECTS:
            continue
        within = {c for c in layout.clusters if _apart(bounds, _bounds([c])) < 0.02 * size}
        near = {c for c in layout.clusters if _apart(bounds, _bounds([c])) < 0.5 * size}
        for group in (near, within):
            if group not in tried and not any(
                group < earlier for earlier in tried if cluster is not layout.clusters[0]
            ):
                tried.append(group)
                surface = _finely(scene, layout, group)
                if len(surface) >= _MIN_POINTS:
                    yield surface, Scan.of(surface, layout.up, cluster.base, scene.sightings)


def _bounds(clusters: list[Cluster]) -> np.ndarray:
    points = np.vstack([cluster.surface.points for cluster in clusters])
    return np.array([points.min(axis=0), points.max(axis=0)])


def _apart(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(np.maximum(np.maximum(a[0] - b[1], b[0] - a[1]), 0)))


def _finely(scene: Scene, layout: Layout, group: set[Cluster]) -> Surface:
    bounds = _bounds(list(group))
    size = np.ptp(bounds, axis=0).max()
    surface = scene.finely(bounds + [[-0.05 * size], [0.05 * size]], size / _FINENESS)
    if layout.base is not None:
        heights = surface.points @ layout.up - layout.base
        # What lies on the floor can only raise these, so the lowest give the floor's level and its noise.
        lowest = heights[heights < 0.002 + 0.01 * size]
        low, level = np.quantile(lowest, [0.03, 0.4]) if len(lowest) > _MIN_POINTS else (-0.002, 0.0)
        surface = surface[heights > level + 0.001 + 2.5 * (level - low)]
    others = [
        cluster.surface.points
        for cluster in layout.clusters
        if cluster not in group and _apart(bounds, _bounds([cluster])) < 0.06 * size
    ]
    if others:
        own = np.vstack([cluster.surface.points for cluster in group])
        surface = surface[cKDTree(np.vstack([own, *others])).query(surface.points)[1] < len(own)]
    if not scene.sightings.keyframes:
        return surface
    # Specks of floor and flying pixels would stretch its bounds.
    _, cells, counts = np.unique(
        cell_keys(surface.points, 5 * size / _FINENESS), return_inverse=True, return_counts=True
    )
    return surface[counts[cells] > 2]
