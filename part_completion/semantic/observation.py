"""What the network is shown of an object. Training and inference both come through here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from part_completion.geometry import voxels
from part_completion.geometry.voxels import Grid
from part_completion.results import Array
from part_completion.scene.sightings import FREE, OCCUPIED, Sightings
from part_completion.semantic.axes import spread

_VIEWS = 4
_NEAR = 0.05  # metres between a point and the depth that shows it


def observe(points: Array, grid: Grid, sightings: Sightings, base: float | None) -> Array:
    """The grid of codes: seen surface, free space, and the unknown. What lies under the support counts as free."""
    codes, centres = voxels.voxelize_points(grid.from_world(points)), grid.to_world(voxels.CENTRES)
    free = _best_views(points, sightings).states(centres, 0.0) == FREE
    if base is not None:
        free |= centres @ grid.T_world_grid[:3, 2] < base
    return np.maximum(codes, (free * np.uint8(voxels.FREE)).reshape(voxels.SHAPE))


def _best_views(points: Array, sightings: Sightings) -> Sightings:
    """A few of the keyframes that show the object. More would cost time, and tell the network little else."""
    keyframes = sightings.keyframes
    if len(keyframes) <= _VIEWS:
        return sightings
    sample = points[spread(len(points), 60)]
    shown = np.array(
        [(replace(sightings, keyframes=(each,)).states(sample, _NEAR) == OCCUPIED).sum() for each in keyframes]
    )
    good = np.flatnonzero(shown >= shown.max() / 3)
    return replace(sightings, keyframes=tuple(keyframes[i] for i in good[spread(len(good), _VIEWS)]))
