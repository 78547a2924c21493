"""Free space, kept as the depth images that saw through it: exact at any scale, from a screw to a room."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from part_completion.geometry.kernel import Device, Kernel
from part_completion.geometry.poses import inverse
from part_completion.results import Array, Frame

UNKNOWN, FREE, OCCUPIED = 0, 1, 2
MAX_KEYFRAMES = 40
_SAME_VIEW = 0.01  # metres moved plus radians turned
_VOTE_LIMIT = 1  # so that two new sightings outvote any number of old ones


def depth_noise(depth: Array) -> Array:
    """One standard deviation, in metres, of a consumer depth camera, whose error grows with range squared."""
    return 0.001 + 0.0014 * depth * depth


def projection(frame: Frame) -> Array:
    """(3, 4), from the world to (u z, v z, z)."""
    return frame.intrinsics @ inverse(frame.T_world_camera)[:3]


@dataclass(frozen=True, eq=False)
class Keyframe:
    frame: Frame
    clear: Array  # (H, W) how far each pixel surely saw through, 0 where it tells nothing

    @classmethod
    def of(cls, frame: Frame) -> Keyframe:
        # The nearest of the neighbours: outlines are ragged, and a hole is not free space.
        nearest = cv2.erode(frame.depth, np.ones((3, 3), np.uint8))
        return cls(frame, np.maximum(nearest - 3 * depth_noise(nearest), 0))


@dataclass(frozen=True, eq=False)
class Sightings:
    """The latest frame from each of a bounded number of viewpoints, oldest first."""

    keyframes: tuple[Keyframe, ...] = ()
    device: Device = "cpu"

    def including(self, keyframe: Keyframe) -> Sightings:
        """Add a keyframe. It takes the place of an earlier one from its viewpoint, or else of the most redundant."""
        kept = [*self.keyframes, keyframe]
        poses = np.array([each.frame.T_world_camera for each in kept])
        apart = sum(np.linalg.norm(poses[:, None, :3, c] - poses[None, :, :3, c], axis=-1) for c in (2, 3))
        # Only a later frame makes one redundant.
        to_later = np.where(np.tri(len(kept), dtype=bool), np.inf, apart).min(axis=1)
        redundant = int(np.argmin(to_later))
        if to_later[redundant] < _SAME_VIEW or len(kept) > MAX_KEYFRAMES:
            del kept[redundant]
        return replace(self, keyframes=tuple(kept))

    def states(self, points: Array, margin: float) -> Array:
        """(N,) OCCUPIED within `margin` of a seen surface, FREE where seen through by more, else UNKNOWN."""
        votes = np.zeros((len(points), 2), np.int8)
        points = np.ascontiguousarray(points, np.float64)
        for each in self.keyframes:
            inputs = points, projection(each.frame), each.frame.depth, each.clear, float(margin)
            _vote(self.device, len(points), *inputs, out=(votes,))
        return np.where(votes[:, 1] == 0, UNKNOWN, np.where(votes[:, 0] < 0, FREE, OCCUPIED)).astype(np.uint8)


@Kernel
def _vote(i: int, points: Array, camera: Array, depth: Array, clear: Array, margin: float, votes: Array) -> None:
    """`votes[i]` holds the balance for a surface at the point, and whether any frame has voted."""
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    w = camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3]
    if w <= 0:
        return
    u = (camera[0, 0] * x + camera[0, 1] * y + camera[0, 2] * z + camera[0, 3]) / w + 0.5
    v = (camera[1, 0] * x + camera[1, 1] * y + camera[1, 2] * z + camera[1, 3]) / w + 0.5
    if not (0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]):
        return
    measured = depth[int(v), int(u)]
    if w < clear[int(v), int(u)] - margin:
        votes[i, 0], votes[i, 1] = max(votes[i, 0] - 1, -_VOTE_LIMIT), 1
    elif measured > 0 and abs(measured - w) <= margin:
        votes[i, 0], votes[i, 1] = min(votes[i, 0] + 1, _VOTE_LIMIT), 1
