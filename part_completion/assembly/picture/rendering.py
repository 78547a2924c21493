"""Kernels that draw posed parts, and compare them with the picture.

A camera is a (3, 4) projection to (u z, v z, z). A part is in front where its 1 / z is the larger.
"""

from __future__ import annotations

import math

import numpy as np

from part_completion.geometry.kernel import Device, Kernel, Resident, inlined, zeros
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
    triangles: Array, first: int, last: int, camera: Array, above: int, near: Array, face: Array
) -> tuple[int, int, int, int]:
    """Draw faces into a band of `near` (1 / z, cleared to 0) and `face`, which has so many rows `above` it.

    Returns the rows and the columns touched.
    """
    rows, side = near.shape
    top, bottom, left, right = rows, 0, side, 0
    for f in range(first, last):
        au, av, az = _project(camera, triangles[f, 0, 0], triangles[f, 0, 1], triangles[f, 0, 2])
        bu, bv, bz = _project(camera, triangles[f, 1, 0], triangles[f, 1, 1], triangles[f, 1, 2])
        cu, cv, cz = _project(camera, triangles[f, 2, 0], triangles[f, 2, 1], triangles[f, 2, 2])
        av, bv, cv = av - above, bv - above, cv - above
        if av > bv:
            au, av, az, bu, bv, bz = bu, bv, bz, au, av, az
        if bv > cv:
            bu, bv, bz, cu, cv, cz = cu, cv, cz, bu, bv, bz
        if av > bv:
            au, av, az, bu, bv, bz = bu, bv, bz, au, av, az
        start, stop = max(int(math.ceil(av)), 0), min(int(math.ceil(cv)), rows)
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


def band_of(device: Device, side: int) -> int:
    """The rows that one thread draws. A GPU has threads to spare, and each is slow."""
    return 4 if device == "cuda" else side


def buffers(device: Device, side: int) -> tuple[Resident, Resident]:
    """A z-buffer and its faces for each lane of `compare`, which leaves them clear. A lane draws one band at a time."""
    shape = 2048 if device == "cuda" else 4, band_of(device, side), side
    return zeros(device, shape, np.float32), zeros(device, shape, np.int32)


def draw(triangles: Resident, spans: Array, cameras: Array, side: int, device: Device) -> tuple[Resident, Resident]:
    """(B, side, side) 1 / z (0 where empty) and face (-1), of each (first, last) span of faces in its own camera."""
    shape, band = (len(spans), side, side), band_of(device, side)
    out = zeros(device, shape, np.float32), zeros(device, shape, np.int32)
    _draw_band(device, len(spans) * side // band, triangles, spans, np.ascontiguousarray(cameras), band, out=out)
    return out


@Kernel
def _draw_band(job: int, triangles: Array, spans: Array, cameras: Array, band: int, near: Array, face: Array) -> None:
    i, top = job * band // near.shape[1], job * band % near.shape[1]
    faces = face[i, top : top + band]
    for row in range(band):
        for column in range(faces.shape[1]):
            faces[row, column] = -1
    _draw(triangles, spans[i, 0], spans[i, 1], cameras[i], top, near[i, top : top + band], faces)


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


@Kernel.light(120)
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
    """Compare parts pixel by pixel, band by band: each lane its share, in its own z-buffer.

    Eyes and lights are in the parts' frames. `effects` is (B, bands, 3).
    """
    bands = effects.shape[1]
    for job in range(lane, spans.shape[0] * bands, near.shape[0]):
        i, above = job // bands, job % bands * near.shape[1]
        pixels = layers[above:]
        touched = _draw(triangles, spans[i, 0], spans[i, 1], cameras[i], above, near[lane], face[lane])
        top, bottom, left, right = touched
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
                    good, bad, seen = _judge(pixels[v, u], near[lane, v, u], shade, sternness)
                    gained, wrong, shown = gained + good, wrong + bad, shown + seen
                    near[lane, v, u] = 0
        effect = effects[i, job % bands]
        effect[GAINED], effect[WRONG], effect[SHOWN] = gained, wrong, shown
