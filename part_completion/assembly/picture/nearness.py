"""A quick test of whether points, in the scan's unit of length, lie on a surface."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from part_completion.results import Array

_PITCH, _CELLS = 0.011, 160
_AROUND = np.array(list(product((-1, 0, 1), repeat=3))) @ [_CELLS**2, _CELLS, 1]


@dataclass(frozen=True, eq=False)
class Nearness:
    """A grid that is 2 on a surface, 1 beside it and 0 elsewhere."""

    cells: Array

    @classmethod
    def of(cls, points: Array) -> Nearness:
        return cls(np.zeros(_CELLS**3, np.uint8)).including(points)

    def including(self, points: Array) -> Nearness:
        cells, on = np.zeros_like(self.cells), np.unique(_keys(points))
        for offset in _AROUND:
            cells[on + offset] = 1
        cells[on] = 2
        return Nearness(np.maximum(cells, self.cells))

    def at(self, points: Array) -> Array:
        return self.cells[_keys(points)]


def _keys(points: Array) -> Array:
    cells = np.clip(points / _PITCH + _CELLS / 2, 1, _CELLS - 2).astype(np.int32)
    return (cells[..., 0] * _CELLS + cells[..., 1]) * _CELLS + cells[..., 2]
