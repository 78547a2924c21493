"""Makes a caller's frame fit to be fused and kept."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product

import numpy as np

from part_completion.geometry.kernel import Kernel
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array, Box, Frame, InputError
from part_completion.scene.sightings import NOISE_AT_0, NOISE_GROWTH

MAX_MAPPED_PIXELS = 2_100_000  # full HD. The map keeps tens of frames, so this bounds its memory
_MAX_DEPTH_BITS = int(np.float32(200).view(np.int32))  # past 200 m, a value marks a pixel with no return
_HUGE = 4 << 20  # bytes, from which numpy asks Linux for huge pages
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def prepared(frame: Frame) -> tuple[Frame, Array]:
    """A copy with the types that the kernels were compiled for, and no depth inside its excluded boxes.

    A very large frame is thinned. Callers may reuse their buffers. With it comes room for its keyframe's `clear`.
    """
    depth, colour = np.asarray(frame.depth), None if frame.colour is None else np.asarray(frame.colour)
    k, pose = (np.array(matrix, np.float64, order="C") for matrix in (frame.intrinsics, frame.T_world_camera))
    if depth.ndim != 2 or depth.size == 0 or (colour is not None and colour.shape != (*depth.shape, 3)):
        shapes = f"{depth.shape} and {getattr(colour, 'shape', None)}"
        raise InputError(f"a frame needs (H, W) depth and (H, W, 3) colour, not {shapes}")
    if k.shape != (3, 3) or not np.isfinite(k).all() or min(k[0, 0], k[1, 1]) <= 0:
        raise InputError("a frame needs (3, 3) intrinsics with focal lengths above 0")
    if pose.shape != (4, 4) or not np.isfinite(pose).all() or abs(np.linalg.det(pose[:3, :3]) - 1) > 0.01:
        raise InputError("a frame's T_world_camera must be a (4, 4) rotation and translation")
    step = math.ceil(math.sqrt(depth.size / MAX_MAPPED_PIXELS))
    k[:2] /= step
    given = np.require(depth[::step, ::step], np.float32, ["C", "A", "W"])
    depth, clear, kept_colour = _room(*given.shape)
    if colour is not None:
        kept_colour[...], colour = colour[::step, ::step], kept_colour
    _copy_valid("cpu", depth.size, given.reshape(-1).view(np.int32), out=(depth.reshape(-1).view(np.int32),))
    for box in frame.excluded:
        _exclude(box, depth, k, pose)
    return replace(frame, depth=depth, intrinsics=k, T_world_camera=pose, colour=colour, stamp=int(frame.stamp)), clear


def _room(height: int, width: int) -> tuple[Array, Array, Array]:
    """Two float images and a colour one, in one block: faulting in small pages would take a third of fusion's time."""
    pixels = height * width
    block = np.empty(_HUGE if _HUGE // 2 < 11 * pixels < _HUGE else 11 * pixels, np.uint8)
    first, second = block[: 8 * pixels].view(np.float32).reshape(2, height, width)
    return first, second, block[8 * pixels : 11 * pixels].reshape(height, width, 3)


def _exclude(box: Box, depth: Array, k: Array, T_world_camera: Array) -> None:
    T_box_camera, size = inverse(box.T_world_box) @ T_world_camera, np.asarray(box.size, np.float64)
    if transform(inverse(T_box_camera), _CORNERS * size)[:, 2].max() > 0:
        _blank("cpu", len(depth), T_box_camera[:3, :3] @ np.linalg.inv(k), T_box_camera[:3, 3], size / 2, out=(depth,))


@Kernel.light(1_000_000)
def _copy_valid(i: int, given: Array, depth: Array) -> None:
    """On the floats' bits, which order as they do and put NaN out of range: fast maths cannot test for it."""
    depth[i] = given[i] if 0 < given[i] < _MAX_DEPTH_BITS else 0


@Kernel
def _blank(v: int, rays: Array, eye: Array, half: Array, depth: Array) -> None:
    """Clear the pixels of one row whose points lie in a box, or within their noise of it."""
    for u in range(depth.shape[1]):
        z, outside = depth[v, u], -1.0
        for axis in range(3):
            along = rays[axis, 0] * u + rays[axis, 1] * v + rays[axis, 2]
            outside = max(outside, abs(eye[axis] + along * z) - half[axis])
        if outside < 3 * (NOISE_AT_0 + NOISE_GROWTH * z * z):
            depth[v, u] = 0
