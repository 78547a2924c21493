"""Closed, outward-facing meshes of the simple solids that furniture is made of."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import unit
from part_completion.results import Array

SQUARE, ROUND = np.inf, 2.0  # values of `squareness`


def loft(rings: ArrayLike) -> Mesh:
    """The solid through (K, n, 3) cross-sections; n is even."""
    rings = np.asarray(rings, float)
    vertices, faces = rings.reshape(-1, 3), _loft_faces(*rings.shape[:2])
    inside_out = np.linalg.det(vertices[faces]).sum() < 0
    return Mesh(vertices, faces[:, ::-1].copy() if inside_out else faces)


@cache
def _loft_faces(rings: int, n: int) -> Array:
    quads = [
        (k * n + i, k * n + (i + 1) % n, (k + 1) * n + (i + 1) % n, (k + 1) * n + i)
        for k in range(rings - 1)
        for i in range(n)
    ]
    # The ends are closed by strips, which unlike fans also suit the crescent of a bent board.
    for i in range(n // 2 - 1):
        strip = np.array([i, i + 1, n - 2 - i, n - 1 - i])
        quads += [tuple(strip[::-1]), tuple(strip + (rings - 1) * n)]
    return np.array(quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def outline(size: ArrayLike, squareness: float = SQUARE, corners: int = 24) -> Array:
    """(n, 2) around the origin: an ellipse at a squareness of 2, and ever more a rectangle above."""
    half = np.asarray(size) / 2
    if squareness == SQUARE:
        return np.array([[1.0, 1], [-1, 1], [-1, -1], [1, -1]]) * half
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.sign(circle) * np.abs(circle) ** (2 / squareness) * half


def post(path: ArrayLike, section: Array, scales: ArrayLike = 1.0) -> Mesh:
    """A level (n, 2) `section` carried along a (K, 3) rising path, scaled at each of its points."""
    path = np.asarray(path, float)
    ring = np.column_stack([section, np.zeros(len(section))])
    return loft(path[:, None] + np.broadcast_to(scales, len(path))[:, None, None] * ring)


def slab(section: Array, bottom: float, top: float, centre: tuple[float, ...] = (0, 0)) -> Mesh:
    return post([[*centre, bottom], [*centre, top]], section)


def box(corner: ArrayLike, opposite: ArrayLike) -> Mesh:
    low, high = np.minimum(corner, opposite), np.maximum(corner, opposite)
    return slab(outline((high - low)[:2]), low[2], high[2], tuple((low + high)[:2] / 2))


def cylinder(start: ArrayLike, end: ArrayLike, radius: float, corners: int = 24) -> Mesh:
    return sweep(np.array([start, end]), outline((2 * radius, 2 * radius), ROUND, corners))


def cushion(corner: ArrayLike, opposite: ArrayLike, squareness: float = 6.0) -> Mesh:
    """A box with rounded edges."""
    low, high = np.minimum(corner, opposite), np.maximum(corner, opposite)
    size = high - low
    radius = 0.35 * size.min()
    rings = []
    for z, inset in (low[2], radius), (low[2] + radius, 0), (high[2] - radius, 0), (high[2], radius):
        ring = outline(size[:2] - 2 * inset, squareness, 16) + (low + high)[:2] / 2
        rings.append(np.column_stack([ring, np.full(len(ring), z)]))
    return loft(rings)


def sweep(path: ArrayLike, section: Array) -> Mesh:
    """A (n, 2) `section` held across a (K, 3) path: a rail, a tube, a bent board.

    Its first axis is the normal of the path's plane; on a straight path it is level, and its second points up.
    """
    path = np.asarray(path, float)
    steps = unit(np.diff(path, axis=0))
    tangents = unit(np.vstack([steps[:1], steps[1:] + steps[:-1], steps[-1:]]))
    bends = np.cross(steps[:-1], steps[1:])
    choices = [*bends[np.argsort(-np.abs(bends).sum(axis=1))[:1]], (-steps[0, 1], steps[0, 0], 0), (0, 1, 0)]
    side = unit(next(each for each in choices if np.abs(each).sum() > 1e-6))
    second = unit(np.cross(tangents, side))
    first = np.cross(second, tangents)
    return loft(path[:, None] + section[:, :1] * first[:, None] + section[:, 1:] * second[:, None])


def rounded(path: ArrayLike, radius: float) -> Array:
    """A (K, 3) path with its corners bent, as a tube's are."""
    path, t = np.asarray(path, float), np.linspace(0, 1, 4)[:, None]
    points = [path[:1]]
    for before, corner, after in zip(path, path[1:], path[2:], strict=False):
        a, b = (corner + (end - corner) * min(0.45, radius / np.linalg.norm(end - corner)) for end in (before, after))
        points.append((1 - t) ** 2 * a + 2 * t * (1 - t) * corner + t**2 * b)
    return np.vstack([*points, path[-1:]])


def sheet(grid: Array, thickness: ArrayLike) -> Mesh:
    """The curved board between an (A, B, 3) grid of points and its copy moved by the vector `thickness`."""
    return loft(np.concatenate([grid, grid[:, ::-1] + np.asarray(thickness)], axis=1))


def vessel(section: Array, bottom: float, top: float, flare: float, wall: float) -> Mesh:
    """An open container, `flare` times as wide at its rim as at its foot."""
    inner = 1 - wall / np.abs(section).max()
    path = [[0, 0, z] for z in (bottom, top, top, bottom + wall)]
    return post(path, section, [1, flare, flare * inner, inner])
