"""Fuses depth images into surfels: points with normals, averaged along the camera's rays.

Unlike a signed distance field, surfels keep both faces of a thin board and the whole of a thin leg.
"""

from __future__ import annotations

from itertools import product

import numba
import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Device, Resident, fetched, rows_of, zeros
from part_completion.geometry.poses import transform
from part_completion.results import Array
from part_completion.scene import surfel_kernels as kernels
from part_completion.scene.sightings import Keyframe

MAX_SURFELS = 1_000_000
FINEST = 4  # surfels along a voxel's edge, close to the camera
_EVERYWHERE = np.array([[-1e9] * 3, [1e9] * 3])


class Surfels:
    """A surface at a spacing of `voxel` inside the (2, 3) corners `bounds`; or everywhere, and finer from close by."""

    def __init__(self, voxel: float, max_range: float, device: Device, bounds: Array | None = None) -> None:
        self._voxel, self._max_range, self._device = float(voxel), float(max_range), device
        self._bounds: Array = _EVERYWHERE if bounds is None else np.asarray(bounds, np.float64)
        self._finest = FINEST if bounds is None else 1
        # Surfels are relative to the first camera, so that float32 serves however far off the fixed frame's origin is.
        self.origin: Array | None = None
        self._surfels = zeros(device, (1, kernels.COLUMNS), np.float32)
        self._stamps = zeros(device, 1, np.int64)
        self._used = 0  # the slots past this were never filled
        self._fused = 0

    def fuse(self, keyframe: Keyframe) -> float:
        """Refine, clear and extend the surface. Returns the share of the surfels in sight that were seen through."""
        frame, device, (_, depth, clear), colour = keyframe.frame, self._device, keyframe.sight, keyframe.colour
        if self.origin is None:
            self.origin = frame.T_world_camera[:3, 3].copy()
        pose, camera = frame.T_world_camera.copy(), keyframe.camera.copy()
        pose[:3, 3] -= self.origin
        camera[:, 3] += camera[:, :3] @ self.origin
        stride, first, last = self._lattice(keyframe)
        if (last <= first).any():
            return 0.0
        view = rows_of(frame.intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]]), rows_of(pose[:3])
        spacing, self._fused = (self._voxel, self._finest, stride), self._fused + 1
        turn = self._fused if self._bounds is _EVERYWHERE else -1

        rows, columns = (-(-side // stride) for side in depth.shape)
        covered, judged = zeros(device, (rows, 1 + columns), np.uint8), zeros(device, self._used + 1, np.uint8)
        inputs = depth, clear, colour, *view, rows_of(camera), *spacing, turn, keyframe.votes, frame.stamp
        kernels.update(device, self._used, *inputs, out=(self._surfels, self._stamps, judged, covered))

        cells = zeros(device, rows_of(last - first), np.int64)
        reach = rows_of(first), rows_of(self._bounds - self.origin), self._max_range
        kernels.propose(device, cells.size, depth, covered, *view, *reach, *spacing, out=(cells,))
        verdicts, chosen = fetched(judged), _one_per_key(fetched(cells).ravel())[: MAX_SURFELS // 2]
        slots = self._slots(np.flatnonzero(verdicts[:-1] == kernels.EMPTY), len(chosen))
        seeds = np.column_stack([first[0] + chosen // cells.shape[1], first[1] + chosen % cells.shape[1], slots])
        state = self._surfels, self._stamps
        kernels.plant(device, len(seeds), seeds, depth, colour, *view, stride, frame.stamp, out=state)
        in_sight = int(np.count_nonzero(verdicts > kernels.UNSEEN))
        return int(np.count_nonzero(verdicts == kernels.SEEN_THROUGH)) / max(in_sight, 1)

    def surface(self) -> tuple[Surface, Array]:
        """A copy of the surface as it stands, and the (N,) least depth at which each point was measured."""
        surfels, stamps = (fetched(each[: self._used + 1]) for each in (self._surfels, self._stamps))
        slots = np.flatnonzero(surfels[:, kernels.WEIGHT] > 0)
        points, normals, colours = (np.empty((len(slots), 3), kind) for kind in (np.float64, np.float32, np.uint8))
        ranges = np.empty(len(slots))
        kernels.read("cpu", len(slots), slots, surfels, self.origin, out=(points, normals, colours, ranges))
        return Surface(points, normals, colours, stamps[slots]), ranges

    def _lattice(self, keyframe: Keyframe) -> tuple[int, Array, Array]:
        """The pixels between seeds, about a surfel's width; and the (row, column) corners of those within bounds."""
        depth, focal = keyframe.frame.depth, keyframe.frame.intrinsics[0, 0]
        first, last = np.zeros(2), np.array(depth.shape, float)
        corners = transform(keyframe.camera, np.array(list(product(*self._bounds.T))))
        if corners[:, 2].min() > 0:
            pixels = corners[:, 1::-1] / corners[:, 2:]
            first, last = np.clip([pixels.min(axis=0), pixels.max(axis=0) + 1], first, last)
        sparse = depth[int(first[0]) : int(last[0]) : 16, int(first[1]) : int(last[1]) : 16]
        measured = np.sort(sparse[sparse > 0])
        typical = min(measured[len(measured) // 2], corners[:, 2].max()) if len(measured) else 1.0
        stride = int(max(1, min(0.9 * self._voxel * focal / max(typical, 1e-3), max(2, focal / 170))))
        return stride, (first // stride).astype(np.int64), np.ceil(last / stride).astype(np.int64)

    def _slots(self, empty: Array, count: int) -> Array:
        """Room for new surfels: empty slots, then new ones. Past the limit, those unseen for longest give way."""
        more = min(max(count - len(empty), 0), MAX_SURFELS - self._used)
        slots = np.concatenate([empty[:count], np.arange(self._used, self._used + more)])
        self._used += more
        if self._used > len(self._stamps):
            self._surfels, self._stamps = self._grown(self._surfels), self._grown(self._stamps)
        if len(slots) == count:
            return slots
        stamps = fetched(self._stamps).copy()
        stamps[slots] = np.iinfo(np.int64).min
        return np.argpartition(stamps, count)[:count]

    def _grown(self, array: Resident) -> Resident:
        grown = zeros(self._device, (min(4 * self._used, MAX_SURFELS), *array.shape[1:]), array.dtype)
        grown[: len(array)] = array
        return grown


@numba.njit(nogil=True, cache=True)
def _one_per_key(keys: Array) -> Array:
    """The index of the first of each key but 0, in their order: that keeps neighbours together in memory."""
    size = 4 << int(
        np.log2(1 + (keys != 0).sum())
    )  # of a hash table, under half full: sorting takes four times as long
    table, firsts, count = np.zeros(size, np.int64), np.empty(size, np.int64), 0
    for index, key in enumerate(keys):
        if key != 0:
            slot = (key ^ key >> 29) * 0x2545F4914F6CDD1D >> 32 & size - 1
            while table[slot] != 0 and table[slot] != key:
                slot = (slot + 1) & size - 1
            if table[slot] == 0:
                table[slot], firsts[count], count = key, index, count + 1
    return firsts[:count]
