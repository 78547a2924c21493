"""The kernels of fusion: hold each surfel against a depth image, then seed surfels where there are none."""

from __future__ import annotations

import math

from part_completion.geometry.kernel import Kernel, Rows, inlined
from part_completion.results import Array
from part_completion.scene.sightings import MAX_TRUST, NOISE_AT_0, NOISE_GROWTH

# A surfel's columns. RANGE is the least depth at which it was measured; a slot with no WEIGHT is empty.
POINT, NORMAL, COLOUR, WEIGHT, RANGE, TRUST, COLUMNS = 0, 3, 6, 9, 10, 11, 12
EMPTY, UNSEEN, CONFIRMED, SEEN_THROUGH = 0, 1, 2, 3
SPACINGS_A_RANGE = 90  # near the camera surfels are finer than the voxel, so that small things keep their shape
_MEMORY = 12  # frames in a surfel's running mean
_SETTLED = 2.5  # frames after which a surfel may skip refinements

Vector = tuple[float, float, float]
Lens = tuple[float, float, float, float]  # the focal lengths and the principal point


@inlined
def _noise(depth: float) -> float:
    return NOISE_AT_0 + NOISE_GROWTH * depth * depth


@inlined
def _divisions(depth: float, voxel: float, finest: int) -> int:
    """How many surfels lie along a voxel's edge at this depth."""
    return min(int(voxel * SPACINGS_A_RANGE / depth) + 1, finest)


@inlined
def _fit(depth: Array, u: int, v: int, focal: float) -> Vector:
    """The plane through the depths about a pixel: its depth there (0 for a flying pixel), and its slopes a pixel."""
    u, v = max(u, 2), max(v, 2)  # spares each index below its wrap-around test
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
def _applied(m: Rows, x: float, y: float, z: float, w: float) -> Vector:
    return (
        m[0] * x + m[1] * y + m[2] * z + m[3] * w,
        m[4] * x + m[5] * y + m[6] * z + m[7] * w,
        m[8] * x + m[9] * y + m[10] * z + m[11] * w,
    )


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _point(k: Lens, pose: Rows, u: int, v: int, depth: float) -> Vector:
    return _applied(pose, (u - k[2]) / k[0] * depth, (v - k[3]) / k[1] * depth, depth, 1.0)


@inlined
def _normal(k: Lens, pose: Rows, u: int, v: int, plane: Vector) -> Vector:
    depth, slope_u, slope_v = plane
    x, y, z = slope_u * k[0], slope_v * k[1], -depth - slope_u * (u - k[2]) - slope_v * (v - k[3])
    scale = 1 / math.sqrt(x * x + y * y + z * z)
    return _applied(pose, x * scale, y * scale, z * scale, 0.0)


@inlined
def _colour(image: Array, u: int, v: int) -> Vector:
    u, v = max(min(u, image.shape[1] - 1), 0), max(min(v, image.shape[0] - 1), 0)
    return float(image[v, u, 0]), float(image[v, u, 1]), float(image[v, u, 2])


@inlined
def _load(surfels: Array, i: int, column: int) -> Vector:
    return float(surfels[i, column]), float(surfels[i, column + 1]), float(surfels[i, column + 2])


@inlined
def _store(surfels: Array, i: int, column: int, a: Vector, a_share: float, b: Vector, b_share: float) -> None:
    surfels[i, column] = a[0] * a_share + b[0] * b_share
    surfels[i, column + 1] = a[1] * a_share + b[1] * b_share
    surfels[i, column + 2] = a[2] * a_share + b[2] * b_share


@inlined
def _beyond(depth: Array, u: int, v: int, limit: float) -> bool:
    """Whether all about a pixel is beyond `limit`, but for the few holes that line the outlines of what is there."""
    count = 0
    for dv in range(-1, 2):
        for du in range(-1, 2):
            if 0 < depth[v + dv, u + du] < limit:
                return False
            count += depth[v + dv, u + du] > 0
    return count >= 6


@inlined
def _pixel(row: int, column: int, stride: int) -> tuple[int, int]:
    """Of a cell in the lattice of seeds. Rows are staggered, so that no thin upright falls between the columns."""
    return column * stride + row % stride, row * stride


@inlined
def _cover(
    covered: Array, depth: Array, top: int, left: int, rows: int, columns: int, stride: int, z: float, gate: float
) -> None:
    """Mark the cells of a window whose depth is within `gate` of `z`.

    The cells start at column 1. Column 0 takes the other marks, since noise would make a branch unpredictable.
    """
    for r in range(rows):
        for c in range(columns):
            near = abs(depth[max((top + r) * stride, 0), max((left + c) * stride, 0)] - z) < gate
            covered[top + r, (left + c + 1) * near] = 1


@Kernel.light(4_000)
def update(
    i: int,
    depth: Array,
    clear: Array,
    colour: Array,
    k: Lens,
    pose: Rows,
    camera: Rows,
    voxel: float,
    finest: int,
    stride: int,
    turn: int,
    votes: int,
    stamp: int,
    surfels: Array,
    stamps: Array,
    verdicts: Array,
    covered: Array,
) -> None:
    """Hold one surfel against the pixel that it projects to. If it is confirmed, no seed is needed around it.

    Settled surfels take turns to be refined, a quarter at a time; with a negative `turn`, all are.
    """
    weight, trust = surfels[i, WEIGHT], surfels[i, TRUST]
    if weight == 0:
        return
    verdicts[i], place = UNSEEN, _load(surfels, i, POINT)
    across, down, w = _applied(camera, place[0], place[1], place[2], 1.0)
    if w <= 0:
        return
    across, down = across / w + 0.5, down / w + 0.5
    if not (2 <= across < depth.shape[1] - 2 and 2 <= down < depth.shape[0] - 2):
        return
    u, v, spacing = max(int(across), 2), max(int(down), 2), voxel / _divisions(w, voxel, finest)
    gate = spacing + 3 * _noise(w)
    if depth[v, u] > w + spacing and (
        w < clear[v, u] - spacing or (clear[v, u] == 0 and _beyond(depth, u, v, 1.2 * w + gate))
    ):
        surfels[i, WEIGHT], surfels[i, TRUST], verdicts[i] = weight if trust > votes else 0, trust - votes, SEEN_THROUGH
        return
    if depth[v, u] == 0 or abs(depth[v, u] - w) > gate:
        return

    own, worth = _load(surfels, i, NORMAL), (NOISE_AT_0 / _noise(w)) ** 2
    turned_away = _dot(own, (pose[3] - place[0], pose[7] - place[1], pose[11] - place[2])) < 0
    if turned_away or weight < _SETTLED * worth or turn < 0 or (turn + (i >> 6)) & 3 == 0:
        plane = _fit(depth, u, v, k[0])
        if plane[0] == 0:
            return
        point, normal, share = _point(k, pose, u, v, plane[0]), _normal(k, pose, u, v, plane), worth / (weight + worth)
        if turned_away and _dot(own, normal) < 0:  # the far face of a thin board
            return
        # It moves across the surface only: sliding along it would bunch the surfels.
        _store(surfels, i, POINT, place, 1.0, normal, share * (_dot(point, normal) - _dot(place, normal)))
        _store(surfels, i, NORMAL, own, 1 - share, normal, share)
        _store(surfels, i, COLOUR, _load(surfels, i, COLOUR), 1 - share, _colour(colour, u, v), share)
        surfels[i, WEIGHT] = min(weight + worth, max(weight, _MEMORY * worth))
        surfels[i, RANGE] = min(surfels[i, RANGE], w)
    surfels[i, TRUST], stamps[i], verdicts[i] = min(trust + 2 * votes, MAX_TRUST), stamp, CONFIRMED

    row, column = int(down / stride + 0.5), int(across / stride)
    radius = min(int(0.7 * spacing * k[0] / (stride * w) + 0.5), 12)
    top, left = max(row - radius, 0), max(column - radius, 0)
    rows, columns = min(row + radius + 1, covered.shape[0]) - top, min(column + radius + 1, covered.shape[1] - 1) - left
    if rows == 3 and columns == 3:  # the usual size, for which the compiler unrolls the loops
        _cover(covered, depth, top, left, 3, 3, stride, w, 0.7 * gate)
    else:
        _cover(covered, depth, top, left, rows, columns, stride, w, 0.7 * gate if radius else 1e9)


@Kernel.light(50_000)
def propose(
    i: int,
    depth: Array,
    covered: Array,
    k: Lens,
    pose: Rows,
    window: tuple[int, int],
    bounds: Rows,
    far: float,
    voxel: float,
    finest: int,
    stride: int,
    cells: Array,
) -> None:
    """For one seed in the lattice's (row, column) `window`: the key of its cell in space, if it needs a surfel."""
    row, column = window[0] + i // cells.shape[1], window[1] + i % cells.shape[1]
    u, v = _pixel(row, column, stride)
    if covered[row, column + 1] or not (2 <= v < depth.shape[0] - 2 and 2 <= u < depth.shape[1] - 2):
        return
    if not 0 < depth[v, u] <= far:
        return
    point = _point(k, pose, u, v, depth[v, u])
    for axis in range(3):
        if not bounds[axis] <= point[axis] <= bounds[3 + axis]:
            return
    fitted = _fit(depth, u, v, k[0])[0]
    if fitted > 0:
        point, divisions = _point(k, pose, u, v, fitted), _divisions(fitted, voxel, finest)
        key = divisions
        for axis in range(3):
            key = key << 19 | int(math.floor(point[axis] * divisions / voxel)) & 0x7FFFF
        cells[row - window[0], column - window[1]] = key


@Kernel.light(10_000)
def plant(
    i: int,
    seeds: Array,
    depth: Array,
    colour: Array,
    k: Lens,
    pose: Rows,
    stride: int,
    stamp: int,
    surfels: Array,
    stamps: Array,
) -> None:
    """Make a surfel from one of the (row, column, slot) `seeds`."""
    u, v = _pixel(seeds[i, 0], seeds[i, 1], stride)
    plane, slot = _fit(depth, u, v, k[0]), seeds[i, 2]
    point, normal = _point(k, pose, u, v, plane[0]), _normal(k, pose, u, v, plane)
    paint = _colour(colour, u, v)
    for axis in range(3):
        surfels[slot, POINT + axis], surfels[slot, NORMAL + axis] = point[axis], normal[axis]
        surfels[slot, COLOUR + axis] = paint[axis]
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
