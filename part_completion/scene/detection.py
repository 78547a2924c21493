"""Finds the objects in the map: remove the floor and the walls, and cluster what is left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import upright
from part_completion.results import Array
from part_completion.scene.clustering import connected, joined
from part_completion.scene.fusion import FINEST
from part_completion.scene.map import Scene
from part_completion.scene.sightings import depth_noise
from part_completion.scene.support import find_support
from part_completion.scene.surfel_kernels import SPACINGS_A_RANGE
from part_completion.scene.walls import wall_distances

MAX_CLUSTERS = 100
_MIN_POINTS = 15
_MIN_ANGLE = 0.03  # radians that a thing spans, at least


@dataclass(frozen=True, eq=False)
class Cluster:
    """What was seen of one object."""

    surface: Surface
    up: Array  # (3,) unit
    base: float | None  # its support is the plane `points @ up == base`; None if it has none


@dataclass(frozen=True, eq=False)
class Layout:
    up: Array  # (3,) unit
    clusters: tuple[Cluster, ...]  # the largest first
    base: float | None = None  # the floor is the plane `points @ up == base`; None if there is none


def detect(scene: Scene) -> Layout:
    if len(scene.surface) < _MIN_POINTS:
        return Layout(np.array([0.0, 0.0, 1.0]), ())
    support = find_support(scene)
    up, base = support.up, support.base
    if base is None and scene.cloud is not None:
        return Layout(up, (Cluster(scene.surface, up, None),))

    # How far each point is from the floor and the walls, in what the sensor can tell apart there.
    relief = np.full(len(scene.surface), np.inf)
    if base is not None:
        relief = (scene.surface.points @ up - base) / support.clearance
        raised = np.flatnonzero(relief > 1)
        tolerance = np.maximum(support.clearance[raised], 0.01 + 1.5 * depth_noise(scene.ranges[raised]))
        to_walls = wall_distances(scene.surface[raised], tolerance, up, base, scene.sightings)
        relief[raised] = np.minimum(relief[raised], to_walls)
    kept = np.flatnonzero(relief > 1)
    surface, ranges, relief = scene.surface[kept], scene.ranges[kept], relief[kept]

    points, reach = surface.points, _reach(scene, ranges)
    pieces = [piece for piece in connected(points, reach) if np.count_nonzero(relief[piece] > 1.5) > 0.3 * len(piece)]
    things = joined(pieces, points, reach, upright(up), base, scene.sightings)
    things = [
        thing
        for thing in sorted(things, key=len, reverse=True)
        if len(thing) >= _MIN_POINTS and np.ptp(points[thing], axis=0).max() > _MIN_ANGLE * ranges[thing].min()
    ]
    return Layout(up, tuple(Cluster(surface[thing], up, base) for thing in things[:MAX_CLUSTERS]), base)


def _reach(scene: Scene, ranges: Array) -> Array:
    """(N,) the widest gap that the map leaves in an unbroken surface."""
    if scene.cloud is not None:
        return np.full(len(ranges), 3 * scene.voxel)
    return np.clip(2 * ranges / SPACINGS_A_RANGE, 2 * scene.voxel / FINEST, 2.7 * scene.voxel)
