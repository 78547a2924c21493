"""A quick test of whether points, in the scan's unit of length, lie on a surface."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.kernel import Kernel, inlined
from part_completion.results import Array

_PITCH, _CELLS = 0.011, 160


@dataclass(frozen=True, eq=False)
class Nearness:
    """A grid that is 2 on a surface, 1 beside it and 0 elsewhere."""

    cells: Array

    @classmethod
    def of(cls, points: Array) -> Nearness:
        return cls(np.zeros(_CELLS**3, np.uint8)).including(points)

    def including(self, points: Array) -> Nearness:
        cells = self.cells.copy()
        _mark("cpu", len(points), np.ascontiguousarray(points, np.float32), out=(cells,))
        return Nearness(cells)

    def at(self, points: Array) -> Array:
        found = np.zeros(points.shape[:-1], np.uint8)
        flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        _look_up("cpu", len(flat), flat, self.cells, out=(found.ravel(),))
        return found


@inlined
def _cell(points: Array, i: int) -> int:
    cell = 0
    for axis in range(3):
        cell = cell * _CELLS + int(min(max(points[i, axis] / _PITCH + _CELLS / 2, 1), _CELLS - 2))
    return cell


@Kernel.light(10**9)  # on one core: neighbours write to the same cells
def _mark(i: int, points: Array, cells: Array) -> None:
    cell = _cell(points, i)
    if cells[cell] < 2:
        for x in range(cell - _CELLS**2, cell + 2 * _CELLS**2, _CELLS**2):
            for y in range(x - _CELLS, x + 2 * _CELLS, _CELLS):
                for z in range(y - 1, y + 2):
                    cells[z] = max(cells[z], 1)
        cells[cell] = 2


@Kernel.light(200_000)
def _look_up(i: int, points: Array, cells: Array, found: Array) -> None:
    found[i] = cells[_cell(points, i)]
