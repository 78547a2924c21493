"""Cuts a finely fused assembly from its floor. Depth alone would lose a board that lies on it, or keep its noise."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import upright
from part_completion.results import Array
from part_completion.scene.clustering import stands_out

_ENOUGH = 100  # points


def off_the_floor(surface: Surface, room: Surface, up: Array, base: float, spacing: float) -> Array:
    """Which points of `surface` are not the plane `points @ up == base`, whose colour is taken from the `room`."""
    heights, low = surface.points @ up - base, 0.003 + 1.44 * spacing
    ground = room[np.abs(room.points @ up - base) < low]
    if len(surface) == 0 or len(ground) < _ENOUGH:
        return heights > 0.002
    nearer = np.argsort(np.linalg.norm(ground.points - surface.points.mean(axis=0), axis=1))[: len(ground) // 2 + 1]
    floorlike = ~stands_out(surface.colours, ground.colours[nearer])
    bare, level, noise = floorlike & (heights < low), 0.0, 0.002
    if bare.sum() > _ENOUGH:
        # What lies on the floor can only raise these, so the lowest give the floor's level and its noise.
        deepest, level = np.quantile(heights[bare], [0.03, 0.4])
        noise, beside = level - deepest, ~floorlike & (heights < low)
        floorlike[beside] = _near(surface.points[beside], surface.points[bare], 2.5 * spacing)  # colours bleed
    clearance = np.where(floorlike, np.where(np.abs(surface.normals @ up) > 0.7, 4.0, 2.5), 0.8)
    kept = heights > level + 0.001 + clearance * noise

    plan, high = surface.points @ upright(up)[:, :2], heights >= 1.5 * low
    if high.sum() > _ENOUGH:
        # A thin skirt around a thing's foot is floor, smeared upwards; a wide one is a board.
        skirt = np.flatnonzero(kept & ~high)
        skirt = skirt[~_near(plan[skirt], plan[high][::2], 1.2 * spacing)]
        kept[skirt] = (len(skirt) > 0.06 * kept.sum()) | (~floorlike[skirt] & (heights[skirt] > level + 3 * noise))
    return kept


def _near(points: Array, others: Array, reach: float) -> Array:
    return np.isfinite(cKDTree(others, balanced_tree=False).query(points, distance_upper_bound=reach)[0])
