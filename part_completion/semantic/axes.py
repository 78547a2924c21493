"""The axes along which an object is put on its grid. Its own geometry gives them far more exactly than a network."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import about_z, unit, upright
from part_completion.results import Array

_POINTS, _BINS = 1200, 48
_SAME_NORMAL = np.cos(np.radians(12))


def spread(count: int, most: int = _POINTS) -> Array:
    """Up to `most` evenly spaced indices."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def square_axes(points: Array, up: Array) -> Array:
    """(3, 3) with z along `up`, turned so that, from above, the points crowd onto the fewest lines along x and y."""
    level = upright(up)
    plan = points[spread(len(points))] @ level[:, :2]
    plan = plan - plan.mean(axis=0)
    plan = (plan * (_BINS / 2 - 1) / (np.linalg.norm(plan, axis=1).max() + 1e-9)).astype(np.float32)
    yaw = 0.0
    for steps in np.arange(-45, 45, 3.0), np.arange(-2, 2.1, 0.5):
        yaws = yaw + np.radians(steps)
        yaw = yaws[_crowding(plan, np.concatenate([yaws, yaws + np.pi / 2])).reshape(2, -1).sum(axis=0).argmax()]
    return level @ about_z(yaw)


def _crowding(plan: Array, yaws: Array) -> Array:
    """For each direction, the sum of squares of the smoothed histogram of the points along it."""
    along = np.column_stack([np.cos(yaws), np.sin(yaws)]).astype(np.float32) @ plan.T
    bins = (3 * (along + _BINS / 2)).astype(np.intp) + 3 * _BINS * np.arange(len(yaws))[:, None]
    counts = np.bincount(bins.ravel(), minlength=3 * _BINS * len(yaws)).reshape(len(yaws), -1)
    return ((counts[:, :-2] + counts[:, 1:-1] + counts[:, 2:]) ** 2).sum(axis=1)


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
