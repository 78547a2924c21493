"""The differential map: what the picture shows that the assembly, drawn from the same view, does not explain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.rendering import (
    COST,
    DARKEST,
    LIGHTEST,
    OTHER_PAINT,
    OUTSIDE,
    draw,
    pick_covered,
    splat,
    unexplained,
)
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array
from part_completion.scene.sightings import UNKNOWN

_3X3 = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_LINES = [
    np.ones((1, 7), np.uint8),
    np.ones((7, 1), np.uint8),
    np.eye(7, dtype=np.uint8),
    np.eye(7, dtype=np.uint8)[::-1].copy(),
]
_SKIN = 0.003  # what touches a scanned surface must lie in front of it by more than this to hide it
_UNSEEN = 0.2  # how much a pixel still counts when something that the camera could not see may explain it


@dataclass(frozen=True, eq=False)
class Known:
    """All that may be drawn of the assembly."""

    points: Array  # (N, 3) float32, in random order: what was seen, and its mirror image where nothing could be
    normals: Array  # facing out, if it was filmed
    unseen: Array  # (M, 3) float32: space within its bounds that the camera did not see
    two_sided: bool

    @classmethod
    def of(cls, built: Built) -> Known:
        scan = built.scan
        points, normals = scan.dense, scan.dense_normals
        if not scan.filmed:
            return cls(points, normals, points[:0], True)
        for symmetry in built.symmetries[:2]:
            if symmetry.share > 0.8 and symmetry.mirror != 2:
                images = transform(symmetry.pose, scan.dense).astype(np.float32)
                added = (scan.states(images, 0.008) == UNKNOWN) & (images[:, 2] > scan.floor)
                points = np.vstack([points, images[added]])
                normals = np.vstack([normals, scan.dense_normals[added] @ symmetry.pose[:3, :3].T.astype(np.float32)])
        order = np.random.default_rng(0).permutation(len(points))
        grid = np.stack(np.meshgrid(*(np.arange(low, high, 0.02) for low, high in built.bounds.T)), -1).reshape(-1, 3)
        return cls(points[order], normals[order], grid[scan.states(grid, 0.004) == UNKNOWN].astype(np.float32), False)


@dataclass(frozen=True, eq=False)
class Drawing:
    nearness: Array  # (SIDE, SIDE) 1 / z, 0 where it is empty
    normals: Array  # (SIDE, SIDE, 3) facing the camera
    behind: Array  # (SIDE, SIDE) where it shows the back of a filmed surface: the true one there was not seen
    parts: Array  # (SIDE, SIDE) the index of the placed part that shows, or -1
    veil: Array  # (SIDE, SIDE) 1 / z of the nearest unseen space

    @classmethod
    def of(cls, known: Known, view: View, device: Device) -> Drawing:
        shown = splat(known.points, view.camera[None], SIDE, device)[0]
        covered = shown >= 0
        points, normals = (each.take(shown[covered], axis=0) for each in (known.points, known.normals))
        away = np.einsum("ij,ij->i", points - view.eye.astype(np.float32), normals) > 0
        nearness, facing, behind = (
            np.zeros(shown.shape, np.float32),
            np.zeros((SIDE, SIDE, 3), np.float32),
            covered & False,
        )
        nearness[covered], facing[covered] = (
            1 / (points @ view.camera[2, :3] + view.camera[2, 3]),
            np.where(away[:, None], -normals, normals),
        )
        behind[covered] = away & (not known.two_sided)
        _fill_holes(nearness, facing, behind)
        veil = np.zeros_like(nearness)
        if len(known.unseen):
            unseen = splat(known.unseen, view.camera[None], SIDE, device)[0]
            veil = cv2.dilate(np.append(1 / view.project(known.unseen)[1], 0)[unseen], np.ones((4, 4), np.uint8))
        return cls(nearness, facing, behind, np.full(shown.shape, -1), veil)

    def including(
        self, view: View, candidates: Candidates, which: Sequence[int], poses: Array, device: Device
    ) -> Drawing:
        nearness, normals, behind, parts = (
            each.copy() for each in (self.nearness, self.normals, self.behind, self.parts)
        )
        drawn = draw(candidates.triangles, candidates.spans[list(which)], view.camera @ poses, SIDE, device)
        for index, (near, face) in enumerate(zip(*drawn, strict=True)):
            front = near > nearness * (1 + _SKIN * nearness * (parts < 0))
            nearness[front], parts[front], behind[front] = near[front], index, False
            first, last = candidates.spans[which[index]]
            own, corners = candidates.normals[first:last], candidates.triangles[first:last, 0]
            towards = np.sign(np.einsum("ij,ij->i", own, transform(inverse(poses[index]), view.eye) - corners))
            normals[front] = ((own * towards[:, None]) @ poses[index, :3, :3].T).take(face[front] - first, axis=0)
        return Drawing(nearness, normals, behind, parts, self.veil)

    @cached_property
    def veiled(self) -> Array:
        """Where unseen space lies in front."""
        return self.veil > self.nearness * (1 + 0.03 * self.nearness)

    def light(self, reference: Reference, view: View, also: Array | None = None) -> Light:
        """Fitted on the flat middles of faces, where a small error in the view does not change the shade.

        With the mask `also`, half of the samples come from there.
        """
        covered = (self.nearness > 0) & reference.mask
        best = covered & reference.even & ~self.behind & ~self.veiled
        picks = pick_covered((best if best.sum() > 0.1 * covered.sum() else covered)[None], 256)[0][0]
        if also is not None and (also & covered).any():
            picks[::2] = pick_covered((also & covered)[None], len(picks) // 2)[0][0]
        return Light.fit(
            self.normals.reshape(-1, 3)[picks], reference.grey.ravel()[picks], reference.palette, view.rotation
        )


@dataclass(frozen=True, eq=False)
class Difference:
    layers: Array  # (SIDE, SIDE, 5), as `rendering` names them
    overhang: float  # pixels of the assembly that lie outside the picture's outline
    blur: float  # the mean pixels by which the placed parts' outlines miss the picture's
    light: Light
    tolerance: float  # the relative error in a shade from which it counts as another

    @classmethod
    def of(cls, reference: Reference, drawing: Drawing, light: Light, tolerance: float) -> Difference:
        covered = drawing.nearness > 0
        shades = np.full((SIDE + 2, SIDE + 2), 1e-3, np.float32)
        np.copyto(shades[1:-1, 1:-1], light.shade(drawing.normals.reshape(-1, 3)).reshape(SIDE, SIDE), where=covered)
        for index in range(drawing.parts.max() + 1):
            if (own := (drawing.parts == index) & reference.even).any():
                paint = np.median(reference.grey[own] / shades[1:-1, 1:-1][own])
                shades[1:-1, 1:-1][drawing.parts == index] *= np.clip(paint, 1 - OTHER_PAINT / 2, 1 + OTHER_PAINT / 2)
        cost = np.zeros((SIDE, SIDE), np.float32)
        unexplained("cpu", SIDE, reference.layers, shades, drawing.parts, tolerance, out=(cost,))
        cost = _discounted(cost, drawing)
        nearness = cv2.dilate(drawing.nearness, _3X3) * ~covered * (cost < 0.5) + drawing.nearness
        layers = cv2.merge([reference.layers, nearness * (1 + _SKIN * nearness), cost.astype(np.float32)])
        rim = (drawing.parts >= 0) & (cv2.erode(covered.astype(np.uint8), _CROSS) == 0) & (reference.outside > -3)
        blur = np.clip(np.abs(reference.outside[rim] + 0.5) - 0.4, 0, 1.5).sum() / (rim.sum() + 30)
        return cls(layers, float(np.clip(reference.outside[covered] - 1, 0, 1).sum()), float(blur), light, tolerance)

    def slackened(self, pixels: float) -> Difference:
        """For a view that may be so far out: a part may overhang, and take its shade from farther around."""
        layers, around = self.layers.copy(), np.ones((2 * round(pixels / 1.5) + 1,) * 2, np.uint8)
        layers[..., OUTSIDE] -= pixels
        layers[..., DARKEST] = cv2.erode(layers[..., DARKEST], around)
        layers[..., LIGHTEST] = cv2.dilate(layers[..., LIGHTEST], around)
        return replace(self, layers=layers)

    def unlit(self) -> Difference:
        """For a light that may be wrong: a part explains what it covers, whatever its shade."""
        layers = self.layers.copy()
        layers[..., DARKEST], layers[..., LIGHTEST] = 0, 9
        return replace(self, layers=layers)

    @property
    def cost(self) -> Array:
        return self.layers[..., COST]

    @cached_property
    def residual(self) -> float:
        return float(self.cost.sum()) + 2 * self.overhang


def _discounted(cost: Array, drawing: Drawing) -> Array:
    """Less where the scan, not a missing part, may be at fault."""
    covered, nearness = (drawing.nearness > 0).astype(np.uint8), drawing.nearness
    # The shades of narrow faces, such as the edges of boards, are all but lost in a scan.
    rough = (cv2.morphologyEx(nearness, cv2.MORPH_GRADIENT, _3X3) > 0.04 * nearness**2) & (drawing.parts < 0)
    broad = cv2.morphologyEx(cost, cv2.MORPH_OPEN, _3X3)
    cost = np.where(cv2.dilate(rough * covered, _3X3) > 0, 0.15 * cost + 0.85 * broad, cost)
    cost *= np.where(drawing.veiled | (cv2.dilate(drawing.behind.astype(np.uint8), _3X3) > 0), _UNSEEN, 1)
    # It has pinholes too, and stray normals.
    within = cv2.morphologyEx(covered, cv2.MORPH_CLOSE, _3X3) > 0
    return np.where(within, np.minimum(cost, 2 * cv2.blur(cost, (5, 5))), cost)


def _fill_holes(nearness: Array, *others: Array) -> None:
    """Where a sparse cloud is seen through. Unlike a gap between slats, a hole is closed in every direction."""
    closed = np.minimum.reduce([cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, line) for line in _LINES])
    rows, columns = np.nonzero(closed - nearness > 0.03 * closed**2)
    beside = (columns[:, None] + np.array([-1, 1, -2, 2, -3, 3, -4, 4])).clip(0, SIDE - 1).astype(int)
    front = nearness[rows[:, None], beside] > 0.99 * closed[rows, columns, None]
    sources = beside[np.arange(len(rows)), front.argmax(axis=1)]
    for layer in (nearness, *others):
        layer[rows, columns] = layer[rows, sources]
