"""Kernels that draw posed parts, and compare them with the picture.

A camera is a (3, 4) projection to (u z, v z, z). A part is in front where its 1 / z is the larger.
"""

from __future__ import annotations

import math

import numpy as np

from part_completion.geometry.kernel import Device, Kernel, inlined
from part_completion.results import Array

Number = float | np.floating
OUTSIDE, DARKEST, LIGHTEST, NEARNESS, COST = range(5)  # the layers of a differential map
GAINED, WRONG, SHOWN = range(3)  # what a part does to it, in pixels
OTHER_PAINT = 0.15  # how much lighter or darker than the rest a part may well be
_OUTSIDE_COST = 2.0
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)  # a plain number would make a sum float64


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
    out = np.zeros((len(spans), side, side), np.float32), np.full((len(spans), side, side), -1, np.int32)
    _draw_each(device, len(spans), triangles, spans, np.ascontiguousarray(cameras), out=out)
    return out


@Kernel
def _draw_each(i: int, triangles: Array, spans: Array, cameras: Array, near: Array, face: Array) -> None:
    _draw(triangles, spans[i, 0], spans[i, 1], cameras[i], near[i], face[i])


@inlined
def _shade(light: Array, nx: float, ny: float, nz: float) -> float:
    return light[3] + max(light[0] * nx + light[1] * ny + light[2] * nz, _ZERO)


@inlined
def _judge(pixel: Array, nearness: Number, shade: Number, sternness: Number) -> tuple[Number, Number, Number]:
    """What a pixel of a part explains, what it gets wrong, and whether it shows. Branches would be mispredicted."""
    error = max(pixel[DARKEST] - shade, shade - pixel[LIGHTEST], _ZERO) / shade
    cost = np.float32(0.3) * min(max(error * sternness - _HALF, _ZERO), _ONE)
    cost += np.float32(0.7) * min(max(error * np.float32(1 / OTHER_PAINT) - _ONE, _ZERO), _ONE)
    outside = pixel[OUTSIDE] > _HALF
    shows = np.float32((nearness >= pixel[NEARNESS]) & (not outside))
    astray = min(max(pixel[OUTSIDE] - _HALF, _ZERO), np.float32(_OUTSIDE_COST))
    gained, wrong = max(pixel[COST] - np.float32(0.8) * cost, _ZERO), max(cost - pixel[COST], _ZERO)
    return shows * gained, shows * wrong + astray, shows + np.float32(outside)


@Kernel.light(1000)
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


@Kernel.light(400)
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
    row, last = i * rows.shape[0] // shifts.shape[0], np.float32(layers.shape[0] - 1)
    sprite, c, light, sternness = sprites[rows[row]], cameras[row], lights[row], _ONE / tolerance
    gained = wrong = shown = _ZERO
    for j in range(sprite.shape[0]):
        x, y, z = sprite[j, 0], sprite[j, 1], sprite[j, 2]
        nearness = _ONE / (c[2, 0] * x + c[2, 1] * y + c[2, 2] * z + shifts[i, 2])
        u = (c[0, 0] * x + c[0, 1] * y + c[0, 2] * z + shifts[i, 0]) * nearness + _HALF
        v = (c[1, 0] * x + c[1, 1] * y + c[1, 2] * z + shifts[i, 1]) * nearness + _HALF
        pixel = layers[np.uint32(max(min(v, last), _ZERO)), np.uint32(max(min(u, last), _ZERO))]
        good, bad, seen = _judge(pixel, nearness, _shade(light, sprite[j, 3], sprite[j, 4], sprite[j, 5]), sternness)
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
        gained = wrong = shown = shade = _ZERO
        shaded, sternness = -1, np.float32(1 / tolerance)
        for v in range(max(top, 0), bottom):  # known not to be negative, an index needs no wrap-around test
            for u in range(max(left, 0), right):
                if near[lane, v, u] > 0:
                    f = face[lane, v, u]
                    if f != shaded:
                        facing = 0.0
                        for axis in range(3):
                            facing += normals[f, axis] * (eyes[i, axis] - triangles[f, 0, axis])
                        sign = 1.0 if facing > 0 else -1.0
                        nx, ny, nz = sign * normals[f, 0], sign * normals[f, 1], sign * normals[f, 2]
                        shade, shaded = np.float32(_shade(lights[i], nx, ny, nz)), f
                    good, bad, seen = _judge(layers[v, u], near[lane, v, u], shade, sternness)
                    gained, wrong, shown = gained + good, wrong + bad, shown + seen
                    near[lane, v, u] = 0
        effects[i, GAINED], effects[i, WRONG], effects[i, SHOWN] = gained, wrong, shown


def pick_covered(covered: Array, count: int) -> tuple[Array, Array]:
    """(B, count) flat indices spread evenly over each (B, H, W) mask, and (B,) how many pixels each stands for."""
    flat = np.flatnonzero(covered)
    totals = np.diff(flat.searchsorted(np.arange(len(covered) + 1) * covered[0].size))
    # Jittered, so that the picks do not line up in one column of a regular shape.
    places = (np.arange(count) + np.arange(count) * 0.618034 % 1) / count
    picks = (np.cumsum(totals) - totals)[:, None] + (places * totals[:, None]).astype(int)
    return np.append(flat, 0)[picks] % covered[0].size, totals / count
