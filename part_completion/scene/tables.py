"""Separates a table from the chairs pushed under it and the things that lie on it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from part_completion.geometry.clouds import one_per_cell
from part_completion.geometry.planes import Plane, fit_plane
from part_completion.results import Array
from part_completion.scene.clustering import Clutter, joined, with_flat_things

# Metres. A top is larger than any seat; a product's own legs and rails stand at its edges.
_TOP_HEIGHTS, _MIN_TOP_AREA, _MIN_DINING_HEIGHT = (0.3, 1.2), 0.35, 0.6
_INSET, _FOOT = 0.06, 0.08
_BACK_WIDTHS, _BACK_RISES, _MAX_BACK_DEPTH, _BACK_CLEAR = (0.2, 0.72), (0.07, 0.6), 0.27, 0.03
_CHAIR_WIDTH, _CHAIR_DEPTH, _APRON = 0.48, 0.58, 0.13
_Z = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class _Top:
    plane: Plane
    outline: Array  # (N, 2) convex, anticlockwise

    def height_at(self, points: Array) -> float:
        return float((self.plane.offset - points[:, :2].mean(axis=0) @ self.plane.normal[:2]) / self.plane.normal[2])

    def inset(self, points: Array) -> Array:
        """(N,) how far inside the outline each point is, seen from above."""
        edges = np.roll(self.outline, -1, axis=0) - self.outline
        inward = edges[:, ::-1] * [-1, 1] / np.linalg.norm(edges, axis=1, keepdims=True)
        return (inward @ points[:, :2].T - (inward * self.outline).sum(axis=1)[:, None]).min(axis=0)


def separated(thing: Array, clutter: Clutter) -> list[tuple[Array, float]]:
    """The objects in a thing, each with the height of its support. All but a table is one object."""
    top = _find_top(thing, clutter)
    if top is None:
        return [(thing, 0.0)]
    local, length = clutter.local, np.ptp(top.outline, axis=0).max()
    relief, free = np.full(len(local), -np.inf), np.ones(len(local), bool)
    relief[thing] = top.plane.heights(local[thing]) / (clutter.clearance[thing] + 0.003)
    chairs, lying = [], []
    for piece in clutter.connected(np.flatnonzero(relief > 1)):
        inset, sides = top.inset(local[piece]), cv2.minAreaRect(_flat(local[piece] - local[piece[0]]))[1]
        if max(sides) < 0.7 * length and inset.min() > (0 if min(sides) > _FOOT else _INSET):
            lying.append(piece)
        elif np.median(inset) < -_BACK_CLEAR and min(sides) < _MAX_BACK_DEPTH and not _panel(piece, thing, local):
            for back in _backs(piece, local, top):
                chairs.append(_chair(back, thing[free[thing]], local, top))
                free[chairs[-1]] = False

    ground, raised = clutter.surface.colours[np.abs(relief) < 1], np.flatnonzero(relief > 0)
    relief[raised[top.inset(local[raised]) < 0]] = -np.inf
    on_top = replace(clutter, base=(clutter.base or 0) + top.height_at(top.outline))
    lying = with_flat_things(joined(lying, on_top), relief, ground, clutter)
    for each in lying:
        free[each] = False
    standing = [thing[free[thing]], *chairs]
    return [(each, 0.0) for each in standing] + [(each, top.height_at(local[each])) for each in lying]


def _find_top(thing: Array, clutter: Clutter) -> _Top | None:
    """The highest level surface that is large enough to be a table's top, if anything rises above it."""
    points, pitch = clutter.local[thing], 0.05
    level = np.abs(clutter.surface.normals[thing] @ clutter.axes[:, 2]) > 0.8
    level = np.flatnonzero(level & (points[:, 2] > _TOP_HEIGHTS[0]) & (points[:, 2] < _TOP_HEIGHTS[1]))
    cells = points[level[one_per_cell(points[level], pitch)]]
    areas = np.convolve(np.bincount((cells[:, 2] / 0.02).astype(int), minlength=3), np.ones(3), "same") * pitch**2
    if areas.max() < _MIN_TOP_AREA:
        return None
    highest = np.flatnonzero(areas >= _MIN_TOP_AREA)[-1]
    plane = Plane(_Z, 0.02 * (highest - 2 + areas[highest - 2 : highest + 1].argmax() + 0.5), 0)
    clearance = clutter.clearance[thing[level]]
    for slack in (0.03, 0.01, 0.003):
        on = np.abs(plane.heights(points[level])) < slack + clearance / 2
        if on.sum() < 30:
            return None
        plane = fit_plane(points[level[on]], _Z, 1 / clearance[on])
    above = np.count_nonzero(plane.heights(points) > clutter.clearance[thing] / 2)
    slabs = clutter.connected(thing[level[on]])
    if plane.normal[2] < 0.99 or above < 15 or not slabs:
        return None
    slab = clutter.local[np.concatenate([each for each in slabs if len(each) > 0.1 * len(slabs[0])])]
    hull = cv2.approxPolyDP(cv2.convexHull(_flat(slab - slab[0])), 0.005, True)
    return _Top(plane, hull[:, 0] + slab[0, :2]) if cv2.contourArea(hull) >= _MIN_TOP_AREA else None


def _panel(piece: Array, among: Array, local: Array) -> bool:
    """Whether a piece goes on unbroken toward the floor, as a cupboard's side does and a chair's back does not."""
    across, low = _lengthwise(local[piece]), local[among[(local[among, 2] > 0.1) & (local[among, 2] < 0.35)]]
    offsets, width = low[:, :2] - local[piece, :2].mean(axis=0), np.ptp(local[piece, :2] @ across)
    under = (np.abs(offsets @ across) < width / 2) & (np.abs(offsets @ [-across[1], across[0]]) < 0.04)
    places = np.column_stack([offsets[under] @ across, low[under, 2], np.zeros(under.sum())])
    return len(one_per_cell(places, 0.025)) * 0.025**2 > 0.6 * 0.25 * width


def _backs(piece: Array, local: Array, top: _Top) -> list[Array]:
    """The chairs' backs in a piece that rises beside the table: one, or a row of them that touch."""
    places, rise = local[piece, :2] @ _lengthwise(local[piece]), top.plane.heights(local[piece]).max()
    width = np.ptp(places)
    if top.height_at(local[piece]) < _MIN_DINING_HEIGHT:
        return []
    if width < _BACK_WIDTHS[0] or not _BACK_RISES[0] < rise < _BACK_RISES[1]:
        return []
    count = 1 if width < _BACK_WIDTHS[1] else round(width / _CHAIR_WIDTH)
    seats = np.minimum(((places - places.min()) / width * count).astype(int), count - 1)
    return [piece[seats == seat] for seat in range(count) if np.count_nonzero(seats == seat) > 2]


def _chair(back: Array, among: Array, local: Array, top: _Top) -> Array:
    """A back, with what lies where its seat and legs would."""
    across, centre = _lengthwise(local[back]), local[back, :2].mean(axis=0)
    forward = np.array([-across[1], across[0]])
    forward *= np.copysign(1, forward @ (top.outline.mean(axis=0) - centre))
    offsets, half_width = local[among, :2] - centre, np.ptp(local[back, :2] @ across) / 2 + 0.07
    ahead, heights = offsets @ forward, top.plane.heights(local[among])
    near = np.flatnonzero((np.abs(offsets @ across) < half_width) & (ahead > -0.2) & (ahead < _CHAIR_DEPTH))
    clear_of_table = (heights[near] < -_APRON) | (top.inset(local[among[near]]) < -_BACK_CLEAR / 2)
    return np.union1d(among[near[clear_of_table]], np.intersect1d(back, among))


def _lengthwise(points: Array) -> Array:
    """(2,) the level direction in which points spread most."""
    return np.linalg.eigh(np.cov(points[:, :2].T))[1][:, 1]


def _flat(points: Array) -> Array:
    return points[:, :2].astype(np.float32)
