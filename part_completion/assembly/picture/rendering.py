"""Kernels that draw clouds and posed parts, and compare them with the picture.

A camera is a (3, 4) projection to (u z, v z, z). A part is in front where its 1 / z is the larger.
"""

from __future__ import annotations

import math

import numpy as np

from part_completion.geometry.kernel import Device, Kernel, fetched, inlined, zeros
from part_completion.results import Array

OUTSIDE, DARKEST, LIGHTEST, NEARNESS, COST = range(5)  # the layers of a differential map
GAINED, WRONG, SHOWN = range(3)  # what a part does to it, in pixels
OTHER_PAINT = 0.15  # how much lighter or darker than the rest a part may well be
_OUTSIDE_COST = 2.0
_HOLE = 0.03  # how much deeper than both its neighbours a pixel is when it looks through a gap between points


def splat(points: Array, cameras: Array, side: int, device: Device) -> Array:
    """(V, side, side): the index of the nearest of the float32 `points` in each pixel of each camera, or -1."""
    shape = len(cameras), side, side
    out = zeros(device, shape, np.float32), zeros(device, shape, np.int32), zeros(device, shape, np.int32)
    _splat(device, len(cameras), points, cameras.astype(np.float32), out=out)
    return fetched(out[2])


@Kernel
def _splat(i: int, points: Array, cameras: Array, depth: Array, nearest: Array, shown: Array) -> None:
    side, c = depth.shape[1], cameras[i]
    for row in range(side):
        for column in range(side):
            depth[i, row, column], nearest[i, row, column] = 1e9, -1
    # In locals, or each write to `depth` would have them read again.
    ux, uy, uz, uw, vx, vy, vz, vw = c[0, 0], c[0, 1], c[0, 2], c[0, 3], c[1, 0], c[1, 1], c[1, 2], c[1, 3]
    zx, zy, zz, zw = c[2, 0], c[2, 1], c[2, 2], c[2, 3]
    for j in range(points.shape[0]):
        px, py, pz = points[j, 0], points[j, 1], points[j, 2]
        z = zx * px + zy * py + zz * pz + zw
        u, v = (ux * px + uy * py + uz * pz + uw) / z, (vx * px + vy * py + vz * pz + vw) / z
        if min(z, u, v) > 0 and max(u, v) < side - 1:
            row, column = max(int(v + 0.5), 0), max(int(u + 0.5), 0)
            # Without a branch, which would be mispredicted for half of the points.
            before, index = depth[i, row, column], nearest[i, row, column]
            depth[i, row, column], nearest[i, row, column] = min(z, before), index + (z < before) * (j - index)
    for row in range(side):
        for column in range(side):
            shown[i, row, column] = nearest[i, row, column]
            if 0 < row < side - 1 and 0 < column < side - 1:
                for dr, dc in ((0, 1), (1, 0), (1, 1), (1, -1)):
                    if (
                        max(depth[i, row + dr, column + dc], depth[i, row - dr, column - dc]) + _HOLE
                        < depth[i, row, column]
                    ):
                        shown[i, row, column] = nearest[i, row + dr, column + dc]
                        break


@inlined
def _project(camera: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    w = camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3]
    u = camera[0, 0] * x + camera[0, 1] * y + camera[0, 2] * z + camera[0, 3]
    v = camera[1, 0] * x + camera[1, 1] * y + camera[1, 2] * z + camera[1, 3]
    return u / w, v / w, w


@inlined
def _draw(
    triangles: Array, first: int, last: int, camera: Array, near: Array, face: Array
) -> tuple[int, int, int, int]:
    """Draw faces into `near` (1 / z, cleared to 0) and `face`. Returns the rows and the columns touched."""
    side = near.shape[0]
    top, bottom, left, right = side, 0, side, 0
    for f in range(first, last):
        au, av, az = _project(camera, triangles[f, 0, 0], triangles[f, 0, 1], triangles[f, 0, 2])
        bu, bv, bz = _project(camera, triangles[f, 1, 0], triangles[f, 1, 1], triangles[f, 1, 2])
        cu, cv, cz = _project(camera, triangles[f, 2, 0], triangles[f, 2, 1], triangles[f, 2, 2])
        if av > bv:
            au, av, az, bu, bv, bz = bu, bv, bz, au, av, az
        if bv > cv:
            bu, bv, bz, cu, cv, cz = cu, cv, cz, bu, bv, bz
        if av > bv:
            au, av, az, bu, bv, bz = bu, bv, bz, au, av, az
        start, stop = max(int(math.ceil(av)), 0), min(int(math.ceil(cv)), side)
        area = (bu - au) * (cv - av) - (cu - au) * (bv - av)
        if start >= stop or abs(area) < 1e-9 or min(az, bz, cz) <= 0:
            continue
        across = ((1 / bz - 1 / az) * (cv - av) - (1 / cz - 1 / az) * (bv - av)) / area
        down = ((1 / cz - 1 / az) * (bu - au) - (1 / bz - 1 / az) * (cu - au)) / area
        for v in range(start, stop):
            long = au + (cu - au) * (v - av) / (cv - av)
            short = au + (bu - au) * (v - av) / (bv - av) if v < bv else bu + (cu - bu) * (v - bv) / (cv - bv)
            begin, end = max(int(math.ceil(min(long, short))), 0), min(int(math.ceil(max(long, short))), side)
            base = 1 / az + (v - av) * down - au * across
            for u in range(begin, end):
                nearness, before, index = base + u * across, near[v, u], face[v, u]
                near[v, u], face[v, u] = max(nearness, before), f if nearness > before else index
            left, right = min(left, begin), max(right, end)
        top, bottom = min(top, start), max(bottom, stop)
    return top, bottom, left, right


def draw(triangles: Array, spans: Array, cameras: Array, side: int, device: Device) -> tuple[Array, Array]:
    """(B, side, side) 1 / z (0 where empty) and face (-1), of each (first, last) span of faces in its own camera."""
    out = np.zeros((len(spans), side, side)), np.full((len(spans), side, side), -1, np.int32)
    _draw_each(device, len(spans), triangles, spans, np.ascontiguousarray(cameras), out=out)
    return out


@Kernel
def _draw_each(i: int, triangles: Array, spans: Array, cameras: Array, near: Array, face: Array) -> None:
    _draw(triangles, spans[i, 0], spans[i, 1], cameras[i], near[i], face[i])


@inlined
def _shade(light: Array, nx: float, ny: float, nz: float) -> float:
    return light[3] + max(light[0] * nx + light[1] * ny + light[2] * nz, 0.0)


@inlined
def _judge(pixel: Array, nearness: float, shade: float, tolerance: float) -> tuple[float, float, float]:
    """What a pixel of a part explains, what it gets wrong, and whether it shows."""
    if pixel[OUTSIDE] > 0.5:
        wrong = _OUTSIDE_COST * min(0.5 * (pixel[OUTSIDE] - 0.5), 1.0)
        return 0.0, wrong, 1.0
    if nearness < pixel[NEARNESS]:
        return 0.0, 0.0, 0.0
    error = max(pixel[DARKEST] - shade, shade - pixel[LIGHTEST], 0.0) / shade
    cost = 0.3 * min(max(error / tolerance - 0.5, 0.0), 1.0) + 0.7 * min(max(error / OTHER_PAINT - 1, 0.0), 1.0)
    return max(pixel[COST] - 0.8 * cost, 0.0), max(cost - pixel[COST], 0.0), 1.0


@Kernel
def unexplained(row: int, layers: Array, shades: Array, parts: Array, tolerance: float, cost: Array) -> None:
    """Points fall short of edges, and normals are unsure there: any neighbour in the padded `shades` may explain."""
    for column in range(cost.shape[1]):
        if layers[row, column, OUTSIDE] < -0.3:
            darkest, lightest, error = layers[row, column, DARKEST], layers[row, column, LIGHTEST], 1e9
            # The pixel's own comes first, and mostly suffices. A placed part, drawn from its mesh, has no other.
            for near in range(4, 5 if parts[row, column] >= 0 else 13):
                shade = shades[row + near % 9 // 3, column + near % 3]
                error = min(error, max(darkest - shade, shade - lightest) / shade)
                if error <= 0.5 * tolerance:
                    break
            cost[row, column] = min(max(error / tolerance - 0.5, 0.0), 1.0)


@Kernel
def estimate(
    i: int,
    sprites: Array,
    rows: Array,
    cameras: Array,
    shifts: Array,
    lights: Array,
    layers: Array,
    tolerance: float,
    effects: Array,
) -> None:
    """Compare a part through a sprite: (M, 7) points that show, their normals, and their pixels at unit depth.

    A camera is split into its turn, one for each of `rows`, and its shift, of which each row has as many.
    """
    row, last = i * rows.shape[0] // shifts.shape[0], layers.shape[0] - 1
    sprite, c, light = sprites[rows[row]], cameras[row], lights[row]
    gained = wrong = shown = 0.0
    for j in range(sprite.shape[0]):
        x, y, z = sprite[j, 0], sprite[j, 1], sprite[j, 2]
        nearness = 1 / (c[2, 0] * x + c[2, 1] * y + c[2, 2] * z + shifts[i, 2])
        u = (c[0, 0] * x + c[0, 1] * y + c[0, 2] * z + shifts[i, 0]) * nearness
        v = (c[1, 0] * x + c[1, 1] * y + c[1, 2] * z + shifts[i, 1]) * nearness
        pixel = layers[max(int(min(v + 0.5, last)), 0), max(int(min(u + 0.5, last)), 0)]
        good, bad, seen = _judge(pixel, nearness, _shade(light, sprite[j, 3], sprite[j, 4], sprite[j, 5]), tolerance)
        pixels = sprite[j, 6] * nearness * nearness
        gained, wrong, shown = gained + good * pixels, wrong + bad * pixels, shown + seen * pixels
    effects[i, GAINED], effects[i, WRONG], effects[i, SHOWN] = gained, wrong, shown


@Kernel
def compare(
    lane: int,
    triangles: Array,
    normals: Array,
    spans: Array,
    cameras: Array,
    eyes: Array,
    lights: Array,
    layers: Array,
    tolerance: float,
    near: Array,
    face: Array,
    effects: Array,
) -> None:
    """Compare parts pixel by pixel, each lane its share, in its own z-buffer. Eyes and lights are in parts' frames."""
    for i in range(lane, spans.shape[0], near.shape[0]):
        top, bottom, left, right = _draw(triangles, spans[i, 0], spans[i, 1], cameras[i], near[lane], face[lane])
        gained = wrong = shown = shade = 0.0
        shaded = -1
        for v in range(max(top, 0), bottom):  # known not to be negative, an index needs no wrap-around test
            for u in range(max(left, 0), right):
                if near[lane, v, u] > 0:
                    f = face[lane, v, u]
                    if f != shaded:
                        facing = 0.0
                        for axis in range(3):
                            facing += normals[f, axis] * (eyes[i, axis] - triangles[f, 0, axis])
                        sign = 1.0 if facing > 0 else -1.0
                        shade, shaded = (
                            _shade(lights[i], sign * normals[f, 0], sign * normals[f, 1], sign * normals[f, 2]),
                            f,
                        )
                    good, bad, seen = _judge(layers[v, u], near[lane, v, u], shade, tolerance)
                    gained, wrong, shown = gained + good, wrong + bad, shown + seen
                    near[lane, v, u] = 0
        effects[i, GAINED], effects[i, WRONG], effects[i, SHOWN] = gained, wrong, shown


def pick_covered(covered: Array, count: int) -> tuple[Array, Array]:
    """(B, count) flat indices spread evenly over each (B, H, W) mask, and (B,) how many pixels each stands for."""
    flat = np.flatnonzero(covered)
    totals = covered.reshape(len(covered), -1).sum(axis=1)
    # Jittered, so that the picks do not line up in one column of a regular shape.
    places = (np.arange(count) + np.arange(count) * 0.618034 % 1) / count
    picks = (np.cumsum(totals) - totals)[:, None] + (places * totals[:, None]).astype(int)
    return np.append(flat, 0)[picks] % covered[0].size, totals / count
