"""Tells walls from the sides of furniture: a wall runs out of the picture, and is larger or has nothing behind it."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.planes import find_planes
from part_completion.geometry.poses import transform, unit
from part_completion.results import Array
from part_completion.scene.map import Scene
from part_completion.scene.sightings import Sightings

_SAMPLE = 2000
_CELL = 0.1  # metres
_MIN_WIDTH, _MIN_AREA = 0.6, 0.3  # metres and square metres
_LARGEST = 2.2  # metres: few products are taller, or wider
_DOORWAY = 1.0  # metres: a wider gap ends a wall
_EDGE_ON = 0.15  # cosine: a sheet of smeared depth runs along the lines of sight
_MAX_BEHIND = 0.03  # share of the scene


def wall_distances(raised: Surface, tolerance: Array, up: Array, base: float, scene: Scene) -> Array:
    """(N,) how far each point is from the nearest wall, in its own `tolerance`; infinite where there is none."""
    points, distances = raised.points, np.full(len(raised), np.inf)
    if not _unbounded(points[:: len(points) // 500 + 1], up, base, scene).any():
        return distances
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(np.abs(raised.normals @ up) < 0.5))[:_SAMPLE]
    normals, everything = raised.normals[chosen], scene.surface.points[:: len(scene.surface) // _SAMPLE + 1]
    if scene.cloud is not None:
        normals = normals * np.sign(((points.mean(axis=0) - points[chosen]) * normals).sum(axis=1, keepdims=True))
    for plane in find_planes(points[chosen], normals, tolerance[chosen], count=10, least=30):
        if abs(plane.normal @ up) > 0.2:
            continue
        gaps = np.abs(plane.heights(points)) / tolerance
        on = np.flatnonzero(gaps < 1)
        on = on[np.abs(raised.normals[on] @ plane.normal) > 0.8]
        if len(on) == 0 or scene.sightings.facing(points[on].mean(axis=0)[None], plane.normal[None]) < _EDGE_ON:
            continue
        outermost = (plane.heights(everything) < -0.15 - tolerance[on].max()).mean() < _MAX_BEHIND
        along = unit(np.cross(up, plane.normal))
        for start, end, size in _stretches(points[on], along, up, base, scene):
            if outermost or size > _LARGEST:
                beside = np.abs(points @ along - (start + end) / 2) < (end - start) / 2 + 2 * _CELL
                distances = np.where(beside, np.minimum(distances, gaps), distances)
    return distances


def _stretches(points: Array, along: Array, up: Array, base: float, scene: Scene) -> list[tuple[float, float, float]]:
    """The start and end in the direction `along`, and the size, of each wide run of a plane whose top is unseen."""
    places, heights = points @ along, points @ up - base
    columns, rows = np.floor(places / _CELL).astype(np.int64), (heights / _CELL).astype(np.int64)
    _, cells, counts = np.unique(columns * 4096 + rows, return_index=True, return_counts=True)
    cells = cells[counts >= 4]
    return [
        (places[run].min(), places[run].max(), max(heights[run].max(), len(np.unique(columns[run])) * _CELL))
        for run in np.split(cells, np.flatnonzero(np.diff(columns[cells]) > _DOORWAY / _CELL) + 1)
        if len(run) * _CELL**2 >= _MIN_AREA
        and len(np.unique(columns[run[_unbounded(points[run], up, base, scene)]])) * _CELL >= _MIN_WIDTH
    ]


def _unbounded(points: Array, up: Array, base: float, scene: Scene) -> Array:
    """(N,) whether the space just above each point is too high for furniture, or outside every image."""
    return ~pictured(points + 2 * _CELL * up, scene.sightings) | (points @ up - base > _LARGEST)


def pictured(points: Array, sightings: Sightings) -> Array:
    """(N,) whether each point is within some image. A cloud that came without a camera has no edge."""
    within = np.full(len(points), not sightings.keyframes)
    for keyframe in sightings.keyframes:
        (u, v, z), (height, width) = transform(keyframe.camera, points).T, keyframe.frame.depth.shape
        within |= (np.abs(u - z * width / 2) < 0.49 * z * width) & (np.abs(v - z * height / 2) < 0.47 * z * height)
    return within
