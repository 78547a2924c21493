"""From the network's probabilities to a thin surface."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.voxels import SIDE
from part_completion.results import Array

_LIKELY, _RIDGE, _RIDGE_SUM = 0.85, 0.21, 0.5
_FILLED, _NEARLY_BEST = 0.5, 0.8
_WIDE = SIDE + 2
_STRIDES = _WIDE**2, _WIDE, 1  # of a grid with a margin


def surface_voxels(chances: Array) -> Array:
    """(32, 32, 32) bool. A face that is surely there, at an uncertain depth, is put where it is likeliest."""
    flat = _with_margin(chances)
    kept = flat > _LIKELY
    for step in _STRIDES:
        before, middle, after = flat[: -2 * step], flat[step:-step], flat[2 * step :]
        kept[step:-step] |= (
            (middle > before) & (middle > after) & (middle > _RIDGE) & (before + middle + after > _RIDGE_SUM)
        )
    return _without_margin(kept)


def surface_octants(chances: Array) -> Array:
    """(N, 8) bool, from the probabilities of the octants of N voxels. Each voxel keeps one at least."""
    best = np.ascontiguousarray(chances.T).max(axis=0)
    return chances >= np.minimum(_NEARLY_BEST * best, _FILLED)[:, None]


def dilated(grid: Array) -> Array:
    """The greatest value within a voxel of each; scipy's maximum filter takes many times as long."""
    flat = _with_margin(grid)
    for step in _STRIDES:
        flat[step:-step] = np.maximum(np.maximum(flat[: -2 * step], flat[2 * step :]), flat[step:-step])
    return _without_margin(flat)


def _with_margin(grid: Array) -> Array:
    """Flat, so that a shift along any axis is one slice: numpy is slow over short rows."""
    wide = np.zeros((_WIDE,) * 3, grid.dtype)
    wide[1:-1, 1:-1, 1:-1] = grid
    return wide.ravel()


def _without_margin(flat: Array) -> Array:
    return flat.reshape((_WIDE,) * 3)[1:-1, 1:-1, 1:-1]
