"""Finds the objects in the map: remove the floor and the walls, and cluster what is left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import upright
from part_completion.results import Array
from part_completion.scene.clustering import FAINT, Clutter, joined, passing, unsmeared, with_flat_things
from part_completion.scene.fusion import FINEST
from part_completion.scene.map import Scene
from part_completion.scene.sightings import depth_noise
from part_completion.scene.support import find_support
from part_completion.scene.surfel_kernels import SPACINGS_A_RANGE
from part_completion.scene.tables import separated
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

    # How far each point is from the floor, and from the walls, in what the sensor can tell apart there.
    relief = np.full(len(scene.surface), np.inf)
    if base is not None:
        relief = (scene.surface.points @ up - base) / support.clearance
    kept = np.flatnonzero(relief > FAINT)
    ground = scene.surface.colours[::50][np.abs(relief[::50]) < 1]
    surface, ranges, clearance, relief = scene.surface[kept], scene.ranges[kept], support.clearance[kept], relief[kept]
    apart = relief
    if base is not None:
        tolerance = np.maximum(clearance, 0.01 + 1.5 * depth_noise(ranges))
        to_walls = wall_distances(surface, tolerance, up, base, scene)
        relief, apart = np.where(to_walls > 2, relief, np.inf), np.minimum(relief, to_walls)

    clutter = Clutter(surface, _reach(scene, ranges), clearance, upright(up), base, scene.sightings)
    pieces = [piece for whole in clutter.connected(np.flatnonzero(apart > 1)) for piece in unsmeared(whole, clutter)]
    pieces = [piece for piece in pieces if (apart[piece] > 1.3).mean() > 0.4 and not passing(piece, clutter)]
    things = with_flat_things(joined(pieces, clutter), relief, ground, clutter)
    objects = [each for thing in things for each in ([(thing, 0.0)] if base is None else separated(thing, clutter))]
    clusters = [
        Cluster(surface[each], up, None if base is None else base + height)
        for each, height in sorted(objects, key=lambda entry: -len(entry[0]))
        if len(each) >= _MIN_POINTS and max(map(np.ptp, clutter.local[each].T)) > _MIN_ANGLE * ranges[each].min()
    ]
    return Layout(up, tuple(clusters[:MAX_CLUSTERS]), base)


def _reach(scene: Scene, ranges: Array) -> Array:
    """(N,) the widest gap that the map leaves in an unbroken surface."""
    if scene.cloud is not None:
        return np.full(len(ranges), 3 * scene.voxel)
    return np.clip(2 * ranges / SPACINGS_A_RANGE, 2 * scene.voxel / FINEST, 2.7 * scene.voxel)
