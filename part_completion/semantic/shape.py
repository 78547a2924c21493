"""An object's whole surface: what was seen, its mirror images, and what the network adds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry import voxels
from part_completion.geometry.poses import about_z
from part_completion.results import Array
from part_completion.scene.detection import Cluster
from part_completion.scene.sightings import FREE, Sightings
from part_completion.semantic.axes import spread
from part_completion.semantic.mirror import MirrorFinder
from part_completion.semantic.reading import Reading
from part_completion.semantic.surface import dilated, surface_octants, surface_voxels

_SYMMETRIC = 0.85  # share of the reflected points that land near the likely surface
_SEEN_THROUGH = 0.06  # share of them that may land in free space
_PLAUSIBLE, _STRAY = 0.25, 0.1  # probabilities of surface
_SOLE = 2  # voxels


@dataclass(frozen=True, eq=False)
class Shape:
    points: Array  # (N, 3) in the world, the seen ones first
    sources: Array  # (N,) the index of the cluster's point that each is, or -1 if it was not seen
    types: Array  # (N,) indices of PART_TYPES
    axes: Array  # (3, 3) x to the front, z up


def complete_shape(cluster: Cluster, reading: Reading, category: str, front: int, sightings: Sightings) -> Shape:
    grid, chances, yaw = reading.grid, reading.surface.ravel(), reading.yaw(front)
    nearby = dilated(reading.surface).ravel()
    seen = grid.from_world(cluster.surface.points)
    belonging = nearby[voxels.flat_cells(seen)]
    own = np.flatnonzero(belonging >= min(_STRAY, belonging.max()))
    seen, normals = seen.take(own, 0), cluster.surface.normals.take(own, 0) @ grid.T_world_grid[:3, :3]
    known, finder, turns = seen, MirrorFinder(seen, normals, chances), []
    taken = np.zeros(8 * voxels.SIDE**3, bool)  # the octants that have points already
    taken[voxels.flat_octants(seen)] = True
    floor = _foot(seen, reading) if cluster.base is None else cluster.base - grid.pitch / 4

    def open_space(points: Array) -> Array:
        return (sightings.states(points, 0.0) == FREE) | (points @ grid.T_world_grid[:3, 2] < floor)

    for facing in yaw + np.pi / 2, yaw:
        mirror = finder.fit(facing)
        trial = mirror.reflect(seen.take(spread(len(seen)), 0))
        symmetric = (nearby[voxels.flat_cells(trial)] > 0.5).mean() > _SYMMETRIC
        if symmetric and open_space(grid.to_world(trial)).mean() < _SEEN_THROUGH:
            images = mirror.reflect(known)
            places = voxels.flat_octants(images)
            new = voxels.inside(images) & (chances[places >> 3] > _PLAUSIBLE) & ~taken[places]
            known, taken[places[new]] = np.vstack([known, images.compress(new, 0)]), True
            turns.append(np.angle(complex(*mirror.normal[:2]) * np.exp(-1j * facing)))

    likely = surface_voxels(reading.surface).ravel()
    described = likely.copy()
    described[voxels.flat_cells(known)] = True
    cells = np.flatnonzero(described)
    filled, offsets, owners = reading.describe(cells, category, front)
    chosen = np.flatnonzero(surface_octants(filled) & likely[cells, None] & ~taken.reshape(-1, 8).take(cells, 0))
    centres = voxels.CENTRES.take(cells[chosen >> 3], 0) + voxels.OCTANTS.take(chosen & 7, 0)
    coordinates = np.vstack([known, centres + offsets.reshape(-1, 3).take(chosen, 0)])
    types = np.zeros((voxels.SIDE**3, 8), np.uint8)
    types[cells] = owners

    unseen = grid.to_world(coordinates[len(seen) :])
    hidden = ~open_space(unseen)
    return Shape(
        np.vstack([cluster.surface.points.take(own, 0), unseen.compress(hidden, 0)]),
        np.concatenate([own, np.full(hidden.sum(), -1)]),
        types.take(voxels.flat_octants(coordinates))[np.append(np.ones(len(seen), bool), hidden)],
        grid.T_world_grid[:3, :3] @ about_z(yaw + (np.mean(turns) if turns else 0)),
    )


def _foot(seen: Array, reading: Reading) -> float:
    """With no support in sight, an object that was seen down to about its sole ends there. Else nothing bounds it."""
    lowest = seen[seen[:, 2].argmin()]
    if (reading.surface[:, :, : max(int(lowest[2]) - _SOLE, 0)] > _PLAUSIBLE).any():
        return -np.inf
    return float(reading.grid.to_world(lowest[None])[0] @ reading.grid.T_world_grid[:3, 2])
