"""A part as a few points that show, which can be moved a little and compared without being drawn again."""

from __future__ import annotations

import numpy as np

from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.pixels import picked
from part_completion.assembly.picture.rendering import draw
from part_completion.geometry.kernel import Kernel, Resident, zeros
from part_completion.results import Array

_SIDE = 64
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T * 2 - 1


def sprites_of(candidates: Candidates, which: Array, cameras: Array, count: int) -> Resident:
    """(B, count, 7) points spread over what shows of each candidate in its camera, for `rendering.estimate`."""
    device, cameras = candidates.device, cameras.copy()
    scaled = (candidates.halves[which, None] * _CORNERS) @ cameras[..., :3].swapaxes(1, 2) + cameras[:, None, :, 3]
    corners = scaled[..., :2] / np.maximum(scaled[..., 2:], 0.05)
    low, zoom = corners.min(axis=1), (_SIDE - 1) / np.maximum(np.ptp(corners, axis=1), 2)
    cameras[:, :2] = zoom[..., None] * (cameras[:, :2] - low[..., None] * cameras[:, 2:])
    near, face = draw(candidates.triangles, candidates.spans[which], cameras, _SIDE, device)
    back, sprites = np.linalg.inv(cameras[..., :3]), zeros(device, (len(which), count, 7), np.float32)
    lenses = np.dstack([back, -back @ cameras[..., 3:]]), count * zoom.prod(axis=1)
    _read(device, len(which), near, face, *picked(device, near, count), candidates.normals, *lenses, out=(sprites,))
    return sprites


@Kernel.light(500)
def _read(
    i: int,
    near: Array,
    face: Array,
    picks: Array,
    totals: Array,
    normals: Array,
    backs: Array,
    magnified: Array,
    sprites: Array,
) -> None:
    """`backs` holds the inverse of each camera's turn, then its eye."""
    for k in range(picks.shape[1]):
        u, v, sprite, facing = picks[i, k] % _SIDE, picks[i, k] // _SIDE, sprites[i, k], 0.0
        depth, normal = 1 / max(near[i, v, u], 1e-3), normals[face[i, v, u]]
        for axis in range(3):
            ray = backs[i, axis, 0] * u + backs[i, axis, 1] * v + backs[i, axis, 2]
            sprite[axis], facing = backs[i, axis, 3] + ray * depth, facing + ray * normal[axis]
        for axis in range(3):
            sprite[3 + axis] = -normal[axis] if facing > 0 else normal[axis]
        sprite[6] = totals[i] / magnified[i] * depth * depth
