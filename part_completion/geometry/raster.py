"""The pinhole camera, and a z-buffer for meshes."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.kernel import Device, Kernel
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
        for v in range(top, bottom):
            for u in range(left, right):
                a = (u * (by * cz - bz * cy) + v * (bz * cx - bx * cz) + (bx * cy - by * cx)) / volume
                b = (u * (cy * az - cz * ay) + v * (cz * ax - cx * az) + (cx * ay - cy * ax)) / volume
                c = (u * (ay * bz - az * by) + v * (az * bx - ax * bz) + (ax * by - ay * bx)) / volume
                if min(a, b, c) >= -1e-9 and a + b + c > 0:
                    z = 1 / (a + b + c)
                    if z > _NEAR and (face[v, u] < 0 or z < depth[v, u]):
                        depth[v, u], face[v, u] = z, f
