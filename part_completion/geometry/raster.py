"""The pinhole camera, and a z-buffer for meshes."""

from __future__ import annotations

import math

import numpy as np

from part_completion.geometry.kernel import Device, Kernel, inlined
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array

_NEAR = 1e-3


def pinhole(width: int, height: int, focal: float) -> Array:
    """Intrinsics with the principal point in the middle. Pixel centres lie on whole numbers."""
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def pixel_rays(intrinsics: Array, shape: tuple[int, ...]) -> Array:
    """(H, W, 3) directions in the camera's frame, of unit depth."""
    rays = np.ones((*shape[:2], 3), np.float32)
    rays[..., 0] = (np.arange(shape[1]) - intrinsics[0, 2]) / intrinsics[0, 0]
    rays[..., 1] = ((np.arange(shape[0]) - intrinsics[1, 2]) / intrinsics[1, 1])[:, None]
    return rays


def render_mesh(
    mesh: Mesh, T_world_camera: Array, intrinsics: Array, shape: tuple[int, int], device: Device = "cpu"
) -> tuple[Array, Array]:
    """(H, W) depth, 0 where nothing is hit, and the index of the face hit, or -1. Faces are two-sided."""
    projected = transform(inverse(T_world_camera), mesh.vertices) @ intrinsics.T
    depth, face = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
    band = 1 if device == "cuda" else 64
    _draw_band(device, -(-shape[0] // band), projected[mesh.faces], band, out=(depth, face))
    return depth, face


@inlined
def _inside(slope: float, offset: float, start: float, stop: float) -> tuple[float, float]:
    """The part of a row, from `start` to `stop`, where an edge's `slope * u + offset` is not negative."""
    if abs(slope) < 1e-15:
        return start, stop if offset >= -1e-9 else -1.0
    crossing = -(offset + 1e-9) / slope
    return (max(start, crossing), stop) if slope > 0 else (start, min(stop, crossing))


@Kernel
def _draw_band(index: int, triangles: Array, band: int, depth: Array, face: Array) -> None:
    """Edge tests in homogeneous coordinates, so that faces which pass behind the camera need no clipping."""
    for f in range(triangles.shape[0]):
        ax, ay, az = triangles[f, 0, 0], triangles[f, 0, 1], triangles[f, 0, 2]
        bx, by, bz = triangles[f, 1, 0], triangles[f, 1, 1], triangles[f, 1, 2]
        cx, cy, cz = triangles[f, 2, 0], triangles[f, 2, 1], triangles[f, 2, 2]
        top, bottom, left, right = index * band, min((index + 1) * band, depth.shape[0]), 0, depth.shape[1]
        if min(az, bz, cz) > _NEAR:
            top = max(top, int(min(ay / az, by / bz, cy / cz)))
            bottom = min(bottom, int(max(ay / az, by / bz, cy / cz)) + 1)
            left = max(left, int(min(ax / az, bx / bz, cx / cz)))
            right = min(right, int(max(ax / az, bx / bz, cx / cz)) + 1)
        if top >= bottom or max(az, bz, cz) <= _NEAR:
            continue
        volume = ax * (by * cz - bz * cy) + ay * (bz * cx - bx * cz) + az * (bx * cy - by * cx)
        if abs(volume) < 1e-12:
            continue
        first = (by * cz - bz * cy) / volume, (bz * cx - bx * cz) / volume, (bx * cy - by * cx) / volume
        second = (cy * az - cz * ay) / volume, (cz * ax - cx * az) / volume, (cx * ay - cy * ax) / volume
        third = (ay * bz - az * by) / volume, (az * bx - ax * bz) / volume, (ax * by - ay * bx) / volume
        for v in range(max(top, 0), bottom):
            a, b, c = first[1] * v + first[2], second[1] * v + second[2], third[1] * v + third[2]
            start, stop = _inside(first[0], a, float(left), float(right - 1))
            start, stop = _inside(second[0], b, start, stop)
            start, stop = _inside(third[0], c, start, stop)
            if start > stop:
                continue
            for u in range(max(int(math.ceil(start)), 0), int(stop) + 1):
                nearness = (first[0] + second[0] + third[0]) * u + a + b + c
                if 0 < nearness < 1 / _NEAR and (face[v, u] < 0 or nearness * depth[v, u] > 1):
                    depth[v, u], face[v, u] = 1 / nearness, f
