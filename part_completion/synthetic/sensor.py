"""A simulated depth camera, with a real one's faults."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import unit
from part_completion.geometry.raster import pinhole, pixel_rays, render_mesh
from part_completion.results import Array, Frame

VGA = pinhole(640, 480, 570.0)
FLOOR = Mesh(np.array([[-8.0, -8, 0], [8, -8, 0], [8, 8, 0], [-8, 8, 0]]), np.array([[0, 1, 2], [0, 2, 3]]))
_MAX_RANGE = 8.0
_WOOD, _FLOOR_GREY = (205, 170, 125), (140, 140, 145)
_LIGHT = unit([0.4, 0.25, 0.9])


def film(
    meshes: Sequence[Mesh],
    T_world_camera: Array,
    rng: np.random.Generator,
    *,
    intrinsics: Array = VGA,
    shape: tuple[int, int] = (480, 640),
    floor: bool = True,
    colours: ArrayLike | None = None,
    stamp: int = 0,
    noise: float = 1.0,
) -> Frame:
    """One RGB-D frame of `meshes`, each with an RGB colour, above the floor z = 0. At a `noise` of 0 it is exact."""
    paints = np.broadcast_to(_WOOD if colours is None else colours, (len(meshes), 3))
    shown = [*meshes, FLOOR] if floor else list(meshes)
    world = Mesh.joined(shown)
    depth, face = render_mesh(world, T_world_camera, intrinsics, shape)
    paint = np.repeat(np.vstack([paints, _FLOOR_GREY])[: len(shown)], [len(each.faces) for each in shown], axis=0)
    lit = paint * (0.45 + 0.55 * np.abs(world.normals @ _LIGHT))[:, None]
    colour = np.vstack([lit, (0, 0, 0)]).astype(np.uint8)[face]
    if noise > 0:
        rays = pixel_rays(intrinsics, shape)
        normals = (world.normals @ T_world_camera[:3, :3]).astype(np.float32)[face]
        facing = np.abs(np.einsum("ijk,ijk->ij", normals, rays)) / np.sqrt(np.einsum("ijk,ijk->ij", rays, rays))
        depth = degrade(np.where(facing > 0.1, depth, 0), rng, noise)
    return Frame(depth, intrinsics, T_world_camera, colour, stamp)


def degrade(depth: Array, rng: np.random.Generator, noise: float) -> Array:
    """Exact depth as a sensor gives it: ragged outlines, flying pixels, holes, and error that grows with range."""
    height, width = depth.shape

    def ripple() -> Array:
        coarse = rng.standard_normal((height // 2 + 1, width // 2 + 1), np.float32)
        return cv2.resize(coarse, (width, height)) * 1.5  # interpolation lowered the deviation from 1

    pixels = np.indices(depth.shape, np.float32)
    wobble = 0.35 * min(noise, 1.5)
    columns, rows = pixels[1] + wobble * ripple(), pixels[0] + wobble * ripple()
    depth = cv2.remap(depth, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    near, far = cv2.erode(depth, np.ones((3, 3), np.uint8)), cv2.dilate(depth, np.ones((3, 3), np.uint8))
    on_outline, luck = far - near > 0.06 * depth, rng.random(depth.shape, np.float32)
    flying = on_outline & (near > 0) & (luck < 0.03)
    depth = np.where(flying, near + luck / 0.03 * (far - near), depth)
    lost = (depth == 0) | (depth > _MAX_RANGE) | (luck > np.where(on_outline, 0.82, 0.997))
    return np.where(lost, 0, depth + noise * ripple() * (0.001 + 0.0013 * depth * depth)).astype(np.float32)
