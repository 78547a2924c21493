"""Finds the camera that took the picture, from the part of the product that is built.

A view is seven numbers: yaw, pitch and roll; the log of the pixels to a unit of length at the origin; one over the
distance; and where the origin lies on the canvas. So the lens can change while the product stays put.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.picture.known import Known
from part_completion.assembly.picture.pixels import picked, taken
from part_completion.assembly.picture.reference import PIXELS, SIDE, Reference
from part_completion.assembly.picture.splatting import splat
from part_completion.assembly.picture.view_scores import agreements, samples_of
from part_completion.geometry.kernel import Device, Resident, fetched
from part_completion.geometry.symmetry import turn_between
from part_completion.results import Array

YAW, PITCH, ROLL, SCALE, PERSPECTIVE, U, V = range(7)
# What the picture may call up, as turns from the scan's frame: its z, its -z, then its four sides.
ATTITUDES = Rotation.from_rotvec(
    np.pi / 2 * np.array([[0, 0, 0], [2, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
).as_matrix()
PIXEL_STEPS = np.array([0.015, 0.015, 0.006, 0.012, 0.04, 1, 1])  # steps that each move the outline by about a pixel
_LOWEST = np.array([-np.inf, -0.1, -np.inf, -np.inf, 0.03, -np.inf, -np.inf])  # of what is usual
_HIGHEST = np.array([np.inf, 1.4, np.inf, np.inf, 0.9, np.inf, np.inf])
UPRIGHT, UPSIDE_DOWN, ON_ITS_SIDES = (0,), (1,), (2, 3, 4, 5)
ALL_ROUND = np.radians(list(product(range(0, 360, 15), (8, 22, 38, 58))))  # yaws and pitches
USUAL_PERSPECTIVE = 0.35  # a product is mostly pictured from about three times its length


@dataclass(frozen=True, eq=False)
class View:
    attitude: int
    numbers: Array  # (7,)
    centre: Array  # (2,) the lens's axis on the canvas
    score: float = 0.0  # about the share of the picture that it accounts for

    @cached_property
    def camera(self) -> Array:
        return _cameras(np.array(self.attitude), self.numbers, self.centre)

    @property
    def doubled_camera(self) -> Array:
        """To a canvas with four pixels for each."""
        return np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ self.camera

    @cached_property
    def camera_slopes(self) -> Array:
        """(7, 3, 4) how the camera changes with each of PIXEL_STEPS."""
        nudged = _cameras(np.array(self.attitude), self.numbers + 0.01 * np.diag(PIXEL_STEPS), self.centre)
        return (nudged - self.camera) / 0.01

    @cached_property
    def rotation(self) -> Array:
        """(3, 3) to the camera's axes."""
        return _rotations(np.array(self.attitude), self.numbers)

    @cached_property
    def eye(self) -> Array:
        return -np.linalg.solve(self.camera[:, :3], self.camera[:, 3])

    def near(self, other: View) -> bool:
        return bool(turn_between(self.rotation, other.rotation) < 0.1)

    def project(self, points: Array) -> tuple[Array, Array]:
        """(N, 2) pixels and (N,) depths."""
        scaled = points @ self.camera[:, :3].T + self.camera[:, 3]
        return scaled[..., :2] / scaled[..., 2:], scaled[..., 2]

    def rays(self, pixels: Array) -> Array:
        """(..., 3) directions of unit depth."""
        back = np.linalg.inv(self.camera[:, :3])
        return pixels @ back[:, :2].T + back[:, 2]


@dataclass(frozen=True, eq=False)
class ViewFitter:
    reference: Reference
    known: Known
    pitch: float | None = None  # if it is predicted. A flat thing seen square on would else fill any outline

    def search(self, attitudes: tuple[int, ...], keep: int, angles: Array = ALL_ROUND) -> list[View]:
        """The best distinct views, starting from each of the (A, 2) yaws and pitches in each attitude."""
        numbers = np.zeros((len(attitudes) * len(angles), 7))
        numbers[:, :2], numbers[:, PERSPECTIVE] = np.tile(angles, (len(attitudes), 1)), USUAL_PERSPECTIVE
        which = np.repeat(attitudes, len(angles))
        numbers = self._framed(which, numbers)
        for side, count, reach, left in ((40, 96, 6, 64), (52, 192, 4, 32), (84, 384, 2.5, 2 * keep)):
            numbers = self._outlined(which, numbers, side, count * 2 // 3, reach)
            scores = self._score(which, numbers[:, None], self._samples(which, numbers, side, count), reach / 1.5)[:, 0]
            best = _distinct(which, numbers, scores)[:left]
            best = best[: max(keep, int(np.sum(scores[best] > scores.max() - 0.1 * reach)))]
            which, numbers = which[best], numbers[best]
        views = self._refined([View(a, n, self.reference.centre) for a, n in zip(which, numbers, strict=True)])
        numbers, scores = np.array([view.numbers for view in views]), np.array([view.score for view in views])
        return [views[i] for i in _distinct(which, numbers, scores)[:keep]]

    def _refined(self, views: list[View]) -> list[View]:
        which, numbers = np.array([view.attitude for view in views]), np.array([view.numbers for view in views])
        for side, reach in ((139, 1.5), (SIDE, 0.8)):
            numbers = self._outlined(which, numbers, side, 500, reach)
        scores = self._score(which, numbers[:, None], self._samples(which, numbers, 139, 2400), 1.5)[:, 0]
        return [View(a, n, self.reference.centre, s) for a, n, s in zip(which, numbers, scores, strict=True)]

    def _framed(self, which: Array, numbers: Array) -> Array:
        """Scale and shift each view. What is built lies inside the picture's box, and mostly touches some sides."""
        numbers[:, SCALE], numbers[:, U:] = 0, self.reference.centre
        cameras = _cameras(which, numbers, self.reference.centre)
        scaled = cameras[:, :, :3] @ self.known.points[:400].T + cameras[:, :, 3:]
        offsets = scaled[:, :2] / scaled[:, 2:] - self.reference.centre[:, None]
        low, high = offsets.min(axis=2)[:, None], offsets.max(axis=2)[:, None]
        covered = np.argwhere(self.reference.mask)[:, ::-1]
        first, last = covered.min(axis=0) + 1, covered.max(axis=0) - 1
        choices = np.array(list(product((1, 0.88, 0.75, 0.6), (0, 0.5, 1), (0, 0.5, 1))))
        scale = ((last - first) / np.maximum(high - low, 1e-3)).min(axis=2, keepdims=True) * choices[:, :1]
        tries = np.repeat(numbers[:, None], len(choices), axis=1)
        tries[..., SCALE] = np.log(scale[..., 0])
        tries[..., U:] = (1 - choices[:, 1:]) * (first - scale * low) + choices[:, 1:] * (last - scale * high)
        scores = self._score(which, tries, self._samples(which, tries[:, 4], 40, 96), 5)
        return tries[np.arange(len(tries)), scores.argmax(axis=1)]

    def _outlined(self, which: Array, numbers: Array, side: int, count: int, reach: float) -> Array:
        device, shown = self.known.device, self._drawn(which, numbers, side)[1]
        picks = picked(device, shown, count, -1, outline=True)[0]
        points = self.known.points[taken(device, shown.reshape(len(shown), side * side, 1), picks)[..., 0]]
        pixels = np.stack(np.divmod(fetched(picks), side)[::-1], axis=1) * SIDE / side
        return _onto_outline(self.reference, which, numbers, points.swapaxes(1, 2), pixels, reach, SIDE / side)

    def _drawn(self, which: Array, numbers: Array, side: int) -> tuple[Array, Resident]:
        """The cameras at `side` pixels, and the point that each pixel shows."""
        cameras = _cameras(which, numbers, self.reference.centre)
        cameras[:, :2] *= side / SIDE
        return cameras, splat(self.known.on_device[0][: 5 * side * side], cameras, side, self.known.device)

    def _samples(self, which: Array, numbers: Array, side: int, count: int) -> Resident:
        cameras, shown = self._drawn(which, numbers, side)
        return samples_of(self.known, shown, cameras[:, 2, :3], np.exp(numbers[:, SCALE]) * side / SIDE, count)

    def _score(self, which: Array, tries: Array, samples: Resident, reach: float) -> Array:
        cameras = _cameras(which[:, None], tries, self.reference.centre).reshape(-1, 3, 4)
        scales = np.exp(tries[..., SCALE]).ravel()
        scores = agreements(self.reference, samples, cameras, scales, reach, self.known.device)
        odd = (tries[..., ROLL] / 0.25) ** 2 + (np.maximum(-tries[..., PITCH], 0) / 0.4) ** 2
        odd += 0.3 * (tries[..., PERSPECTIVE] - USUAL_PERSPECTIVE) ** 2
        if self.pitch is not None:
            odd += np.minimum(1.5 * np.maximum(np.abs(tries[..., PITCH] - self.pitch) - 0.1, 0) ** 2, 0.5)
        return scores.reshape(tries.shape[:2]) / np.count_nonzero(self.reference.mask) - odd


def refitted(
    reference: Reference, views: list[View], drawn: list[Resident], reach: float, device: Device
) -> list[View]:
    """Each view, moved so that the outline of the canvas of 1 / z `drawn` in it lies on the picture's."""
    picks = [picked(device, each.reshape(1, SIDE, SIDE), 400, outline=True)[0] for each in drawn]
    pixels = np.stack(np.divmod(np.vstack([*map(fetched, picks)]), SIDE)[::-1], axis=2)
    near = np.vstack([taken(device, each.reshape(1, PIXELS, 1), at) for each, at in zip(drawn, picks, strict=True)])
    near = np.maximum(near, 1e-3)
    points = np.array(
        [view.eye + view.rays(at) / n for view, at, n in zip(views, pixels, near, strict=True)], np.float32
    )
    which, numbers = np.array([view.attitude for view in views]), np.array([view.numbers for view in views])
    numbers = _onto_outline(reference, which, numbers, points.swapaxes(1, 2), pixels.swapaxes(1, 2), reach, 1)
    return [replace(view, numbers=own) for view, own in zip(views, numbers, strict=True)]


def _onto_outline(
    reference: Reference, which: Array, numbers: Array, points: Array, drawn: Array, reach: float, grain: float
) -> Array:
    """Gauss-Newton on (B, 3, M) points of drawn outlines, at the (B, 2, M) pixels `drawn`, each `grain` wide.

    Inside the picture's outline, a missing part may account for any gap.
    """

    def pixels(tries: Array) -> Array:
        cameras = _cameras(which[:, None], tries, reference.centre).astype(np.float32)
        scaled = cameras[..., :3] @ points[:, None] + cameras[..., 3:]
        return scaled[:, :, :2] / np.maximum(scaled[:, :, 2:], 0.1)

    field = reference.to_edges if grain < 2 else reference.to_outline  # from afar, creases are only traps
    probes = pixels(numbers[:, None] + np.vstack([np.zeros(7), np.diag(PIXEL_STEPS)]))
    slopes = probes[:, 1:] - probes[:, :1]
    # The outline runs through the middle of a drawn pixel, wherever in it the point lies.
    offsets, moved = (drawn - probes[:, 0]).astype(np.float32), np.zeros_like(numbers)
    for width in (reach * factor for factor in (2, 1.6, 1.3, 1, 1, 1)):
        u, v = (pixels(numbers[:, None])[:, 0] + offsets).swapaxes(0, 1)
        sampled = cv2.remap(field, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        gap, du, dv = sampled[..., 0] + 0.2 * grain, sampled[..., 1], sampled[..., 2]
        weights = np.where(gap > 0, 1.5 / (1 + np.abs(gap) / width), 1 / (1 + (gap / width) ** 2) ** 2) / gap.shape[1]
        jacobian = slopes[:, :, 0] * du[:, None] + slopes[:, :, 1] * dv[:, None]
        weighted = jacobian * weights[:, None]
        usual = numbers.clip(_LOWEST, _HIGHEST)
        usual[:, ROLL] = 0
        firmness = np.where(numbers != usual, 0.03, 0)
        usual[:, PERSPECTIVE] = USUAL_PERSPECTIVE
        firmness[:, PERSPECTIVE] += 0.0015
        pull = (weighted @ gap[..., None])[..., 0] + 0.0005 * moved + firmness * (numbers - usual) / PIXEL_STEPS
        stiffness = weighted @ jacobian.swapaxes(1, 2) + (firmness[..., None] + 0.002) * np.eye(7)
        step = -np.linalg.solve(stiffness, pull[..., None])[..., 0]
        step *= np.minimum(1.3, 4 * reach / (np.abs(step).max(axis=1, keepdims=True) + 1e-9))
        numbers, moved = numbers + step * PIXEL_STEPS, moved + step
    return numbers


def _rotations(which: Array, numbers: Array) -> Array:
    cos, sin = np.cos(numbers[..., :3]), np.sin(numbers[..., :3])
    cy, cp, sy, sp = cos[..., YAW], cos[..., PITCH], sin[..., YAW], sin[..., PITCH]
    level = np.zeros((*numbers.shape[:-1], 3, 3))
    level[..., 0, 0], level[..., 0, 1] = -sy, cy
    level[..., 1, 0], level[..., 1, 1], level[..., 1, 2] = cy * sp, sy * sp, -cp
    level[..., 2, 0], level[..., 2, 1], level[..., 2, 2] = -cy * cp, -sy * cp, -sp
    right, down, cr, sr = level[..., 0, :], level[..., 1, :], cos[..., ROLL, None], sin[..., ROLL, None]
    level[..., 0, :], level[..., 1, :] = cr * right + sr * down, cr * down - sr * right
    return level @ ATTITUDES[which]


def _cameras(which: Array, numbers: Array, centre: Array) -> Array:
    distance = 1 / np.maximum(numbers[..., PERSPECTIVE], 0.02)
    cameras = np.empty((*numbers.shape[:-1], 3, 4))
    cameras[..., :3] = _rotations(which, numbers)
    cameras[..., :2, :3] *= (np.exp(numbers[..., SCALE]) * distance)[..., None, None]
    cameras[..., :2, :3] += centre[:, None] * cameras[..., 2:, :3]
    cameras[..., :2, 3], cameras[..., 2, 3] = numbers[..., U:] * distance[..., None], distance
    return cameras


def _distinct(which: Array, numbers: Array, scores: Array) -> list[int]:
    """Best first, without those that a better one all but repeats."""
    rotations = _rotations(which, numbers).reshape(-1, 9)
    same = rotations @ rotations.T > 1 + 2 * np.cos(0.12)
    same &= (np.abs(numbers[:, None] - numbers)[..., [SCALE, U, V]] < [0.1, 10, 10]).all(axis=2)
    kept: list[int] = []
    for index in np.argsort(-scores):
        if not same[index, kept].any():
            kept.append(index)
    return kept
