"""Rigid transforms, as (4, 4) matrices."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from part_completion.results import Array, Box


def rigid(rotation: ArrayLike | None = None, translation: ArrayLike = (0, 0, 0)) -> Array:
    """Transforms from (..., 3, 3) rotations and (..., 3) translations."""
    turn, shift = np.eye(3) if rotation is None else np.asarray(rotation), np.asarray(translation)
    pose = np.zeros((*np.broadcast(turn[..., 0], shift).shape[:-1], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = turn, shift, 1
    return pose


def inverse(pose: Array) -> Array:
    back, inverted = pose[..., :3, :3].swapaxes(-1, -2), np.zeros(pose.shape)
    inverted[..., :3, :3], inverted[..., :3, 3:], inverted[..., 3, 3] = back, -(back @ pose[..., :3, 3:]), 1
    return inverted


def transform(pose: Array, points: Array) -> Array:
    return points @ pose[:3, :3].T + pose[:3, 3]


def unit(vectors: ArrayLike) -> Array:
    return np.asarray(vectors) / np.maximum(np.linalg.norm(np.asarray(vectors), axis=-1, keepdims=True), 1e-12)


def tangents(directions: Array) -> Array:
    """(N, 2, 3) two unit vectors square to each of (N, 3) directions, and to each other."""
    across = unit(np.cross(directions, np.eye(3)[np.abs(directions).argmin(axis=1)]))
    return np.stack([across, unit(np.cross(directions, across))], axis=1)


def quaternion_of(rotation: Array) -> list[float]:
    """x, y, z, w. Like `rotation_of`, it is called many times a frame, and takes a twentieth of SciPy's time."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    # Each row is the quaternion times one of its own terms. The longest is the best conditioned.
    rows = [
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    ]
    length, row = max((math.hypot(*row), row) for row in rows)
    return [term / length for term in row]


def rotation_of(x: float, y: float, z: float, w: float) -> Array:
    """The (3, 3) rotation of a unit quaternion."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * (w * cross + cross @ cross)


def about_z(angle: float) -> Array:
    """The (3, 3) rotation by `angle` about z."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def upright(up: Array) -> Array:
    """The least (3, 3) rotation that takes z to `up`."""
    x, y, z = unit(up).tolist()
    return rotation_of(*unit([-y, x, 0, 1 + z]).tolist()) if z > 1e-10 - 1 else np.diag([-1.0, 1, -1])


def orbit(target: ArrayLike, distance: float, yaw: float, pitch: float) -> Array:
    """T_world_camera of a level camera that looks at `target` from `pitch` above the horizon; z is up."""
    forward = -np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([-np.sin(yaw), np.cos(yaw), 0.0])
    return rigid(np.column_stack([right, np.cross(forward, right), forward]), np.asarray(target) - distance * forward)


def box_around(points: Array, axes: Array) -> Box:
    """The tightest box whose edges run along the columns of `axes`."""
    local = axes.T @ points.T
    low, high = local.min(axis=1), local.max(axis=1)
    return Box(rigid(axes, axes @ (low + high) / 2), high - low)
