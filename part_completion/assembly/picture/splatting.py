"""Draws a cloud, a pixel for each point, in many cameras. A camera is a (3, 4) projection to (u z, v z, z)."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.kernel import Device, Kernel, Resident, inlined, zeros
from part_completion.results import Array

_HALF = np.float32(0.5)  # a plain number would make a sum float64
_RUN, _DEPTH_STEPS = 512, 100_000
_EMPTY, _INDEX = 2**62, 2**31 - 1
_HOLE = int(0.03 * _DEPTH_STEPS) << 32  # how much deeper than its neighbours a pixel is that looks between points
_CUDA_THREADS = 128


def splat(points: Resident, cameras: Array, side: int, device: Device) -> Resident:
    """(V, side, side): the index of the nearest of the float32 `points` in each pixel of each camera, or -1."""
    # On a GPU, each thread draws a share of the points in a z-buffer of its own, and these are then merged.
    count = len(cameras)
    shares = max(min(_CUDA_THREADS // count, len(points) // _RUN), 1) if device == "cuda" else 1
    shown, runs = zeros(device, (count, side, side), np.int32), zeros(device, (count * shares, 2, _RUN), np.int32)
    buffers = zeros(device, (count, shares, side * side + 1), np.int64)
    _splat(device, count * shares, points.ravel(), cameras.astype(np.float32), side, out=(runs, buffers))
    _merge(device, count * side * side * (shares > 1), out=(buffers,))
    _read_row(device, count * side, buffers, out=(shown,))
    return shown


@Kernel
def _splat(job: int, points: Array, cameras: Array, side: int, runs: Array, buffers: Array) -> None:
    """A pixel holds its point's depth above the point's number, less `_EMPTY`, so that the least is the nearest."""
    i, share, count = job // buffers.shape[1], job % buffers.shape[1], points.shape[0] // 3
    nearest, cells, depths = buffers[i, share], runs[job, 0], runs[job, 1]
    # In runs, since projecting can be vectorised and drawing cannot.
    for first in range(share * _RUN, count, buffers.shape[1] * _RUN):
        run = points[3 * first : 3 * min(first + _RUN, count)]
        _project_run(run, cameras[i], side, cells, depths)
        for j in range(run.shape[0] // 3):
            at = np.uint32(cells[j])
            nearest[at] = min(nearest[at], (np.int64(depths[j]) << 32) + first + j + 1 - _EMPTY)


@Kernel
def _merge(job: int, buffers: Array) -> None:
    i, at = job // (buffers.shape[2] - 1), job % (buffers.shape[2] - 1)
    for share in range(1, buffers.shape[1]):
        buffers[i, 0, at] = min(buffers[i, 0, at], buffers[i, share, at])


@Kernel.light(2000)
def _read_row(job: int, buffers: Array, shown: Array) -> None:
    side = shown.shape[1]
    i, row = job // side, job % side
    nearest, out = buffers[i, 0], shown[i, row]
    here = nearest[row * side : (row + 1) * side]
    for column in range(side):
        out[column] = (here[column] & _INDEX) - 1
    if 0 < row < side - 1:
        _close_gaps(nearest[(row - 1) * side : row * side], here, nearest[(row + 1) * side :], out)


@inlined
def _project_run(points: Array, c: Array, side: int, cells: Array, depths: Array) -> None:
    """What falls outside gets the cell after the last."""
    # In locals, or each write would have them read again.
    ux, uy, uz, uw, vx, vy, vz, vw = c[0, 0], c[0, 1], c[0, 2], c[0, 3], c[1, 0], c[1, 1], c[1, 2], c[1, 3]
    zx, zy, zz, zw = c[2, 0], c[2, 1], c[2, 2], c[2, 3]
    last, width = np.float32(side - 1), np.float32(side)
    for j in range(points.shape[0] // 3):
        px, py, pz = points[3 * j], points[3 * j + 1], points[3 * j + 2]
        z = zx * px + zy * py + zz * pz + zw
        u, v = (ux * px + uy * py + uz * pz + uw) / z, (vx * px + vy * py + vz * pz + vw) / z
        inside = (z > 0) & (u > 0) & (v > 0) & (u < last) & (v < last)
        cell = np.float32(np.int32(v + _HALF)) * width + np.float32(np.int32(u + _HALF))
        cells[j], depths[j] = np.int32(cell if inside else width * width), np.int32(z * np.float32(_DEPTH_STEPS))


@inlined
def _close_gaps(above: Array, here: Array, below: Array, shown: Array) -> None:
    for left in range(here.shape[0] - 2):
        own = best = here[left + 1]
        best = below[left] if max(below[left], above[left + 2]) + _HOLE < own else best
        best = below[left + 2] if max(below[left + 2], above[left]) + _HOLE < own else best
        best = below[left + 1] if max(below[left + 1], above[left + 1]) + _HOLE < own else best
        best = here[left + 2] if max(here[left + 2], here[left]) + _HOLE < own else best
        shown[left + 1] = (best & _INDEX) - 1
