"""Groups points into things: by touch, and then by what hides the link between two pieces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry.clouds import Surface
from part_completion.geometry.components import pieces_of
from part_completion.results import Array
from part_completion.scene.agreement import fleeting
from part_completion.scene.sightings import FREE, Sightings

FAINT, _LOW = 0.35, 3.0  # clearances: between them, colour helps to tell a thing from its support
_CONTRAST = 12  # of 255
_MIN_POINTS, _MIN_PATCH = 6, 40
_MAX_PIECES = 400
_MAX_SIZE = 2.8  # metres: anything larger is no single product, and takes in no fragments
_MAX_HIDDEN = 0.3  # metres of a thing that may be unseen between it and a fragment beside it
_MAX_HIDDEN_LEG = 0.5  # from behind, nothing is seen between a chair's back and its front feet
_SLIM = 0.2  # metres: anything bulkier that stands beside a thing is a thing of its own
_EDGE_ON = 0.3  # cosine
_MAX_SMEAR = 0.3  # metres of such a sheet that are kept, since it may be a real side
_SMEARED = 0.3  # share of a piece that is seen edge on


@dataclass(frozen=True, eq=False)
class Clutter:
    """What rises from the floor, but for the walls. A piece of it is an array of indices."""

    surface: Surface
    reach: Array  # (N,) the widest gap that the map leaves in an unbroken surface
    clearance: Array  # (N,) how far from a plane a point must be to be told from it
    axes: Array  # (3, 3) whose last column is up
    base: float | None
    sightings: Sightings

    @cached_property
    def local(self) -> Array:
        """(N, 3) the points along `axes`, with the floor, if there is one, at height 0."""
        return self.surface.points @ self.axes - [0, 0, self.base or 0]

    def connected(self, among: Array) -> list[Array]:
        """The pieces that touch nothing else in `among`, the largest first."""
        return [among[each] for each in pieces_of(self.local[among], self.reach[among], _MIN_POINTS)[:_MAX_PIECES]]

    def afloat(self, piece: Array) -> bool:
        return self.base is None or self.local[piece, 2].min() > self.reach[piece[0]]


def unsmeared(piece: Array, clutter: Clutter) -> list[Array]:
    """Cut a piece where only smeared depth holds it together: stereo cameras draw sheets from an outline backward."""
    surface, up = clutter.surface, clutter.axes[:, 2]

    def edge_on(among: Array) -> Array:
        return clutter.sightings.facing(surface.points[among], surface.normals[among]) < _EDGE_ON

    sample = piece[:: len(piece) // 200 + 1]
    # A real top is often seen edge on too, so only upright sheets are evidence of smear.
    if len(piece) < 200 or (edge_on(sample) & (np.abs(surface.normals[sample] @ up) < 0.7)).mean() < _SMEARED:
        return [piece]
    cores = [core for core in clutter.connected(piece[~edge_on(piece)]) if len(core) > 0.02 * len(piece)]
    if not cores:
        return [piece]
    labels = np.repeat(np.arange(len(cores)), [len(core) for core in cores])
    gaps, nearest = cKDTree(clutter.local[np.concatenate(cores)]).query(clutter.local[piece])
    return [piece[(labels[nearest] == label) & (gaps < _MAX_SMEAR)] for label in range(len(cores))]


def passing(piece: Array, clutter: Clutter) -> bool:
    """Whether a piece hangs in the air, left by something that one frame saw and others saw through, like an arm."""
    sample = clutter.surface[piece[:: len(piece) // 50 + 1]]
    if clutter.base is None or not clutter.afloat(piece) or sample.stamps.min() < sample.stamps.max():
        return False
    centre, reach = sample.points.mean(axis=0), clutter.reach[piece[0]]
    radius = 2 * np.linalg.norm(sample.points - centre, axis=1).max() + 3 * reach
    return fleeting(clutter.sightings, sample.stamps[0], centre, radius, reach)


def stands_out(colours: Array, ground: Array) -> Array:
    """Which colours are unlike those of a sample of the support."""
    usual = np.median(ground, axis=0)
    return np.abs(colours - usual).max(axis=1) > _CONTRAST + 3 * np.median(np.abs(ground - usual).max(axis=1))


def with_flat_things(things: list[Array], relief: Array, ground: Array, clutter: Clutter) -> list[Array]:
    """Add the things that are too thin for depth alone: patches that rise a little, and stand out in colour.

    `relief` is each point's height above its support, in clearances, and `ground` a sample of the support's colours.
    """
    if len(ground) == 0:
        return things
    low = np.flatnonzero((relief > FAINT) & (relief < _LOW))
    low = low[stands_out(clutter.surface.colours[low], ground)]
    low = low[np.abs(clutter.surface.normals[low] @ clutter.axes[:, 2]) > 0.7]
    for patch in clutter.connected(low):
        if len(patch) >= _MIN_PATCH and np.median(relief[patch]) > 1.5 * FAINT:
            inside = np.zeros(len(relief), bool)
            inside[patch] = True
            met = [thing for thing in things if inside[thing].any()]
            if all((relief[thing] < _LOW).mean() > 0.9 for thing in met):
                things = [thing for thing in things if not inside[thing].any()]
                things.append(np.unique(np.concatenate([patch, *met])))
    return things


def joined(pieces: list[Array], clutter: Clutter) -> list[Array]:
    """Give each fragment to the thing that it is part of, as a leg whose upper half is hidden by its table's top."""
    if len(pieces) < 2:
        return pieces
    pieces, local = sorted(pieces, key=len, reverse=True), clutter.local
    tops = np.array([piece[local[piece, 2].argmax()] for piece in pieces])
    above = clutter.surface.points[tops] + 1.5 * clutter.reach[tops, None] * clutter.axes[:, 2]
    things: list[_Thing] = []
    for piece, state in zip(pieces, clutter.sightings.states(above, 0.0), strict=True):
        fragment = _Thing([piece], local[piece], float(clutter.reach[piece].max()))
        incomplete = state != FREE or clutter.afloat(piece)
        gaps = [thing.gap_to(fragment, incomplete) for thing in things]
        if min(gaps, default=np.inf) == np.inf:
            things.append(fragment)
            continue
        host = things[int(np.argmin(gaps))]
        host.pieces.append(piece)
        if len(piece) > 0.2 * len(host.points):
            things[things.index(host)] = replace(host, points=local[np.concatenate(host.pieces)])
    return [np.concatenate(thing.pieces) for thing in things]


@dataclass(eq=False)
class _Thing:
    pieces: list[Array]
    points: Array  # those of its large pieces, with z up
    reach: float

    @cached_property
    def _box(self) -> tuple[list[float], list[float]]:
        return [axis.min() for axis in self.points.T], [axis.max() for axis in self.points.T]

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points[:: len(self.points) // 1500 + 1], balanced_tree=False, compact_nodes=False)

    @cached_property
    def _footprint(self) -> Array:
        return cv2.convexHull((self.points[:, :2] - self.points[0, :2]).astype(np.float32))

    @property
    def slim(self) -> bool:
        return min(cv2.minAreaRect(self._footprint)[1]) < _SLIM

    @property
    def upright(self) -> bool:
        width, depth, height = np.subtract(*self._box[::-1])
        return bool(height > 1.5 * max(width, depth))

    def gap_to(self, fragment: _Thing, incomplete: bool) -> float:
        """The lower, the better this thing's claim on a fragment; infinite if it has none.

        A fragment is `incomplete` if it hangs in the air, or if what is just above it is hidden.
        """
        (low, high), (other_low, other_high) = self._box, fragment._box
        size = max(b - a for a, b in zip(low, high, strict=True))
        apart = max(max(low[i] - other_high[i], other_low[i] - high[i]) for i in range(3))
        tall = other_high[2] - other_low[2] > 0.55 * (high[2] - low[2]) > 3 * self.reach
        beneath = low[2] > other_high[2] - self.reach
        if size > _MAX_SIZE or apart > 0.6 * size or not (incomplete or tall or beneath):
            return np.inf
        sample = fragment.points[:: len(fragment.points) // 20 + 1]
        places = (sample - self.points[0])[:, :2].tolist()
        covered = np.mean([cv2.pointPolygonTest(self._footprint, each, True) > -self.reach for each in places])
        if covered > 0.6 or (beneath and all(other_low[i] < (low[i] + high[i]) / 2 < other_high[i] for i in (0, 1))):
            limit, weight = 0.6 * size, 0.3
        elif len(fragment.points) < 0.2 * len(self.points) and (incomplete or tall) and fragment.slim:
            hidden = _MAX_HIDDEN_LEG if fragment.upright and other_low[2] < low[2] + self.reach else _MAX_HIDDEN
            limit, weight = hidden * min(1.2 * size, 1) if incomplete else 3 * self.reach, 1.0
        elif other_low[2] > 0.3 * low[2] + 0.7 * high[2]:
            limit, weight = 2 * self.reach, 1.0
        else:
            return np.inf
        sample = fragment.points[:: len(fragment.points) // 200 + 1]
        return weight * self._tree.query(sample, distance_upper_bound=limit)[0].min()
