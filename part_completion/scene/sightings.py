"""Free space, kept as the depth images that saw through it: exact at any scale, from a screw to a room."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from part_completion.geometry.kernel import Device, Kernel, Resident, Rows, fetched, inlined, resident, rows_of, zeros
from part_completion.geometry.poses import inverse
from part_completion.results import Array, Frame

UNKNOWN, FREE, OCCUPIED = 0, 1, 2
GREY = 170  # of what has no colour
MAX_KEYFRAMES = 40
MAX_TRUST = 4  # votes that must see through a well-established surface before it is given up
NOISE_AT_0, NOISE_GROWTH = 0.001, 0.0014
FRAMES_A_VIEW = MAX_TRUST + 3  # enough for a camera that stands still to outvote the past, despite holes
SAME_VIEW = 0.04  # metres moved plus radians turned
_PROTECTED = 12  # the newest keyframes, which never give way to one from another viewpoint


def depth_noise(depth: Array) -> Array:
    """One standard deviation, in metres, of a consumer depth camera, whose error grows with range squared."""
    return NOISE_AT_0 + NOISE_GROWTH * depth * depth


def projection(frame: Frame) -> Array:
    """(3, 4), from the world to (u z, v z, z)."""
    return frame.intrinsics @ inverse(frame.T_world_camera)[:3]


def views_apart(poses: Array, others: Array) -> Array:
    """Metres moved plus radians turned between (..., 4, 4) camera poses."""
    return np.linalg.norm((poses - others)[..., :3, 2:], axis=-2).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Keyframe:
    frame: Frame
    clear: Array  # (H, W) how far each pixel surely saw through, 0 where it tells nothing
    votes: int  # a triggered camera's capture counts for as much as several frames of a stream
    device: Device

    @classmethod
    def of(cls, frame: Frame, votes: int = 1, device: Device = "cpu", room: Array | None = None) -> Keyframe:
        # The nearest of the neighbours: outlines are ragged, and a hole is not free space.
        clear = cv2.erode(frame.depth, np.ones((3, 3), np.uint8), room)
        _less_noise("cpu", clear.size, out=(clear.reshape(-1),))
        return cls(frame, clear, votes, device)

    @cached_property
    def camera(self) -> Array:
        return projection(self.frame)

    @cached_property
    def sight(self) -> tuple[Rows, Resident, Resident]:
        """`camera`, the depth and `clear`, sent to the device once for every kernel that reads them."""
        return rows_of(self.camera), resident(self.device, self.frame.depth), resident(self.device, self.clear)

    @cached_property
    def colour(self) -> Resident:
        """One grey pixel, if the frame has none."""
        given = self.frame.colour
        return resident(self.device, np.full((1, 1, 3), GREY, np.uint8) if given is None else given)


@dataclass(frozen=True, eq=False)
class Sightings:
    """The latest few frames from each of a bounded number of viewpoints, oldest first."""

    keyframes: tuple[Keyframe, ...] = ()
    device: Device = "cpu"
    # Where each keyframe's viewpoint was first taken. Its own pose would let a slow sweep pass for one viewpoint.
    viewpoints: tuple[Array, ...] = ()

    def including(self, keyframe: Keyframe) -> Sightings:
        """Add a keyframe. When its viewpoint or the whole is full, the most redundant one goes."""
        kept, poses = [*self.keyframes, keyframe], np.array([*self.viewpoints, keyframe.frame.T_world_camera])
        apart = views_apart(poses[:-1], poses[-1])
        if len(apart) and apart.min() < SAME_VIEW:
            poses[-1] = poses[apart.argmin()]
        viewpoints, same = list(poses), np.flatnonzero((poses == poses[-1]).all(axis=(1, 2)))
        if len(same) > FRAMES_A_VIEW:
            del kept[same[0]], viewpoints[same[0]]
        elif len(kept) > MAX_KEYFRAMES:
            to_later = np.where(np.tri(len(kept), dtype=bool), np.inf, views_apart(poses[:, None], poses))
            redundant = to_later[:-_PROTECTED].min(axis=1).argmin()
            del kept[redundant], viewpoints[redundant]
        return replace(self, keyframes=tuple(kept), viewpoints=tuple(viewpoints))

    def facing(self, points: Array, normals: Array) -> Array:
        """(N,) the cosine at which the best-placed camera looks at each point; 1 if there is no camera."""
        if not self.keyframes:
            return np.ones(len(points))
        eyes = np.array([each.frame.T_world_camera[:3, 3] for each in self.keyframes])
        points, eyes = points - eyes[0], eyes - eyes[0]
        squares = (eyes**2).sum(axis=1)[:, None] - 2 * eyes @ points.T + np.einsum("ij,ij->i", points, points)
        return ((eyes @ normals.T - np.einsum("ij,ij->i", points, normals)) / np.sqrt(squares + 1e-9)).max(axis=0)

    def look(self, points: Array) -> Array:
        """(V, 5, N) in each view, each point's depth, and its pixel's depth, `clear`, column and row; or zeros."""
        found = zeros(self.device, (len(self.keyframes), 5, len(points)))
        places = resident(self.device, np.asarray(points, np.float64))
        for view, each in enumerate(self.keyframes):
            _look(self.device, len(points), places, *each.sight, out=(found[view],))
        return fetched(found)

    def states(self, points: Array, margin: float) -> Array:
        """(N,) OCCUPIED within `margin` of a seen surface, FREE where seen through by more, else UNKNOWN.

        A place that was seen occupied is UNKNOWN until enough later frames have seen through it, since shiny
        things read too deep now and then.
        """
        trust = zeros(self.device, len(points), np.int8)
        places = resident(self.device, np.asarray(points, np.float64))
        for each in self.keyframes:
            _vote(self.device, len(points), places, *each.sight, float(margin), each.votes, out=(trust,))
        return np.array([FREE, UNKNOWN, UNKNOWN, OCCUPIED], np.uint8)[np.minimum(fetched(trust), 2) + 1]


@Kernel.light(1_000_000)
def _less_noise(i: int, depth: Array) -> None:
    depth[i] = max(depth[i] - 3 * (NOISE_AT_0 + NOISE_GROWTH * depth[i] * depth[i]), 0)


@inlined
def _pixel(points: Array, i: int, m: Rows, image: Array) -> tuple[float, int, int]:
    """A point's depth, row and column, by the (3, 4) projection `m`. Its depth is 0 if it is outside the image."""
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    w = m[8] * x + m[9] * y + m[10] * z + m[11]
    if w > 0:
        u, v = (m[0] * x + m[1] * y + m[2] * z + m[3]) / w + 0.5, (m[4] * x + m[5] * y + m[6] * z + m[7]) / w + 0.5
        if 0 <= u < image.shape[1] and 0 <= v < image.shape[0]:
            return w, max(int(v), 0), max(int(u), 0)
    return 0.0, 0, 0


@Kernel.light(20_000)
def _look(i: int, points: Array, camera: Rows, depth: Array, clear: Array, found: Array) -> None:
    w, row, column = _pixel(points, i, camera, depth)
    if w > 0:
        found[0, i], found[1, i], found[2, i] = w, depth[row, column], clear[row, column]
        found[3, i], found[4, i] = column, row


@Kernel.light(15_000)
def _vote(
    i: int, points: Array, camera: Rows, depth: Array, clear: Array, margin: float, votes: int, trust: Array
) -> None:
    w, row, column = _pixel(points, i, camera, depth)
    if w == 0:
        return
    measured = depth[row, column]
    if measured > w + margin:
        if w < clear[row, column] - margin:
            trust[i] = max(trust[i] - votes, -1)
    elif measured > 0 and measured >= w - margin:
        trust[i] = min(max(trust[i], 0) + 2 * votes, MAX_TRUST)
