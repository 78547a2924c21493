"""From the probabilities of voxels to points on a thin surface."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.voxels import SIDE
from part_completion.results import Array

_LIKELY, _RIDGE, _RIDGE_SUM = 0.45, 0.18, 0.5
_X, _Y, _Z = (SIDE + 1) ** 2, SIDE + 1, 1  # strides of a grid with a spare layer
_PATCHES = (0, _X), (0, _Y), (0, _Z), (0, _X, _Y, _X + _Y), (0, _X, _Z, _X + _Z), (0, _Y, _Z, _Y + _Z)


def surface_voxels(chances: Array) -> Array:
    """(32, 32, 32) bool. A face that is surely there, at an uncertain depth, is put where it is likeliest."""
    padded, kept, middle = np.pad(chances, 1), chances > _LIKELY, slice(1, -1)
    for axis in range(3):
        before, after = (
            padded[tuple(shifted if each == axis else middle for each in range(3))]
            for shifted in (slice(None, -2), slice(2, None))
        )
        kept |= (chances > np.maximum(np.maximum(before, after), _RIDGE)) & (before + chances + after > _RIDGE_SUM)
    return kept


def dilated(grid: Array) -> Array:
    """The greatest value within a voxel of each; scipy's maximum filter takes several times as long."""
    for _ in range(3):
        wider = grid.copy()
        np.maximum(wider[1:], grid[:-1], out=wider[1:])
        np.maximum(wider[:-1], grid[1:], out=wider[:-1])
        grid = wider.transpose(1, 2, 0)
    return grid


def densified(coordinates: Array) -> Array:
    """(N, 3) points, one to a voxel, and those midway between neighbours: a spacing of half a voxel."""
    cells = coordinates.astype(np.intp) @ (_X, _Y, _Z)
    index = np.full((SIDE + 1) ** 3, -1)
    index[cells] = np.arange(len(cells))
    points = [coordinates]
    for patch in _PATCHES:
        corners = index[np.add.outer(patch, cells)]
        points.append(coordinates[corners[:, corners.min(axis=0) >= 0]].mean(axis=0))
    return np.vstack(points)


class Coverage:
    """Where there are points already, to half a voxel."""

    def __init__(self, coordinates: Array) -> None:
        self._taken = np.zeros((2 * SIDE) ** 3, bool)
        self.add(coordinates)

    def add(self, coordinates: Array) -> None:
        self._taken[self._cells(coordinates)] = True

    def lacks(self, coordinates: Array) -> Array:
        return ~self._taken[self._cells(coordinates)]

    @staticmethod
    def _cells(coordinates: Array) -> Array:
        cells = np.clip(2 * coordinates, 0, 2 * SIDE - 1).astype(np.intp)
        return (cells[:, 0] * 2 * SIDE + cells[:, 1]) * 2 * SIDE + cells[:, 2]
