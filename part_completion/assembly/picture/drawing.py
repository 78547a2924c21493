"""What is built and what is placed, drawn as the picture's camera would see them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.rendering import draw, pick_covered
from part_completion.assembly.picture.splatting import splat
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, Kernel, Rows, rows_of
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array
from part_completion.scene.sightings import UNKNOWN

_3X3 = np.ones((3, 3), np.uint8)
_LINES = [
    np.ones((1, 7), np.uint8),
    np.ones((7, 1), np.uint8),
    np.eye(7, dtype=np.uint8),
    np.eye(7, dtype=np.uint8)[::-1].copy(),
]
SKIN = 0.003  # what touches a scanned surface must lie in front of it by more than this to hide it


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
    veil: Array | None  # (SIDE, SIDE) 1 / z of the nearest unseen space

    @classmethod
    def of(cls, known: Known, view: View, device: Device) -> Drawing:
        shown, camera = splat(known.points, view.camera[None], SIDE, device)[0], view.camera
        nearness, facing = np.zeros((SIDE, SIDE), np.float32), np.zeros((SIDE, SIDE, 3), np.float32)
        behind, veil = np.zeros((SIDE, SIDE), bool), None
        scan = known.points, known.normals, known.two_sided
        _read_points("cpu", SIDE, shown, *scan, rows_of(camera[2]), rows_of(view.eye), out=(nearness, facing, behind))
        _fill_holes(nearness, facing, behind)
        if len(known.unseen):
            unseen = splat(known.unseen, camera[None], SIDE, device)[0]
            nears = np.append(1 / (known.unseen @ camera[2, :3] + camera[2, 3]), 0).astype(np.float32)
            veil = cv2.dilate(nears.take(unseen), np.ones((4, 4), np.uint8))
        return cls(nearness, facing, behind, np.full(shown.shape, -1, np.int16), veil)

    def including(self, view: View, candidates: Candidates, which: Array, poses: Array, device: Device) -> Drawing:
        if len(which) == 0:
            return self
        layers = self.nearness.copy(), self.normals.copy(), self.behind.copy(), self.parts.copy()
        drawn = draw(candidates.triangles, candidates.spans[which], view.camera @ poses, SIDE, device)
        for index, (near, face) in enumerate(zip(*drawn, strict=True)):
            first, last = candidates.spans[which[index]]
            own, corners = candidates.normals[first:last], candidates.triangles[first:last, 0]
            towards = np.sign(np.einsum("ij,ij->i", own, transform(inverse(poses[index]), view.eye) - corners))
            normals = (own * towards[:, None]) @ poses[index, :3, :3].T
            _overlay("cpu", SIDE, near, face, first, normals, index, out=layers)
        return Drawing(*layers, self.veil)

    @cached_property
    def doubtful(self) -> Array:
        """Where the true surface may be one that the camera did not see."""
        behind = cv2.dilate(self.behind.view(np.uint8), _3X3) > 0
        return behind if self.veil is None else behind | (self.veil > self.nearness * (1 + 0.03 * self.nearness))

    def light(self, reference: Reference, view: View, also: Array | None = None) -> Light:
        """Fitted on the flat middles of faces, where a small error in the view does not change the shade.

        With the mask `also`, half of the samples come from there.
        """
        covered = (self.nearness > 0) & reference.mask
        best = covered & reference.even & ~self.doubtful
        picks = pick_covered((best if best.sum() > 0.1 * covered.sum() else covered)[None], 256)[0][0]
        if also is not None and (also & covered).any():
            picks[::2] = pick_covered((also & covered)[None], len(picks) // 2)[0][0]
        return Light.fit(
            self.normals.reshape(-1, 3)[picks], reference.grey.ravel()[picks], reference.palette, view.rotation
        )


def _fill_holes(nearness: Array, *others: Array) -> None:
    """Where a sparse cloud is seen through. Unlike a gap between slats, a hole is closed in every direction."""
    closed = reduce(np.minimum, (cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, line) for line in _LINES))
    rows, columns = np.divmod(np.flatnonzero(closed - nearness > 0.03 * closed**2), SIDE)
    beside = (columns[:, None] + np.array([-1, 1, -2, 2, -3, 3, -4, 4])).clip(0, SIDE - 1).astype(int)
    front = nearness[rows[:, None], beside] > 0.99 * closed[rows, columns, None]
    sources = beside[np.arange(len(rows)), front.argmax(axis=1)]
    for layer in (nearness, *others):
        layer[rows, columns] = layer[rows, sources]


@Kernel.light(SIDE)
def _read_points(
    row: int,
    shown: Array,
    points: Array,
    normals: Array,
    two_sided: bool,
    deep: Rows,
    eye: Rows,
    nearness: Array,
    facing: Array,
    behind: Array,
) -> None:
    for column in range(shown.shape[1]):
        if shown[row, column] >= 0:
            p, n = points[shown[row, column]], normals[shown[row, column]]
            away = (p[0] - eye[0]) * n[0] + (p[1] - eye[1]) * n[1] + (p[2] - eye[2]) * n[2] > 0
            nearness[row, column] = 1 / (deep[0] * p[0] + deep[1] * p[1] + deep[2] * p[2] + deep[3])
            behind[row, column] = away & (not two_sided)
            for axis in range(3):
                facing[row, column, axis] = (1 - 2 * away) * n[axis]


@Kernel.light(SIDE)
def _overlay(
    row: int,
    near: Array,
    face: Array,
    first: int,
    normals: Array,
    part: int,
    nearness: Array,
    facing: Array,
    behind: Array,
    parts: Array,
) -> None:
    for column in range(near.shape[1]):
        before = nearness[row, column]
        if near[row, column] > before * (1 + SKIN * before * (parts[row, column] < 0)):
            nearness[row, column], behind[row, column], parts[row, column] = near[row, column], False, part
            for axis in range(3):
                facing[row, column, axis] = normals[face[row, column] - first, axis]
