"""Tells walls from the sides of furniture: a wall is wide, and nobody has seen the top of it."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.planes import find_planes
from part_completion.geometry.poses import transform, unit
from part_completion.results import Array
from part_completion.scene.sightings import FREE, Sightings

_SAMPLE = 2000
_CELL = 0.1  # metres
_MIN_WIDTH, _MIN_AREA = 0.6, 0.3  # metres and square metres
_LARGEST = 2.2  # metres: few products are taller, or wider
_DOORWAY = 1.0  # metres: a wider gap ends a wall


def wall_distances(surface: Surface, tolerance: Array, up: Array, base: float, sightings: Sightings) -> Array:
    """(N,) how far each point is from the nearest wall, in its own `tolerance`; infinite where there is none."""
    points, distances = surface.points, np.full(len(surface), np.inf)
    if len(points) == 0 or not _unbounded(points[:: len(points) // 500 + 1], up, base, sightings).any():
        return distances
    upright = np.flatnonzero(np.abs(surface.normals @ up) < 0.5)
    chosen = np.random.default_rng(0).permutation(upright)[:_SAMPLE]
    normals = surface.normals[chosen]
    if not sightings.keyframes:
        normals = normals * np.sign(((points.mean(axis=0) - points[chosen]) * normals).sum(axis=1, keepdims=True))
    for plane in find_planes(points[chosen], normals, tolerance[chosen], count=10, least=30):
        if abs(plane.normal @ up) < 0.2:
            along, gaps = unit(np.cross(up, plane.normal)), np.abs(plane.heights(points)) / tolerance
            on = np.flatnonzero((gaps < 1) & (np.abs(surface.normals @ plane.normal) > 0.7))
            for start, end in _stretches(points[on], along, up, base, sightings):
                beside = np.abs(points @ along - (start + end) / 2) < (end - start) / 2 + 2 * _CELL
                distances[beside] = np.minimum(distances[beside], gaps[beside])
    return distances


def _stretches(points: Array, along: Array, up: Array, base: float, sightings: Sightings) -> list[tuple[float, float]]:
    """Between which distances in the level direction `along` the points of an upright plane are a wall."""
    places, heights = points @ along, points @ up - base
    columns, rows = np.floor(places / _CELL).astype(np.int64), (heights / _CELL).astype(np.int64)
    _, cells, counts = np.unique(columns * 4096 + rows, return_index=True, return_counts=True)
    cells, found = cells[counts >= 4], []
    for run in np.split(cells, np.flatnonzero(np.diff(columns[cells]) > _DOORWAY / _CELL) + 1):
        if len(run) * _CELL**2 < _MIN_AREA:
            continue
        if len(np.unique(columns[run[_unbounded(points[run], up, base, sightings)]])) * _CELL < _MIN_WIDTH:
            continue
        start, end = places[run].min(), places[run].max()
        # The side of a tall cupboard runs out of the picture too, but the camera sees past its edge.
        ends = [points[run] + np.outer(at - places[run], along) for at in (start - 2 * _CELL, end + 2.5 * _CELL)]
        larger_than_furniture = max(end - start, heights[run].max()) > _LARGEST
        if larger_than_furniture or all((sightings.states(each, 0.0) == FREE).mean() < 0.3 for each in ends):
            found.append((start, end))
    return found


def _unbounded(points: Array, up: Array, base: float, sightings: Sightings) -> Array:
    """(N,) whether the space just above each point is too high for furniture, or outside every image."""
    above, pictured = points + 2 * _CELL * up, np.full(len(points), not sightings.keyframes)
    for keyframe in sightings.keyframes:
        (u, v, z), (height, width) = transform(keyframe.camera, above).T, keyframe.frame.depth.shape
        pictured |= (np.abs(u - z * width / 2) < 0.49 * z * width) & (np.abs(v - z * height / 2) < 0.47 * z * height)
    return ~pictured | (points @ up - base > _LARGEST)
