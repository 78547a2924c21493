"""How well what is built suits the picture from many cameras, judged on samples of a drawing from near each."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from part_completion.assembly.picture.known import Known
from part_completion.assembly.picture.pixels import picked
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.geometry.kernel import Device, Kernel, Resident, fetched, inlined, zeros
from part_completion.geometry.poses import unit
from part_completion.results import Array

_OUTLINE_WORTH = 3.0  # pixels of area, for each pixel of outline that lies on the picture's
_NORMAL_CLASSES = unit(np.array([n for n in product((-1, 0, 1), repeat=3) if n > (0, 0, 0)], np.float32))


def samples_of(known: Known, shown: Resident, sights: Array, scales: Array, count: int) -> Resident:
    """(B, M, 9): points in the drawings `shown`, their normals, area, outline, and how each pairs with the last.

    `sights` are the cameras' directions, and `scales` their pixels to a unit of length.
    """
    device, rng, (views, side, _) = known.device, np.random.default_rng(0), shown.shape
    picks = *picked(device, shown, count, -1), *picked(device, shown, count // 3, -1, outline=True)
    orders = rng.permutation(count), rng.permutation(count // 2).argsort()
    inputs = *known.on_device[:2], shown.reshape(views, side * side), *picks, *orders, _NORMAL_CLASSES
    scratch = zeros(device, (views, count), np.uint8), zeros(device, (views, len(_NORMAL_CLASSES) + 1), np.int32)
    samples = zeros(device, (views, count + count // 3, 9), np.float32)
    _sample(device, views, *inputs, np.ascontiguousarray(sights), scales, out=(*scratch, samples))
    return samples


def agreements(
    reference: Reference, samples: Resident, cameras: Array, scales: Array, reach: float, device: Device
) -> Array:
    """In pixels, for each camera. Each drawing's `samples` serve as many of them."""
    scores, picture = zeros(device, len(cameras)), reference.on(device)
    images = picture.outside.reshape(SIDE, SIDE), picture.grey.reshape(SIDE, SIDE)
    _agreement(device, len(cameras), samples, cameras.astype(np.float32), scales, *images, float(reach), out=(scores,))
    return fetched(scores)


@inlined
def _cosine(a: Array, b: Array) -> float:
    return abs(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


@inlined
def _copy(point: Array, normal: Array, sample: Array) -> None:
    for axis in range(3):
        sample[axis], sample[3 + axis] = point[axis], normal[axis]


@Kernel
def _sample(
    i: int,
    points: Array,
    normals: Array,
    shown: Array,
    inner: Array,
    areas: Array,
    outer: Array,
    lengths: Array,
    shuffled: Array,
    pair_places: Array,
    directions: Array,
    sights: Array,
    scales: Array,
    classes: Array,
    starts: Array,
    samples: Array,
) -> None:
    """In twos of like normal, the twos at random: neighbours then test both like and unlike faces."""
    count, mine, length = inner.shape[1], samples[i], lengths[i] / outer.shape[1]
    for k in range(count):
        normal, most, best = normals[shown[i, inner[i, shuffled[k]]]], -1.0, 0
        for other in range(directions.shape[0]):
            cosine = _cosine(normal, directions[other])
            most, best = max(most, cosine), other if cosine > most else best
        classes[i, k] = best
        starts[i, best + 1] += 1
    for kind in range(directions.shape[0]):
        starts[i, kind + 1] += starts[i, kind]
    area = max(areas[i] / count - 0.4 * length / 3, 0.3 * areas[i] / count)  # a coarse drawing's rim is half covered
    for k in range(count):
        point, rank = shown[i, inner[i, shuffled[k]]], starts[i, classes[i, k]]
        sample = mine[2 * pair_places[rank // 2] + rank % 2]
        starts[i, classes[i, k]] += 1
        _copy(points[point], normals[point], sample)
        sample[6] = area / scales[i] ** 2 / (_cosine(normals[point], sights[i]) + 0.25)
    for k in range(1, count):
        like = _cosine(mine[k, 3:], mine[k - 1, 3:])
        mine[k, 8] = 1.0 * (like > 0.9) if k % 2 else -1.0 * (like < 0.5)
    for k in range(outer.shape[1]):
        _copy(points[shown[i, outer[i, k]]], normals[shown[i, outer[i, k]]], mine[count + k])
        mine[count + k, 7] = _OUTLINE_WORTH * length / scales[i]


@Kernel
def _agreement(
    i: int, samples: Array, cameras: Array, scales: Array, outside: Array, grey: Array, reach: float, scores: Array
) -> None:
    """Area inside the outline, in which like normals have like shades and unlike ones do not. It needs no light."""
    mine, c, limit = samples[i * samples.shape[0] // cameras.shape[0]], cameras[i], outside.shape[0] - 1.001
    total, last_shade, last_inside = 0.0, 1.0, 0.0
    for j in range(mine.shape[0]):
        x, y, z = mine[j, 0], mine[j, 1], mine[j, 2]
        nearness = 1 / max(c[2, 0] * x + c[2, 1] * y + c[2, 2] * z + c[2, 3], 0.1)
        u = min(max((c[0, 0] * x + c[0, 1] * y + c[0, 2] * z + c[0, 3]) * nearness, 0.0), limit)
        v = min(max((c[1, 0] * x + c[1, 1] * y + c[1, 2] * z + c[1, 3]) * nearness, 0.0), limit)
        row, column = int(v), int(u)
        du, dv = u - column, v - row
        out = (outside[row, column] * (1 - du) + outside[row, column + 1] * du) * (1 - dv)
        out += (outside[row + 1, column] * (1 - du) + outside[row + 1, column + 1] * du) * dv
        beyond = min(max(out / reach, 0.0), 1.0)
        if mine[j, 7] > 0:
            total += mine[j, 7] * scales[i] * (max(1 - abs(out / reach + 0.4) / 1.5, 0.0) - beyond)
            continue
        shade = grey[int(v + 0.5), int(u + 0.5)]
        change = (shade - last_shade) / (0.05 * (shade + last_shade))
        alike = min(1 - beyond, last_inside) / (1 + change * change)
        slant = math.fabs(c[2, 0] * mine[j, 3] + c[2, 1] * mine[j, 4] + c[2, 2] * mine[j, 5]) + 0.25
        worth = 0.4 - 2.4 * beyond + mine[j, 8] * alike * (1.2 if mine[j, 8] > 0 else 1.5)
        total += mine[j, 6] * scales[i] * scales[i] * slant * worth
        last_shade, last_inside = shade, 1 - beyond
    scores[i] = total
