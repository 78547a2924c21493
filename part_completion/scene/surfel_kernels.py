"""The kernels of fusion: hold each surfel against a depth image, then seed surfels where there are none."""

from __future__ import annotations

import math

from part_completion.geometry.kernel import Kernel, inlined
from part_completion.results import Array
from part_completion.scene.sightings import MAX_TRUST, NOISE_AT_0, NOISE_GROWTH

# A surfel's columns. RANGE is the least depth at which it was measured; a slot with no WEIGHT is empty.
POINT, NORMAL, COLOUR, WEIGHT, RANGE, TRUST, COLUMNS = 0, 3, 6, 9, 10, 11, 12
EMPTY, UNSEEN, CONFIRMED, SEEN_THROUGH = 0, 1, 2, 3
SPACINGS_A_RANGE = 90  # near the camera surfels are finer than the voxel, so that small things keep their shape
_MEMORY = 12  # frames in a surfel's running mean


@inlined
def _noise(depth: float) -> float:
    return NOISE_AT_0 + NOISE_GROWTH * depth * depth


@inlined
def _divisions(depth: float, voxel: float, finest: int) -> int:
    """How many surfels lie along a voxel's edge at this depth."""
    return min(int(voxel * SPACINGS_A_RANGE / depth) + 1, finest)


@inlined
def _fit(depth: Array, u: int, v: int, focal: float) -> tuple[float, float, float]:
    """The plane through the depths about a pixel: its depth there (0 for a flying pixel), and its slopes a pixel."""
    z = depth[v, u]
    tolerance = 3 * _noise(z) + 7 * z / focal
    a, b, c = depth[v - 2, u - 2], depth[v - 2, u], depth[v - 2, u + 2]
    d, f = depth[v, u - 2], depth[v, u + 2]
    g, h, i = depth[v + 2, u - 2], depth[v + 2, u], depth[v + 2, u + 2]
    if max(a, b, c, d, f, g, h, i) - z < tolerance and z - min(a, b, c, d, f, g, h, i) < tolerance:
        # Away from outlines nine samples serve: the noise of adjacent pixels is much the same.
        return (a + b + c + d + z + f + g + h + i) / 9, (c + f + i - a - d - g) / 12, (g + h + i - a - b - c) / 12
    n = su = sv = suu = svv = suv = 0
    sz = suz = svz = 0.0
    for dv in range(-2, 3):
        for du in range(-2, 3):
            dz = depth[v + dv, u + du] - z
            if abs(dz) < tolerance:
                n, su, sv, suu, svv, suv = n + 1, su + du, sv + dv, suu + du * du, svv + dv * dv, suv + du * dv
                sz, suz, svz = sz + dz, suz + du * dz, svz + dv * dz
    if n < 8:
        return 0.0, 0.0, 0.0
    cuu, cvv, cuv = suu - su * su / n + 0.5, svv - sv * sv / n + 0.5, suv - su * sv / n
    cuz, cvz, determinant = suz - su * sz / n, svz - sv * sz / n, cuu * cvv - cuv * cuv
    slope_u, slope_v = (cuz * cvv - cvz * cuv) / determinant, (cvz * cuu - cuz * cuv) / determinant
    return z + (sz - slope_u * su - slope_v * sv) / n, slope_u, slope_v


@inlined
def _turned(pose: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@inlined
def _point(k: Array, pose: Array, u: int, v: int, depth: float) -> tuple[float, float, float]:
    x, y, z = _turned(pose, (u - k[0, 2]) / k[0, 0] * depth, (v - k[1, 2]) / k[1, 1] * depth, depth)
    return x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]


@inlined
def _normal(k: Array, pose: Array, u: int, v: int, plane: tuple[float, float, float]) -> tuple[float, float, float]:
    depth, slope_u, slope_v = plane
    x, y, z = slope_u * k[0, 0], slope_v * k[1, 1], -depth - slope_u * (u - k[0, 2]) - slope_v * (v - k[1, 2])
    scale = 1 / math.sqrt(x * x + y * y + z * z)
    return _turned(pose, x * scale, y * scale, z * scale)


@inlined
def _pixel(row: int, column: int, stride: int) -> tuple[int, int]:
    """Of a cell in the lattice of seeds. Rows are staggered, so that no thin upright falls between the columns."""
    return column * stride + row % stride, row * stride


@Kernel
def update(
    i: int,
    depth: Array,
    clear: Array,
    colour: Array,
    k: Array,
    pose: Array,
    camera: Array,
    voxel: float,
    finest: int,
    stride: int,
    votes: int,
    stamp: int,
    surfels: Array,
    stamps: Array,
    verdicts: Array,
    covered: Array,
) -> None:
    """Hold one surfel against the pixel that it projects to. If it is confirmed, no seed is needed around it."""
    weight = surfels[i, WEIGHT]
    if weight == 0:
        return
    verdicts[i] = UNSEEN
    x, y, z = surfels[i, 0], surfels[i, 1], surfels[i, 2]
    w = camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3]
    if w <= 0:
        return
    across = (camera[0, 0] * x + camera[0, 1] * y + camera[0, 2] * z + camera[0, 3]) / w + 0.5
    down = (camera[1, 0] * x + camera[1, 1] * y + camera[1, 2] * z + camera[1, 3]) / w + 0.5
    if not (2 <= across < depth.shape[1] - 2 and 2 <= down < depth.shape[0] - 2):
        return
    u, v, spacing = int(across), int(down), voxel / _divisions(w, voxel, finest)
    if w < clear[v, u] - spacing:
        surfels[i, TRUST] -= votes
        surfels[i, WEIGHT], verdicts[i] = weight if surfels[i, TRUST] > 0 else 0, SEEN_THROUGH
        return
    gate = spacing + 3 * _noise(w)
    if depth[v, u] == 0 or abs(depth[v, u] - w) > gate:
        return
    plane = _fit(depth, u, v, k[0, 0])
    if plane[0] == 0:
        return
    point, normal = _point(k, pose, u, v, plane[0]), _normal(k, pose, u, v, plane)
    agreement = facing = gap = 0.0
    for axis in range(3):
        agreement += surfels[i, NORMAL + axis] * normal[axis]
        facing += surfels[i, NORMAL + axis] * (pose[axis, 3] - surfels[i, axis])
        gap += (point[axis] - surfels[i, axis]) * normal[axis]
    if agreement < 0 and facing < 0:  # the far face of a thin board
        return
    worth = (NOISE_AT_0 / _noise(w)) ** 2
    share, colour_v, colour_u = worth / (weight + worth), min(v, colour.shape[0] - 1), min(u, colour.shape[1] - 1)
    for axis in range(3):
        surfels[i, axis] += share * gap * normal[axis]  # across the surface only: sliding would bunch the surfels
        surfels[i, NORMAL + axis] += share * (normal[axis] - surfels[i, NORMAL + axis])
        surfels[i, COLOUR + axis] += share * (colour[colour_v, colour_u, axis] - surfels[i, COLOUR + axis])
    surfels[i, WEIGHT] = min(weight + worth, max(weight, _MEMORY * worth))
    surfels[i, RANGE], surfels[i, TRUST] = min(surfels[i, RANGE], w), min(surfels[i, TRUST] + 2 * votes, MAX_TRUST)
    stamps[i], verdicts[i] = stamp, CONFIRMED

    row, column = int(down / stride + 0.5), int(across / stride)
    radius = min(int(0.7 * spacing * k[0, 0] / (stride * w) + 0.5), 12)
    for r in range(max(row - radius, 0), min(row + radius + 1, covered.shape[0])):
        for c in range(max(column - radius, 0), min(column + radius + 1, covered.shape[1])):
            if abs(depth[r * stride, c * stride] - w) < 0.7 * gate or radius == 0:
                covered[r, c] = 1


@Kernel
def propose(
    i: int,
    depth: Array,
    covered: Array,
    k: Array,
    pose: Array,
    window: Array,
    bounds: Array,
    far: float,
    voxel: float,
    finest: int,
    stride: int,
    cells: Array,
) -> None:
    """For one seed in the lattice's (row, column) `window`: the key of its cell in space, if it needs a surfel."""
    row, column = window[0] + i // cells.shape[1], window[1] + i % cells.shape[1]
    u, v = _pixel(row, column, stride)
    if covered[row, column] or not (2 <= v < depth.shape[0] - 2 and 2 <= u < depth.shape[1] - 2):
        return
    if not 0 < depth[v, u] <= far:
        return
    point = _point(k, pose, u, v, depth[v, u])
    for axis in range(3):
        if not bounds[0, axis] <= point[axis] <= bounds[1, axis]:
            return
    fitted = _fit(depth, u, v, k[0, 0])[0]
    if fitted > 0:
        point, divisions = _point(k, pose, u, v, fitted), _divisions(fitted, voxel, finest)
        key = divisions
        for axis in range(3):
            key = key << 19 | int(math.floor(point[axis] * divisions / voxel)) & 0x7FFFF
        cells[row - window[0], column - window[1]] = key


@Kernel
def plant(
    i: int,
    seeds: Array,
    depth: Array,
    colour: Array,
    k: Array,
    pose: Array,
    stride: int,
    stamp: int,
    surfels: Array,
    stamps: Array,
) -> None:
    """Make a surfel from one of the (row, column, slot) `seeds`."""
    u, v = _pixel(seeds[i, 0], seeds[i, 1], stride)
    plane, slot = _fit(depth, u, v, k[0, 0]), seeds[i, 2]
    point, normal = _point(k, pose, u, v, plane[0]), _normal(k, pose, u, v, plane)
    for axis in range(3):
        surfels[slot, POINT + axis], surfels[slot, NORMAL + axis] = point[axis], normal[axis]
        surfels[slot, COLOUR + axis] = colour[min(v, colour.shape[0] - 1), min(u, colour.shape[1] - 1), axis]
    surfels[slot, WEIGHT], surfels[slot, RANGE] = (NOISE_AT_0 / _noise(plane[0])) ** 2, plane[0]
    surfels[slot, TRUST], stamps[slot] = 1, stamp


@Kernel
def read(
    i: int,
    slots: Array,
    surfels: Array,
    origin: Array,
    points: Array,
    normals: Array,
    colours: Array,
    ranges: Array,
) -> None:
    slot = slots[i]
    length = math.sqrt(surfels[slot, NORMAL] ** 2 + surfels[slot, NORMAL + 1] ** 2 + surfels[slot, NORMAL + 2] ** 2)
    for axis in range(3):
        points[i, axis] = surfels[slot, POINT + axis] + origin[axis]
        normals[i, axis] = surfels[slot, NORMAL + axis] / max(length, 1e-9)
        colours[i, axis] = int(surfels[slot, COLOUR + axis] + 0.5)
    ranges[i] = surfels[slot, RANGE]
