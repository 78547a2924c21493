"""What the network is shown of an object. Training and inference both come through here."""

from __future__ import annotations

import numpy as np

from part_completion.geometry import voxels
from part_completion.geometry.voxels import Grid
from part_completion.results import Array
from part_completion.scene.sightings import FREE, Sightings


def observe(points: Array, grid: Grid, sightings: Sightings, base: float | None) -> Array:
    """The grid of codes: seen surface, free space, and the unknown. What lies under the support counts as free."""
    codes, centres = voxels.voxelize_points(grid.from_world(points)), grid.to_world(voxels.CENTRES)
    free = sightings.states(centres, 0.0) == FREE
    if base is not None:
        free |= centres @ grid.T_world_grid[:3, 2] < base
    return np.maximum(codes, (free * np.uint8(voxels.FREE)).reshape(voxels.SHAPE))
