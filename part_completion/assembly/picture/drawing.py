"""What is built and what is placed, drawn as the picture's camera would see them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.known import Known
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.pixels import dilated, eroded, picked, taken, window
from part_completion.assembly.picture.reference import PIXELS, SIDE, Reference
from part_completion.assembly.picture.splatting import splat
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, Kernel, Resident, Rows, fetched, inlined, rows_of, zeros
from part_completion.results import Array

SKIN = 0.003  # what touches a scanned surface must lie in front of it by more than this to hide it
_HOLE = 6  # pixels across, at most
_MARGIN = _HOLE * (SIDE + 1)
_VEIL = window(-2, 1)


@dataclass(frozen=True, eq=False)
class Drawing:
    """Canvases on the device."""

    device: Device
    nearness: Resident  # 1 / z, 0 where it is empty
    normals: Resident  # (PIXELS, 3) facing the camera
    behind: Resident  # 1 where it shows the back of a filmed surface: the true one there was not seen
    parts: Resident  # the index of the placed part that shows, or -1
    veil: Resident | None  # 1 / z of the nearest unseen space, if it was filmed
    placed: int = 0

    @classmethod
    def of(cls, known: Known, view: View) -> Drawing:
        device, (points, normals, unseen) = known.device, known.on_device
        shown, near = _cloud(device, points, view)
        closed, layers = zeros(device, PIXELS, np.float32), _blank(device)
        _close_holes(device, PIXELS - 2 * _MARGIN, near, out=(closed,))
        _read_points(device, PIXELS, shown, near, closed, points, normals, known.filmed, rows_of(view.eye), out=layers)
        return cls(device, *layers, dilated(device, _cloud(device, unseen, view)[1], _VEIL) if known.filmed else None)

    def including(self, view: View, candidates: Candidates, which: Array, poses: Array) -> Drawing:
        if len(which) == 0:
            return self
        drawn, layers = candidates.drawn(which, poses, view.camera, SIDE), _blank(self.device)
        before = self.nearness, self.normals, self.behind
        _overlay(self.device, PIXELS, *(each.reshape(PIXELS) for each in drawn[:2]), drawn[2], *before, out=layers)
        return Drawing(self.device, *layers, self.veil, len(which))

    @cached_property
    def nearest(self) -> Resident:
        """`nearness` of the nearest among each pixel and its neighbours."""
        return dilated(self.device, self.nearness)

    @cached_property
    def farthest(self) -> Resident:
        return eroded(self.device, self.nearness)

    @cached_property
    def doubtful(self) -> Resident:
        """Above 0 where the true surface may be one that the camera did not see."""
        if self.veil is None:
            return self.behind
        doubtful = dilated(self.device, self.behind)
        _add_veiled(self.device, PIXELS, self.nearness, self.veil, out=(doubtful,))
        return doubtful

    def light(self, reference: Reference, view: View, cost: Resident | None = None) -> Light:
        """Fitted on the flat middles of faces, where a small error in the view does not change the shade.

        With the `cost` of a differential map, half of the samples come from what that leaves unexplained.
        """
        device, picture, masks = self.device, reference.on(self.device), zeros(self.device, (3, PIXELS), np.uint8)
        drawn = self.nearness, self.doubtful, self.behind if cost is None else cost
        _mark_samples(device, PIXELS, picture.outside, picture.even, *drawn, out=(masks,))
        picks, totals = picked(device, masks.reshape(3, SIDE, SIDE), 256)
        normals, shades = taken(device, self.normals.reshape(1, PIXELS, 3), picks), reference.grey.take(fetched(picks))
        covered, even, unexplained = fetched(totals)
        sources = np.full(256, int(even > 0.1 * covered))
        if cost is not None and unexplained:
            sources[::2] = 2
        chosen = sources, np.arange(256)
        return Light.fit(normals[chosen], shades[chosen], reference.palette, view.rotation)


def _blank(device: Device) -> tuple[Resident, Resident, Resident, Resident]:
    return (
        zeros(device, PIXELS, np.float32),
        zeros(device, (PIXELS, 3), np.float32),
        zeros(device, PIXELS, np.float32),
        zeros(device, PIXELS, np.int16),
    )


def _cloud(device: Device, points: Resident, view: View) -> tuple[Resident, Resident]:
    """The point that each pixel shows, or -1, and its 1 / z."""
    shown, near = splat(points, view.camera[None], SIDE, device).reshape(PIXELS), zeros(device, PIXELS, np.float32)
    _read_depth(device, PIXELS, shown, points, rows_of(view.camera[2]), out=(near,))
    return shown, near


@Kernel.light(PIXELS)
def _read_depth(i: int, shown: Array, points: Array, deep: Rows, near: Array) -> None:
    if shown[i] >= 0:
        p = points[np.uint32(shown[i])]
        near[i] = 1 / (deep[0] * p[0] + deep[1] * p[1] + deep[2] * p[2] + deep[3])


@inlined
def _closed_along(near: Array, first: int, step: int) -> float:
    """The least that any run of pixels through the one `_HOLE` steps after `first` reaches."""
    a, b, c = near[first], near[first + step], near[first + 2 * step]
    d, e, f, own = near[first + 3 * step], near[first + 4 * step], near[first + 5 * step], near[first + 6 * step]
    g, h, j = near[first + 7 * step], near[first + 8 * step], near[first + 9 * step]
    k, m, n = near[first + 10 * step], near[first + 11 * step], near[first + 12 * step]
    before, after = max(d, e, f), max(g, h, j)
    short = min(max(a, b, c, before), max(b, c, before, g), max(c, before, g, h), max(before, after))
    return max(own, min(short, max(e, f, after, k), max(f, after, k, m), max(after, k, m, n)))


@Kernel.light(PIXELS)
def _close_holes(i: int, near: Array, closed: Array) -> None:
    """Where a sparse cloud is seen through. Unlike a gap between slats, a hole is closed in every direction."""
    square = min(_closed_along(near, i + _HOLE * SIDE, 1), _closed_along(near, i + _HOLE, SIDE))
    closed[i + _MARGIN] = min(square, _closed_along(near, i, SIDE + 1), _closed_along(near, i + 2 * _HOLE, SIDE - 1))


@Kernel.light(PIXELS)
def _read_points(
    i: int,
    shown: Array,
    near: Array,
    closed: Array,
    points: Array,
    normals: Array,
    filmed: bool,
    eye: Rows,
    nearness: Array,
    facing: Array,
    behind: Array,
    parts: Array,
) -> None:
    """A hole shows what is nearest beside it, of the surface that closes it."""
    source, parts[i] = i, -1
    if closed[i] - near[i] > 0.03 * closed[i] * closed[i]:
        source = i - 1
        for beside in (4, -4, 3, -3, 2, -2, 1, -1):
            source = i + beside if near[i + beside] > 0.99 * closed[i] else source
    if shown[source] >= 0:
        p, n = points[np.uint32(shown[source])], normals[np.uint32(shown[source])]
        away = (p[0] - eye[0]) * n[0] + (p[1] - eye[1]) * n[1] + (p[2] - eye[2]) * n[2] > 0
        nearness[i], behind[i] = near[source], away & filmed
        for axis in range(3):
            facing[i, axis] = (1 - 2 * away) * n[axis]


@Kernel.light(PIXELS)
def _overlay(
    i: int,
    near: Array,
    face: Array,
    facets: Array,
    scanned: Array,
    scanned_normals: Array,
    scanned_behind: Array,
    nearness: Array,
    facing: Array,
    behind: Array,
    parts: Array,
) -> None:
    parts[i] = -1
    if near[i] > scanned[i] * (1 + SKIN * scanned[i]):
        nearness[i], parts[i] = near[i], facets[face[i], 3]
        for axis in range(3):
            facing[i, axis] = facets[face[i], axis]
    elif scanned[i] > 0:
        nearness[i], behind[i] = scanned[i], scanned_behind[i]
        for axis in range(3):
            facing[i, axis] = scanned_normals[i, axis]


@Kernel.light(PIXELS)
def _add_veiled(i: int, nearness: Array, veil: Array, doubtful: Array) -> None:
    doubtful[i] += np.float32(veil[i] > nearness[i] * (1 + 0.03 * nearness[i]))


@Kernel.light(PIXELS)
def _mark_samples(
    i: int, outside: Array, even: Array, nearness: Array, doubtful: Array, cost: Array, masks: Array
) -> None:
    covered = (nearness[i] > 0) & (outside[i] < 0)
    masks[0, i], masks[1, i], masks[2, i] = covered, covered & even[i] & (doubtful[i] == 0), covered & (cost[i] > 0.5)
