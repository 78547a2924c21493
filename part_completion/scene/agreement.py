"""Holds frames against each other, to notice when their poses cannot both be right."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from part_completion.geometry.poses import inverse, transform, unit
from part_completion.results import Array, Frame
from part_completion.scene.sightings import Keyframe, depth_noise, views_apart

_JUMP = 0.05  # metres plus radians: a smaller jump is left to `disagreement`
_MIN_CONFLICT = 0.01  # share of the image
_BASELINES = 0.25, 1.8  # radians turned plus parallax: views far enough apart to show an error, near enough to overlap
_PAIRS = 5
_MAX_GAP = 0.04  # metres: beyond it, something has moved or is hidden


def pose_jumped(before: Frame, after: Frame) -> bool:
    """Whether the camera's pose has leapt although its image shows that it stayed about where it was."""
    if before.depth.shape != after.depth.shape or views_apart(before.T_world_camera, after.T_world_camera) < _JUMP:
        return False
    pixels = _lattice(before, 32)
    points = _points(before, pixels)
    if_still = _conflict(points, after)
    if_moved = _conflict(transform(inverse(after.T_world_camera) @ before.T_world_camera, points), after)
    return if_moved > max(_MIN_CONFLICT, 4 * if_still)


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


def _conflict(points: Array, frame: Frame) -> float:
    """The share of `points`, in the camera's frame, that the image puts elsewhere."""
    pixels, landed = _projected(points, frame)
    depth, measured = points[landed, 2], frame.depth[pixels[landed, 1], pixels[landed, 0]]
    return np.count_nonzero(np.abs(measured - depth) > 0.02 * depth + 4 * depth_noise(depth)) / max(len(depth), 100)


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
