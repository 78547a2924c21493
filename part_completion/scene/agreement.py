"""Holds frames against each other, to notice poses that cannot both be right, and things that passed by."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from part_completion.geometry.kernel import Kernel
from part_completion.geometry.poses import inverse, transform, unit
from part_completion.results import Array, Frame
from part_completion.scene.sightings import (
    FREE,
    NOISE_AT_0,
    NOISE_GROWTH,
    SAME_VIEW,
    Keyframe,
    Sightings,
    depth_noise,
    views_apart,
)

_JUMP = 0.05  # metres plus radians: a smaller jump is left to `disagreement`
_MIN_CONFLICT, _CHANGE = 0.01, 0.002  # shares of the image; noise alone gives a sixth of the latter
_BASELINES = 0.25, 1.8  # radians turned plus parallax: views far enough apart to show an error, near enough to overlap
_PAIRS = 5
_FLEETING = 0.2
_MAX_GAP = 0.04  # metres: beyond it, something has moved or is hidden


def pose_jumped(before: Keyframe, after: Keyframe) -> bool:
    """Whether the camera's pose has leapt although its image shows that it stayed about where it was."""
    poses = before.frame.T_world_camera, after.frame.T_world_camera
    if views_apart(*poses) < _JUMP:
        return False
    if_moved = _conflict(before, inverse(poses[1]) @ poses[0], after)
    return if_moved > _MIN_CONFLICT and if_moved > 4 * _conflict(before, np.eye(4), after)


def repeats(before: Keyframe, after: Keyframe) -> bool:
    """Whether it is from about the same place, and nothing has come or gone."""
    poses = before.frame.T_world_camera, after.frame.T_world_camera
    return bool(views_apart(*poses) < SAME_VIEW and _conflict(before, inverse(poses[1]) @ poses[0], after) < _CHANGE)


def disagreement(keyframes: Sequence[Keyframe]) -> float:
    """Metres by which views from different places put the same surface apart; 0 if there are no such views.

    It is the median over several pairs of views, so that a thing which was moved once does not count.
    """
    if len(keyframes) < 2:
        return 0.0
    poses, depth = np.array([each.frame.T_world_camera for each in keyframes]), keyframes[-1].frame.depth[::16, ::16]
    poses[:, :3, 3] /= np.median(depth[depth > 0]) if depth.any() else 1.0
    apart = np.triu(views_apart(poses[:, None], poses))
    apart[(apart < _BASELINES[0]) | (apart > _BASELINES[1])] = 0
    firsts = np.flatnonzero(apart.any(axis=1))
    firsts = firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), _PAIRS)).astype(int)]
    offsets = [_offset(keyframes[i].frame, keyframes[apart[i].argmax()].frame) for i in firsts]
    measured = sorted(offset for offset in offsets if offset is not None)
    return measured[(len(measured) - 1) // 2] if measured else 0.0


def fleeting(sightings: Sightings, stamp: int, centre: Array, radius: float, margin: float) -> bool:
    """Whether other frames saw through much of what the frame at `stamp` saw within `radius` of `centre`."""
    own = [each.frame for each in sightings.keyframes if each.frame.stamp == stamp]
    if len(own) != 1:
        return False
    points = transform(own[0].T_world_camera, _points(own[0], _lattice(own[0], 80)))
    points = points[np.linalg.norm(points - centre, axis=1) < radius]
    others = Sightings(tuple(each for each in sightings.keyframes if each.frame is not own[0]), sightings.device)
    return bool(np.count_nonzero(others.states(points, margin) == FREE) > _FLEETING * len(points))


def _offset(source: Frame, target: Frame) -> float | None:
    """How far point-to-plane alignment of two frames moves what they both see; None if they share too little."""
    pixels = _lattice(source, 80)
    T_target_source = inverse(target.T_world_camera) @ source.T_world_camera
    points = transform(T_target_source, _points(source, pixels))
    pixels, landed = _projected(points, target)
    pixels, points = pixels[landed], points[landed]
    step = max(2, round(target.intrinsics[0, 0] / 150))
    left, right, up, down = (_points(target, pixels + by) for by in step * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]))
    hits, normals = _points(target, pixels), unit(np.cross(right - left, down - up))
    gaps, noise = ((hits - points) * normals).sum(axis=1), depth_noise(points[:, 2])
    flat = np.abs((left + right + up + down)[:, 2] / 4 - hits[:, 2]) < 2 * noise
    same_side = ((points - T_target_source[:3, 3]) * normals).sum(axis=1) > 0
    shared = flat & same_side & (np.linalg.norm(hits - points, axis=1) < _MAX_GAP)
    if shared.sum() < 200:
        return None
    points, normals, gaps, weights = points[shared], normals[shared], gaps[shared], noise[shared] ** -2.0
    centre = np.average(points, axis=0, weights=weights)
    rows = np.hstack([normals, np.cross(points - centre, normals) / np.linalg.norm(centre)])
    twist = np.zeros(6)
    for reach in (_MAX_GAP, _MAX_GAP / 2, _MAX_GAP / 4):
        robust = weights / (1 + ((gaps - rows @ twist) / reach) ** 2) ** 2
        # Damped, so that a direction which the surfaces do not fix, as along a floor, stays at 0.
        twist = np.linalg.solve((rows.T * robust) @ rows + 0.002 * robust.sum() * np.eye(6), (rows.T * robust) @ gaps)
    return float(np.linalg.norm(twist[:3]))


def _conflict(before: Keyframe, T_after_before: Array, after: Keyframe) -> float:
    forward = _seen_through(before.frame, T_after_before, after)
    return max(forward, _seen_through(after.frame, inverse(T_after_before), before))


def _seen_through(source: Frame, T_target_source: Array, target: Keyframe) -> float:
    """The share of a lattice of the source's points that the target saw through."""
    step, to_target = max(1, source.depth.shape[1] // 32), target.frame.intrinsics @ T_target_source[:3]
    to_target[:, :3] = to_target[:, :3] @ np.linalg.inv(source.intrinsics) * (step, step, 1)
    sparse, counts = source.depth[::step, ::step].copy(), np.zeros(2)
    _count_through("cpu", 1, sparse, to_target, target.frame.depth, target.clear, out=(counts,))
    return counts[1] / max(counts[0], 100)


@Kernel
def _count_through(_: int, sparse: Array, m: Array, depth: Array, clear: Array, counts: Array) -> None:
    """How many pixels land on a measurement, and how many well before it. `m` takes (u z, v z, z) across."""
    for v in range(sparse.shape[0]):
        for u in range(sparse.shape[1]):
            z = sparse[v, u]
            w = (m[2, 0] * u + m[2, 1] * v + m[2, 2]) * z + m[2, 3]
            if z > 0 and w > 0:
                across = ((m[0, 0] * u + m[0, 1] * v + m[0, 2]) * z + m[0, 3]) / w + 0.5
                down = ((m[1, 0] * u + m[1, 1] * v + m[1, 2]) * z + m[1, 3]) / w + 0.5
                if 0 <= across < depth.shape[1] and 0 <= down < depth.shape[0]:
                    counts[0] += depth[int(down), int(across)] > 0
                    counts[1] += clear[int(down), int(across)] > 1.02 * w + NOISE_AT_0 + NOISE_GROWTH * w * w


def _lattice(frame: Frame, columns: int) -> Array:
    """(N, 2) evenly spread (u, v) pixels that hold a measurement."""
    step = max(1, frame.depth.shape[1] // columns)
    return np.argwhere(frame.depth[::step, ::step] > 0)[:, ::-1] * step


def _points(frame: Frame, pixels: Array) -> Array:
    """(N, 3) in the camera's frame. Pixels past the border take its depth."""
    (height, width), k, (u, v) = frame.depth.shape, frame.intrinsics, pixels.T
    depth = frame.depth[v.clip(0, height - 1), u.clip(0, width - 1)]
    return np.column_stack([(u - k[0, 2]) / k[0, 0] * depth, (v - k[1, 2]) / k[1, 1] * depth, depth])


def _projected(points: Array, frame: Frame) -> tuple[Array, Array]:
    """The (u, v) pixels of points in the camera's frame, and which of them hold a measurement."""
    pixels = np.rint(points @ frame.intrinsics[:2].T / np.maximum(points[:, 2:], 1e-6)).astype(np.int64)
    (height, width), (u, v) = frame.depth.shape, pixels.T
    landed = (points[:, 2] > 0) & (u >= 0) & (v >= 0) & (u < width) & (v < height)
    landed[landed] = frame.depth[v[landed], u[landed]] > 0
    return pixels, landed
