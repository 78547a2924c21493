"""Fuses depth images into surfels: points with normals, averaged along the camera's rays.

Unlike a signed distance field, surfels keep both faces of a thin board and the whole of a thin leg.
"""

from __future__ import annotations

import math

import numpy as np

from part_completion.geometry.clouds import Surface, one_per_cell
from part_completion.geometry.kernel import Device, Kernel, inlined
from part_completion.geometry.poses import unit
from part_completion.results import Array
from part_completion.scene.sightings import Keyframe, depth_noise, projection

MAX_SURFELS = 2_000_000
_POINT, _NORMAL, _COLOUR, _WEIGHT = 0, 3, 6, 9  # columns of a surfel
_MAX_WEIGHT = 12.0
_MAX_TRUST = 3  # frames that must see through a well-established surfel before it goes
_GREY = np.full((1, 1, 3), 170, np.uint8)
_NOISE_AT_0, _NOISE_AT_1 = depth_noise(np.array([0.0, 1.0])).tolist()


class Surfels:
    """A surface at a spacing of about `voxel`, optionally only inside the (2, 3) corners `bounds`."""

    def __init__(self, voxel: float, max_range: float, device: Device, bounds: Array | None = None) -> None:
        self._voxel, self._max_range, self._device, self._bounds = voxel, max_range, device, bounds
        # Relative to the first camera, so that float32 serves however far off the fixed frame's origin is.
        self._origin: Array | None = None
        self._surfels = np.empty((0, 10), np.float32)
        self._trust = np.empty(0, np.int8)
        self._stamps = np.empty(0, np.int64)

    def fuse(self, keyframe: Keyframe) -> float:
        """Refine, clear and extend the surface. Returns the share of the surfels in sight that were seen through."""
        frame = keyframe.frame
        if self._origin is None:
            self._origin = frame.T_world_camera[:3, 3].copy()
        pose, camera = frame.T_world_camera.copy(), projection(frame)
        pose[:3, 3] -= self._origin
        camera[:, 3] += camera[:, :3] @ self._origin

        stride = self._stride(frame.depth, frame.intrinsics[0, 0])
        rows, columns = (-(-side // stride) for side in frame.depth.shape)
        samples = np.zeros((rows, columns, 10), np.float32)  # a surfel each, with its depth in the weight's place
        colour = _GREY if frame.colour is None else frame.colour
        bounds = np.array([[-1e9] * 3, [1e9] * 3]) if self._bounds is None else self._bounds - self._origin
        inputs = frame.depth, colour, frame.intrinsics, pose, bounds, self._max_range, stride
        _measure(self._device, rows * columns, *inputs, out=(samples,))

        covered, verdicts = np.zeros((rows, columns), np.uint8), np.zeros(len(self._trust), np.int8)
        reach = 0.7 * self._voxel * frame.intrinsics[0, 0] / stride
        view = samples, keyframe.clear, camera, pose[:3, 3].copy(), stride, reach, self._voxel
        _update(self._device, len(verdicts), *view, out=(self._surfels, verdicts, covered))
        self._stamps[verdicts > 0] = frame.stamp
        self._trust = np.minimum(self._trust + verdicts, _MAX_TRUST)

        fresh = samples[(covered == 0) & (samples[..., _WEIGHT] > 0)]
        fresh = fresh[one_per_cell(fresh[:, :_NORMAL], self._voxel)]
        fresh[:, _WEIGHT] = 1
        self._renew(fresh, frame.stamp)
        return np.count_nonzero(verdicts < 0) / max(np.count_nonzero(verdicts), 1)

    def surface(self) -> Surface:
        """A copy of the surface as it stands."""
        alive = self._trust > 0
        points, normals, colours, _ = np.split(self._surfels[alive], [_NORMAL, _COLOUR, _WEIGHT], axis=1)
        origin = np.zeros(3) if self._origin is None else self._origin
        return Surface(points + origin, unit(normals), colours.astype(np.uint8), self._stamps[alive])

    def _stride(self, depth: Array, focal: float) -> int:
        """Skip pixels where they are much finer than the surfels."""
        sparse = depth[::16, ::16]
        far = np.quantile(sparse[sparse > 0], 0.5) if sparse.any() else 1.0
        return int(np.clip(0.8 * self._voxel * focal / far, 1, max(2, focal / 150)))

    def _renew(self, fresh: Array, stamp: int) -> None:
        """Put new surfels in the slots of dead ones; past the limit, those unseen for longest die."""
        excess = np.count_nonzero(self._trust > 0) + len(fresh) - MAX_SURFELS
        if excess > 0:
            self._trust[np.argsort(np.where(self._trust > 0, self._stamps, np.iinfo(np.int64).max))[:excess]] = 0
        dead = np.flatnonzero(self._trust <= 0)
        if len(dead) < len(fresh):
            more = len(fresh) - len(dead) + len(self._trust) // 4
            self._surfels = np.pad(self._surfels, ((0, more), (0, 0)))
            self._trust, self._stamps = np.pad(self._trust, (0, more)), np.pad(self._stamps, (0, more))
            dead = np.flatnonzero(self._trust <= 0)
        self._surfels[dead, _WEIGHT] = 0
        slots = dead[: len(fresh)]
        self._surfels[slots], self._trust[slots], self._stamps[slots] = fresh, 1, stamp


@inlined
def _noise(depth: float) -> float:
    return _NOISE_AT_0 + (_NOISE_AT_1 - _NOISE_AT_0) * depth * depth


@Kernel
def _measure(
    i: int, depth: Array, colour: Array, k: Array, pose: Array, bounds: Array, far: float, stride: int, samples: Array
) -> None:
    """Fit a plane to the depths around one pixel: that gives its normal, and averages its noise."""
    row, column = i // samples.shape[1], i % samples.shape[1]
    v, u = row * stride, column * stride
    if not (2 <= v < depth.shape[0] - 2 and 2 <= u < depth.shape[1] - 2 and 0 < depth[v, u] <= far):
        return
    z, x, y = depth[v, u], (u - k[0, 2]) / k[0, 0], (v - k[1, 2]) / k[1, 1]
    for axis in range(3):
        at = (pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2]) * z + pose[axis, 3]
        if not bounds[0, axis] <= at <= bounds[1, axis]:
            return
    tolerance = 3 * _noise(z) + 7 * z / k[0, 0]
    n = su = sv = suu = svv = suv = 0
    sz = suz = svz = 0.0
    for dv in range(-2, 3):
        for du in range(-2, 3):
            dz = depth[v + dv, u + du] - z
            if abs(dz) < tolerance:
                n, su, sv, suu, svv, suv = n + 1, su + du, sv + dv, suu + du * du, svv + dv * dv, suv + du * dv
                sz, suz, svz = sz + dz, suz + du * dz, svz + dv * dz
    if n < 8:  # a flying pixel
        return
    cuu, cvv, cuv = suu - su * su / n + 0.5, svv - sv * sv / n + 0.5, suv - su * sv / n
    cuz, cvz, determinant = suz - su * sz / n, svz - sv * sz / n, cuu * cvv - cuv * cuv
    slope_u, slope_v = (cuz * cvv - cvz * cuv) / determinant, (cvz * cuu - cuz * cuv) / determinant
    fitted = z + (sz - slope_u * su - slope_v * sv) / n
    nx, ny = slope_u * k[0, 0], slope_v * k[1, 1]
    nz = -fitted - nx * x - ny * y
    length = math.sqrt(nx * nx + ny * ny + nz * nz)
    for axis in range(3):
        along = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2]
        samples[row, column, _POINT + axis] = along * fitted + pose[axis, 3]
        samples[row, column, _NORMAL + axis] = (pose[axis, 0] * nx + pose[axis, 1] * ny + pose[axis, 2] * nz) / length
        samples[row, column, _COLOUR + axis] = colour[min(v, colour.shape[0] - 1), min(u, colour.shape[1] - 1), axis]
    samples[row, column, _WEIGHT] = fitted


@Kernel
def _update(
    i: int,
    samples: Array,
    clear: Array,
    camera: Array,
    eye: Array,
    stride: int,
    reach: float,
    voxel: float,
    surfels: Array,
    verdicts: Array,
    covered: Array,
) -> None:
    """Hold one surfel against the pixel that it projects to: confirmed (+1), seen through (-1), or neither."""
    x, y, z, weight = surfels[i, 0], surfels[i, 1], surfels[i, 2], surfels[i, _WEIGHT]
    w = camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3]
    if weight == 0 or w <= 0:
        return
    u = (camera[0, 0] * x + camera[0, 1] * y + camera[0, 2] * z + camera[0, 3]) / w
    v = (camera[1, 0] * x + camera[1, 1] * y + camera[1, 2] * z + camera[1, 3]) / w
    if not (0 <= u < clear.shape[1] - stride and 0 <= v < clear.shape[0] - stride):
        return
    if w < clear[int(v + 0.5), int(u + 0.5)] - voxel:
        verdicts[i] = -1
        return
    row, column = int(v / stride + 0.5), int(u / stride + 0.5)
    measured, gate = samples[row, column, _WEIGHT], voxel + 3 * _noise(w)
    if measured == 0 or abs(measured - w) > gate:
        return
    agreement = facing = 0.0
    for axis in range(3):
        agreement += surfels[i, _NORMAL + axis] * samples[row, column, _NORMAL + axis]
        facing += surfels[i, _NORMAL + axis] * (eye[axis] - surfels[i, axis])
    if agreement < 0 and facing < 0:  # the far face of a thin board
        return
    share, gap = 1 / (weight + 1), 0.0
    for axis in range(3):
        gap += (samples[row, column, axis] - surfels[i, axis]) * samples[row, column, _NORMAL + axis]
    for axis in range(3):
        # Across the surface only: sliding along it would bunch the surfels.
        surfels[i, axis] += share * gap * samples[row, column, _NORMAL + axis]
    for field in range(_NORMAL, _WEIGHT):
        surfels[i, field] += share * (samples[row, column, field] - surfels[i, field])
    surfels[i, _WEIGHT], verdicts[i] = min(weight + 1, _MAX_WEIGHT), 1
    radius = min(int(reach / w + 0.5), 12)
    for r in range(max(row - radius, 0), min(row + radius + 1, covered.shape[0])):
        for c in range(max(column - radius, 0), min(column + radius + 1, covered.shape[1])):
            if abs(samples[r, c, _WEIGHT] - measured) < 0.7 * gate:
                covered[r, c] = 1
