"""Which of the things in the scene may be the assembly."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from part_completion.assembly.picture.floor import off_the_floor
from part_completion.assembly.picture.scan import Scan
from part_completion.geometry.clouds import Surface
from part_completion.results import Array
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
            covered = cluster is not layout.clusters[0] and any(group < earlier for earlier in tried)
            if group not in tried and not covered:
                tried.append(group)
                surface = _finely(scene, layout, group)
                if len(surface) >= _MIN_POINTS:
                    yield surface, Scan.of(surface, layout.up, cluster.base, scene.sightings)


def _bounds(clusters: list[Cluster]) -> Array:
    points = np.vstack([cluster.surface.points for cluster in clusters])
    return np.array([points.min(axis=0), points.max(axis=0)])


def _apart(a: Array, b: Array) -> float:
    return float(np.linalg.norm(np.maximum(np.maximum(a[0] - b[1], b[0] - a[1]), 0)))


def _finely(scene: Scene, layout: Layout, group: set[Cluster]) -> Surface:
    bounds = _bounds(list(group))
    size = np.ptp(bounds, axis=0).max()
    surface = scene.finely(bounds + [[-0.05 * size], [0.05 * size]], size / _FINENESS)
    if layout.base is not None:
        surface = surface[off_the_floor(surface, scene.surface, layout.up, layout.base, size / _FINENESS)]
    others = [
        cluster.surface.points
        for cluster in layout.clusters
        if cluster not in group and _apart(bounds, _bounds([cluster])) < 0.06 * size
    ]
    if others:
        own = np.vstack([cluster.surface.points for cluster in group])
        surface = surface[cKDTree(np.vstack([own, *others])).query(surface.points)[1] < len(own)]
    if not scene.sightings.keyframes or len(surface) == 0:
        return surface
    # Specks of floor and flying pixels would stretch its bounds.
    cells = tuple(((surface.points - surface.points.min(axis=0)) * _FINENESS / size / 2.5).astype(int).T)
    grid = np.zeros([each.max() + 1 for each in cells], bool)
    grid[cells] = True
    pieces = ndimage.label(grid, np.ones((3, 3, 3)))[0][cells]
    return surface[np.bincount(pieces)[pieces] > 12 + 0.001 * len(surface)]
