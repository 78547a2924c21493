"""Free space, kept as the depth images that saw through it: exact at any scale, from a screw to a room."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from part_completion.geometry.kernel import Device, Kernel, Resident, fetched, resident, zeros
from part_completion.geometry.poses import inverse
from part_completion.results import Array, Frame

UNKNOWN, FREE, OCCUPIED = 0, 1, 2
MAX_KEYFRAMES = 40
MAX_TRUST = 4  # votes that must see through a well-established surface before it is given up
NOISE_AT_0, NOISE_GROWTH = 0.001, 0.0014
_FRAMES_A_VIEW = MAX_TRUST + 3  # enough for a camera that stands still to outvote the past, despite holes
_SAME_VIEW = 0.04  # metres moved plus radians turned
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
    def images(self) -> tuple[Resident, Resident]:
        """The depth and `clear`, sent to the device once for every kernel that reads them."""
        return resident(self.device, self.frame.depth), resident(self.device, self.clear)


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
        if len(apart) and apart.min() < _SAME_VIEW:
            poses[-1] = poses[apart.argmin()]
        viewpoints, same = list(poses), np.flatnonzero((poses == poses[-1]).all(axis=(1, 2)))
        if len(same) > _FRAMES_A_VIEW:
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

    def states(self, points: Array, margin: float) -> Array:
        """(N,) OCCUPIED within `margin` of a seen surface, FREE where seen through by more, else UNKNOWN.

        A place that was seen occupied is UNKNOWN until enough later frames have seen through it, since shiny
        things read too deep now and then.
        """
        trust = zeros(self.device, len(points), np.int8)
        places = resident(self.device, np.asarray(points, np.float64))
        for each in self.keyframes:
            _vote(self.device, len(points), places, each.camera, *each.images, float(margin), each.votes, out=(trust,))
        return np.array([FREE, UNKNOWN, UNKNOWN, OCCUPIED], np.uint8)[np.minimum(fetched(trust), 2) + 1]


@Kernel.light(1_000_000)
def _less_noise(i: int, depth: Array) -> None:
    depth[i] = max(depth[i] - 3 * (NOISE_AT_0 + NOISE_GROWTH * depth[i] * depth[i]), 0)


@Kernel.light(15_000)
def _vote(
    i: int, points: Array, camera: Array, depth: Array, clear: Array, margin: float, votes: int, trust: Array
) -> None:
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    w = camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3]
    if w <= 0:
        return
    u = (camera[0, 0] * x + camera[0, 1] * y + camera[0, 2] * z + camera[0, 3]) / w + 0.5
    v = (camera[1, 0] * x + camera[1, 1] * y + camera[1, 2] * z + camera[1, 3]) / w + 0.5
    if not (0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]):
        return
    row, column = max(int(v), 0), max(int(u), 0)
    measured = depth[row, column]
    if measured > w + margin:
        if w < clear[row, column] - margin:
            trust[i] = max(trust[i] - votes, -1)
    elif measured > 0 and measured >= w - margin:
        trust[i] = min(max(trust[i], 0) + 2 * votes, MAX_TRUST)
