"""The frames in which a shape is square: parts are mostly fitted with these lined up."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.poses import unit
from part_completion.results import Array

_PARALLEL = np.cos(np.radians(6))


def square_frames(points: Array, normals: Array, up: Array | None = None) -> tuple[Array, Array]:
    """(K, 3, 3) frames, as columns, led by the commonest normals or by the spread; and the share of normals on each.

    Given `up`, every frame has it as its z.
    """
    directions = np.vstack([_modes(normals), np.linalg.eigh(np.cov(points.T))[1].T])
    leads = directions if up is None else up[None]
    lead, second = np.nonzero(np.abs(leads @ directions.T) < 0.75)
    z = leads[lead]
    y = unit(np.cross(z, directions[second]))
    frames = np.stack([np.cross(y, z), y, z], axis=2)
    alignment = np.abs(normals[:600] @ frames).max(axis=2)
    return frames, np.clip((alignment - _PARALLEL) / (1 - _PARALLEL), 0, 1).mean(axis=1)


def _modes(normals: Array, count: int = 5) -> Array:
    left, modes = normals[:1500], []
    while len(modes) < count and len(left) > 10:
        mode = left[(np.abs(left[:100] @ left.T) > _PARALLEL).sum(axis=1).argmax()]
        for _ in range(2):
            along = left @ mode
            near = np.abs(along) > _PARALLEL
            mode = unit(np.median(left[near] * np.sign(along[near, None]), axis=0)) if near.any() else mode
        modes.append(mode)
        left = left[np.abs(left @ mode) < 0.95]
    return np.reshape(modes, (-1, 3))
