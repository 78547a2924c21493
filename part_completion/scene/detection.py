"""Finds the objects in the map: remove the floor and the walls, and cluster what is left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from part_completion.geometry.clouds import Surface
from part_completion.results import Array
from part_completion.scene.map import Scene
from part_completion.scene.sightings import depth_noise
from part_completion.scene.support import find_planes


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


def detect(scene: Scene) -> Layout:
    surface, up, base = scene.surface, np.array([0.0, 0.0, 1.0]), None
    if len(surface) < 10:
        return Layout(up, ())
    poses = np.array([each.frame.T_world_camera for each in scene.sightings.keyframes])
    if len(poses) == 0:
        return Layout(up, (Cluster(surface, up, None),))
    ranges = cKDTree(poses[:, :3, 3]).query(surface.points)[0]
    tolerance = 0.002 + 1.5 * depth_noise(ranges)
    planes = find_planes(surface, tolerance)
    kept, head = np.ones(len(surface), bool), -poses[:, :3, 1].mean(axis=0)
    floors = [p for p in planes if p.normal @ head > 0.3 or (scene.posed and p.normal[2] > 0.98)]
    if floors:
        floor = max(floors, key=lambda plane: plane.share)
        up, base = floor.normal, floor.offset
        kept = floor.heights(surface.points) > tolerance
    for plane in planes:
        on = np.abs(plane.heights(surface.points)) < 2 * tolerance
        if abs(plane.normal @ up) < 0.2 and on.sum() * scene.voxel**2 > 3:
            kept &= ~on
    surface, ranges = surface[kept], ranges[kept]
    pairs = cKDTree(surface.points).query_pairs(3 * scene.voxel, output_type="ndarray")
    graph = coo_matrix((np.ones(len(pairs), bool), pairs.T), shape=(len(surface),) * 2)
    labels = connected_components(graph, directed=False)[1]
    counts = np.bincount(labels)
    groups = [labels == label for label in np.argsort(-counts)[:20] if counts[label] >= 10]
    big = [g for g in groups if g.sum() * scene.voxel**2 > (0.07 * ranges[g].mean()) ** 2]
    return Layout(up, tuple(Cluster(surface[g], up, base) for g in big))
