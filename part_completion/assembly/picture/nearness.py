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
        return cls(_marked(np.zeros(_CELLS**3, np.uint8), points))

    def including(self, points: Array) -> Nearness:
        return Nearness(_marked(self.cells.copy(), points))

    def at(self, points: Array) -> Array:
        return self.under(np.eye(4), points.reshape(-1, 3)).reshape(points.shape[:-1])

    def under(self, poses: Array, points: Array) -> Array:
        """(..., N) at the images of (N, 3) points under each of (..., 4, 4) poses."""
        found, flat = np.zeros((*poses.shape[:-2], len(points)), np.uint8), poses.reshape(-1, 4, 4).astype(np.float32)
        inputs = flat, np.ascontiguousarray(points, np.float32), self.cells
        _look_up("cpu", len(flat), *inputs, out=(found.reshape(len(flat), -1),))
        return found


def _marked(cells: Array, points: Array) -> Array:
    _mark("cpu", len(points), np.ascontiguousarray(points, np.float32), out=(cells,))
    return cells


@inlined
def _step(offset: float) -> int:
    return int(min(max(offset * (1 / _PITCH) + _CELLS / 2, 1.0), _CELLS - 2.0))


@inlined
def _cell(x: float, y: float, z: float) -> int:
    return (_step(x) * _CELLS + _step(y)) * _CELLS + _step(z)


@Kernel.light(10**9)  # on one core: neighbours write to the same cells
def _mark(i: int, points: Array, cells: Array) -> None:
    cell = _cell(points[i, 0], points[i, 1], points[i, 2])
    if cells[cell] < 2:
        for x in range(cell - _CELLS**2, cell + 2 * _CELLS**2, _CELLS**2):
            for y in range(x - _CELLS, x + 2 * _CELLS, _CELLS):
                for z in range(y - 1, y + 2):
                    cells[z] = max(cells[z], 1)
        cells[cell] = 2


@Kernel.light(500)
def _look_up(i: int, poses: Array, points: Array, cells: Array, found: Array) -> None:
    a, b, c = poses[i, 0], poses[i, 1], poses[i, 2]
    for j in range(points.shape[0]):
        x, y, z = points[j, 0], points[j, 1], points[j, 2]
        u, v = a[0] * x + a[1] * y + a[2] * z + a[3], b[0] * x + b[1] * y + b[2] * z + b[3]
        found[i, j] = cells[_cell(u, v, c[0] * x + c[1] * y + c[2] * z + c[3])]
