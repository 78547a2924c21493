"""An object's whole surface: what was seen, its mirror images, and what the network adds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry import voxels
from part_completion.geometry.poses import about_z
from part_completion.results import Array
from part_completion.scene.detection import Cluster
from part_completion.scene.sightings import FREE, Sightings
from part_completion.semantic.axes import spread
from part_completion.semantic.mirror import fit_mirror
from part_completion.semantic.reading import Reading
from part_completion.semantic.surface import Coverage, densified, dilated, surface_voxels

_SYMMETRIC = 0.85  # share of the reflected points that land near the likely surface
_SEEN_THROUGH = 0.06  # share of them that may land in free space
_PLAUSIBLE, _STRAY = 0.25, 0.1  # probabilities of surface


@dataclass(frozen=True, eq=False)
class Shape:
    points: Array  # (N, 3) in the world
    sources: Array  # (N,) the index of the cluster's point that each is, or -1 if it was not seen
    types: Array  # (N,) indices of PART_TYPES
    axes: Array  # (3, 3) x to the front, z up


def complete_shape(cluster: Cluster, reading: Reading, category: str, front: int, sightings: Sightings) -> Shape:
    grid, chances, yaw = reading.grid, reading.surface, reading.yaw(front)
    nearby = dilated(chances).ravel()
    seen = grid.from_world(cluster.surface.points)
    belonging = nearby[voxels.flat_cells(seen)]
    own = belonging >= min(_STRAY, belonging.max())
    seen, normals = seen[own], cluster.surface.normals[own] @ grid.T_world_grid[:3, :3]
    known, tree, coverage, turns = seen, cKDTree(seen, balanced_tree=False), Coverage(seen), []

    def open_space(coordinates: Array) -> Array:
        points = grid.to_world(coordinates)
        below = False if cluster.base is None else points @ cluster.up < cluster.base - grid.pitch / 4
        return (sightings.states(points, 0.0) == FREE) | below

    for facing in yaw + np.pi / 2, yaw:
        mirror = fit_mirror(tree, normals, chances, facing)
        trial = mirror.reflect(seen[spread(len(seen))])
        if (nearby[voxels.flat_cells(trial)] > 0.5).mean() > _SYMMETRIC and open_space(trial).mean() < _SEEN_THROUGH:
            images = mirror.reflect(known)
            images = images[voxels.inside(images) & (chances.ravel()[voxels.flat_cells(images)] > _PLAUSIBLE)]
            known = np.vstack([known, images[coverage.lacks(images)]])
            coverage.add(images)
            turns.append(np.angle(complex(*mirror.normal[:2]) * np.exp(-1j * facing)))

    likely = surface_voxels(chances).ravel()
    described = likely.copy()
    described[voxels.flat_cells(known)] = True
    cells = np.flatnonzero(described)
    offsets, owners = reading.describe(cells, category, front)
    guessed = densified((voxels.CENTRES[cells] + offsets)[likely[cells]])
    unseen = np.vstack([known[len(seen) :], guessed[coverage.lacks(guessed)]])
    unseen = unseen[~open_space(unseen)]

    types = np.zeros(voxels.SIDE**3, np.intp)
    types[cells] = owners
    return Shape(
        np.vstack([cluster.surface.points[own], grid.to_world(unseen)]),
        np.concatenate([np.flatnonzero(own), np.full(len(unseen), -1)]),
        types[voxels.flat_cells(np.vstack([seen, unseen]))],
        grid.T_world_grid[:3, :3] @ about_z(yaw + (np.mean(turns) if turns else 0)),
    )
