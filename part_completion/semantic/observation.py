"""What the network is shown of an object. Training and inference both come through here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from part_completion.geometry import voxels
from part_completion.geometry.kernel import Kernel, Rows, fetched, rows_of, zeros
from part_completion.geometry.voxels import FREE, SIDE, Grid
from part_completion.results import Array
from part_completion.scene.sightings import OCCUPIED, Sightings
from part_completion.semantic.axes import spread

_VIEWS = 4
_NEAR = 0.05  # metres between a point and the depth that shows it


def observe(points: Array, grid: Grid, sightings: Sightings, base: float | None) -> Array:
    """The grid of codes: seen surface, free space, and the unknown. What lies under the support counts as free."""
    free, device = zeros(sightings.device, SIDE**2, np.uint32), sightings.device
    for each in _best_views(points, sightings).keyframes:
        _see_through(device, SIDE**2, rows_of(each.camera @ grid.placement), each.sight[2], out=(free,))
    codes = FREE * np.unpackbits(fetched(free).view(np.uint8), bitorder="little").reshape(voxels.SHAPE)
    if base is not None:
        up = grid.T_world_grid[:3, 2]
        codes[:, :, np.arange(SIDE) + 0.5 < (base - up @ grid.placement[:3, 3]) / grid.pitch] = FREE
    return np.maximum(codes, voxels.voxelize_points(grid.from_world(points)))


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


@Kernel.light(SIDE**2)
def _see_through(column: int, camera: Rows, clear: Array, free: Array) -> None:
    """Sets a bit for each voxel of one column whose centre lies before an image's `clear` depth.

    It has no branch, so that the compiler takes many voxels at once; `Sightings.states` takes ten times as long.
    """
    half, zero = np.float32(0.5), np.float32(0)
    x, y = column // SIDE + 0.5, column % SIDE + 0.5
    u0, du = np.float32(camera[0] * x + camera[1] * y + camera[3]), np.float32(camera[2])
    v0, dv = np.float32(camera[4] * x + camera[5] * y + camera[7]), np.float32(camera[6])
    w0, dw = np.float32(camera[8] * x + camera[9] * y + camera[11]), np.float32(camera[10])
    right, bottom, through = np.float32(clear.shape[1]) - half, np.float32(clear.shape[0]) - half, 0
    for layer in range(SIDE):
        z = np.float32(layer) + half
        w = max(w0 + dw * z, np.float32(1e-6))
        u, v = (u0 + du * z) / w + half, (v0 + dv * z) / w + half
        near_u, near_v = min(max(u, zero), right), min(max(v, zero), bottom)
        through |= ((w < clear[np.int32(near_v), np.int32(near_u)]) & (u == near_u) & (v == near_v)) << layer
    free[column] |= through
