"""The axes along which an object is put on its grid. Its own geometry gives them far more exactly than a network."""

from __future__ import annotations

import math

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Kernel
from part_completion.geometry.poses import about_z, unit, upright
from part_completion.results import Array

_POINTS, _BINS = 1200, 48
_SAME_NORMAL = np.cos(np.radians(12))


def spread(count: int, most: int = _POINTS) -> Array:
    """Up to `most` evenly spaced indices."""
    taken = min(count, most)
    return np.arange(taken) * (count - 1) // max(taken - 1, 1)


def square_axes(points: Array, up: Array) -> Array:
    """(3, 3) with z along `up`, turned so that, from above, the points crowd onto the fewest lines along x and y."""
    level = upright(up)
    plan = points[spread(len(points))] @ level[:, :2]
    plan = plan - plan.mean(axis=0)
    plan = plan * ((_BINS / 2 - 1) / (np.hypot(*plan.T).max() + 1e-9))
    yaw = 0.0
    for steps in np.arange(-45, 45, 3.0), np.arange(-2, 2.1, 0.5):
        yaws = yaw + np.radians(steps)
        yaw = yaws[_crowding(plan, np.concatenate([yaws, yaws + np.pi / 2])).reshape(2, -1).sum(axis=0).argmax()]
    return level @ about_z(yaw)


def _crowding(plan: Array, yaws: Array) -> Array:
    """For each direction, the sum of squares of the smoothed histogram of the points along it."""
    counts = np.zeros((len(yaws), 3 * _BINS), np.int32)
    _count_along("cpu", len(yaws), plan, yaws, out=(counts,))
    return ((counts[:, :-2] + counts[:, 1:-1] + counts[:, 2:]) ** 2).sum(axis=1)


@Kernel.light(1000)
def _count_along(i: int, plan: Array, yaws: Array, counts: Array) -> None:
    cos, sin = 3 * math.cos(yaws[i]), 3 * math.sin(yaws[i])
    for point in range(plan.shape[0]):
        counts[i, np.uint32(cos * plan[point, 0] + sin * plan[point, 1] + 1.5 * _BINS)] += 1


def possible_ups(surface: Surface, guess: Array) -> list[Array]:
    """For an object with no support: both ways along its three commonest normals, the nearest to `guess` first."""
    normals = surface.normals[spread(len(surface))]
    ups: list[Array] = []
    while len(ups) < 6 and len(normals) > 10:
        cosines = normals[spread(len(normals), 150)] @ normals.T
        best = cosines[(np.abs(cosines) > _SAME_NORMAL).sum(axis=1).argmax()]
        mode = unit((np.sign(best) * (np.abs(best) > _SAME_NORMAL)) @ normals)
        ups += [mode, -mode]
        normals = normals[np.abs(normals @ mode) < 0.7]
    return sorted((up for up in ups if up.any()), key=lambda up: -up @ guess)
