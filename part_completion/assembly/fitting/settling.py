"""Settles hundreds of rough poses at once, through a table of the nearest surface that faces each way."""

from __future__ import annotations

import math

import numpy as np

from part_completion.assembly.fitting.voting import FACINGS
from part_completion.assembly.model import Model
from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Kernel, inlined, resident, zeros
from part_completion.geometry.poses import inverse, rigid
from part_completion.results import Array

_CELLS = 60  # along the model's diagonal
_REACH = 3  # cells


class Table:
    """Lengths in the kernels are in cells, from the model's centre."""

    def __init__(self, model: Model) -> None:
        self._model, self.cell, samples = model, model.diameter / _CELLS, model.samples
        shape = 2 * (np.ceil(model.half / self.cell).astype(int) + _REACH) + 1
        sites = np.column_stack([samples.points / self.cell, samples.normals, np.sqrt(samples.areas) / self.cell])
        nearest = resident(model.device, np.full((6, *shape), -1, np.int32))
        squares = resident(model.device, np.full((6, *shape), _REACH**2, np.float32))
        facing = np.ascontiguousarray(FACINGS @ samples.normals.T > 0.4)
        self._table = nearest, resident(model.device, sites)
        _fill(model.device, 6, self._table[1], facing, out=(nearest, squares))

    def settle(self, poses: Array, scan: Surface, widths: tuple[float, ...]) -> Array:
        """Point-to-plane steps on (K, 4, 4) poses, one for each of `widths`: how many cells off they may then be."""
        back, scan_arrays = self._in_cells(poses, scan)
        scratch = zeros(self._model.device, (len(poses), 7, 7))
        _settle(self._model.device, len(poses), *self._table, *scan_arrays, np.array(widths), out=(back, scratch))
        left, _, right = np.linalg.svd(back[:, :3, :3])
        return rigid(translation=scan.points[0]) @ inverse(rigid(left @ right, back[:, :3, 3] * self.cell))

    def explained(self, poses: Array, scan: Surface, weights: Array, width: float) -> Array:
        """(K, P) the weight of the scan's points that lie on each part, to within `width` metres."""
        back, scan_arrays = self._in_cells(poses, scan)
        sums, parts = np.zeros((len(poses), self._model.count)), self._model.samples.parts
        inputs = *self._table, *scan_arrays, back, parts, weights, width / self.cell
        _explain(self._model.device, len(poses), *inputs, out=(sums,))
        return sums

    def _in_cells(self, poses: Array, scan: Surface) -> tuple[Array, tuple[Array, Array]]:
        back = inverse(poses) @ rigid(translation=scan.points[0])
        back[:, :3, 3] /= self.cell
        return back, ((scan.points - scan.points[0]) / self.cell, scan.normals.astype(np.float64))


@Kernel
def _fill(facing: int, sites: Array, chosen: Array, nearest: Array, squares: Array) -> None:
    for s in range(sites.shape[0]):
        if not chosen[facing, s]:
            continue
        x = sites[s, 0] + nearest.shape[1] // 2
        y, z = sites[s, 1] + nearest.shape[2] // 2, sites[s, 2] + nearest.shape[3] // 2
        for a in range(int(x) - _REACH + 1, min(int(x) + _REACH + 1, nearest.shape[1])):
            for b in range(int(y) - _REACH + 1, min(int(y) + _REACH + 1, nearest.shape[2])):
                across = (a - x) ** 2 + (b - y) ** 2
                for c in range(int(z) - _REACH + 1, min(int(z) + _REACH + 1, nearest.shape[3])):
                    if across + (c - z) ** 2 < squares[facing, a, b, c]:
                        squares[facing, a, b, c], nearest[facing, a, b, c] = across + (c - z) ** 2, s


@inlined
def _turned(back: Array, k: int, vectors: Array, i: int) -> tuple[float, float, float]:
    x, y, z = vectors[i, 0], vectors[i, 1], vectors[i, 2]
    return (
        back[k, 0, 0] * x + back[k, 0, 1] * y + back[k, 0, 2] * z,
        back[k, 1, 0] * x + back[k, 1, 1] * y + back[k, 1, 2] * z,
        back[k, 2, 0] * x + back[k, 2, 1] * y + back[k, 2, 2] * z,
    )


@inlined
def _pair(
    nearest: Array, points: Array, normals: Array, back: Array, k: int, i: int
) -> tuple[int, float, float, float]:
    """The site that a scan point is paired with, or -1, and the point in the model."""
    x, y, z = _turned(back, k, points, i)
    x, y, z = x + back[k, 0, 3], y + back[k, 1, 3], z + back[k, 2, 3]
    a, b, c = x + nearest.shape[1] / 2, y + nearest.shape[2] / 2, z + nearest.shape[3] / 2
    if not (0 <= a < nearest.shape[1] and 0 <= b < nearest.shape[2] and 0 <= c < nearest.shape[3]):
        return -1, x, y, z
    nx, ny, nz = _turned(back, k, normals, i)
    axis, along = (0, nx) if abs(nx) > max(abs(ny), abs(nz)) else (1, ny) if abs(ny) > abs(nz) else (2, nz)
    return nearest[axis if along > 0 else axis + 3, int(a), int(b), int(c)], x, y, z


@inlined
def _offsets(sites: Array, s: int, x: float, y: float, z: float) -> tuple[float, float, float, float, float]:
    """A point's height over a site's plane; how far it lies past the site's patch; and that way, as a unit vector."""
    dx, dy, dz = x - sites[s, 0], y - sites[s, 1], z - sites[s, 2]
    height = dx * sites[s, 3] + dy * sites[s, 4] + dz * sites[s, 5]
    dx, dy, dz = dx - height * sites[s, 3], dy - height * sites[s, 4], dz - height * sites[s, 5]
    across = math.sqrt(dx * dx + dy * dy + dz * dz) + 1e-9
    return height, max(across - 0.6 - 0.6 * sites[s, 6], 0.0), dx / across, dy / across, dz / across


@inlined
def _add_row(
    sums: Array, k: int, x: float, y: float, z: float, nx: float, ny: float, nz: float, gap: float, weight: float
) -> None:
    row = (nx, ny, nz, y * nz - z * ny, z * nx - x * nz, x * ny - y * nx, -gap)
    for r in range(6):
        for c in range(r, 7):
            sums[k, r, c] += weight * row[r] * row[c]


@inlined
def _solve(sums: Array, k: int) -> None:
    """Solve the upper-triangular half of the damped normal equations. The step is left in the last column."""
    for r in range(6):
        sums[k, r, r] += 0.3 if r < 3 else 30.0
    for r in range(6):
        for below in range(r + 1, 6):
            factor = sums[k, r, below] / sums[k, r, r]
            for c in range(below, 7):
                sums[k, below, c] -= factor * sums[k, r, c]
    for r in range(5, -1, -1):
        for c in range(r + 1, 6):
            sums[k, r, 6] -= sums[k, r, c] * sums[k, c, 6]
        sums[k, r, 6] /= sums[k, r, r]


@Kernel
def _settle(
    k: int, nearest: Array, sites: Array, points: Array, normals: Array, widths: Array, back: Array, sums: Array
) -> None:
    for step in range(widths.shape[0]):
        for r in range(6):
            for c in range(7):
                sums[k, r, c] = 0
        for i in range(points.shape[0]):
            s, x, y, z = _pair(nearest, points, normals, back, k, i)
            if s >= 0:
                height, past, ux, uy, uz = _offsets(sites, s, x, y, z)
                weight = 1 / (1 + (height * height + 0.25 * past * past) / widths[step] ** 2) ** 2
                _add_row(sums, k, x, y, z, sites[s, 3], sites[s, 4], sites[s, 5], height, weight)
                if past > 0:
                    _add_row(sums, k, x, y, z, ux, uy, uz, past, weight)
        _solve(sums, k)
        wx, wy, wz = sums[k, 3, 6] / 2, sums[k, 4, 6] / 2, sums[k, 5, 6] / 2
        scale = 2 / (1 + wx * wx + wy * wy + wz * wz)  # Cayley's formula: an exact rotation with no sines
        for c in range(4):
            x, y, z = back[k, 0, c], back[k, 1, c], back[k, 2, c]
            px, py, pz = x + wy * z - wz * y, y + wz * x - wx * z, z + wx * y - wy * x
            back[k, 0, c] = x + scale * (wy * pz - wz * py)
            back[k, 1, c] = y + scale * (wz * px - wx * pz)
            back[k, 2, c] = z + scale * (wx * py - wy * px)
        for r in range(3):
            back[k, r, 3] += sums[k, r, 6]


@Kernel
def _explain(
    k: int,
    nearest: Array,
    sites: Array,
    points: Array,
    normals: Array,
    back: Array,
    parts: Array,
    weights: Array,
    width: float,
    sums: Array,
) -> None:
    for i in range(points.shape[0]):
        s, x, y, z = _pair(nearest, points, normals, back, k, i)
        if s >= 0:
            height, past, _, _, _ = _offsets(sites, s, x, y, z)
            sums[k, parts[s]] += weights[i] * max(1 - (height / width) ** 2 - past * past, 0.0)
