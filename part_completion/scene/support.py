"""Finds the floor: the plane with nothing beneath it, on which things stand."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.planes import Plane, find_planes, fit_plane
from part_completion.geometry.poses import unit, upright
from part_completion.results import Array
from part_completion.scene.map import Scene
from part_completion.scene.sightings import depth_noise

_Z = np.array([0.0, 0.0, 1.0])
_SAMPLE = 4000
_MAX_BENEATH = 0.15  # for each point on a floor: reflections, or the room seen past a workbench
_ROOM = 1.5  # metres that the floor of a cloud with no camera spans, at least


@dataclass(frozen=True, eq=False)
class Support:
    up: Array  # (3,) unit
    base: float | None  # the floor is `points @ up == base`; None if there is none
    clearance: Array  # (N,) how far from a plane each point of the scene must be to be told from it


def find_support(scene: Scene) -> Support:
    chosen = np.random.default_rng(0).integers(len(scene.surface), size=_SAMPLE)
    points, normals, ranges = scene.surface.points[chosen], scene.surface.normals[chosen], scene.ranges[chosen]
    poses = np.array([each.frame.T_world_camera for each in scene.sightings.keyframes])
    if len(poses) == 0:
        normals, expected, tolerance = normals * np.sign(normals[:, 2:]), _Z, np.full(_SAMPLE, scene.voxel)
    else:
        # Cameras are mostly upright, and look somewhat down.
        expected, tolerance = unit(-(poses[:, :3, 1] + 0.6 * poses[:, :3, 2]).mean(axis=0)), 2 * depth_noise(ranges)
    facing = (normals @ expected > 0.3) | (scene.posed & (normals[:, 2] > 0.7))
    planes = find_planes(points[facing], normals[facing], tolerance[facing], count=5, least=_SAMPLE // 100)
    floors = [plane for plane in planes if _bears_all(plane, points, tolerance)]
    if len(poses) == 0 or _cut_out(scene):
        floors = [plane for plane in floors if plane.normal @ expected > 0.7 and _surrounds(plane, points, tolerance)]

    def merit(plane: Plane) -> float:
        return (
            2.0 if scene.posed and plane.normal[2] > 0.98 else max(plane.normal @ expected, 0) ** 4
        ) * plane.size**0.5

    floor = max((plane for plane in floors if merit(plane) > 0.3), key=merit, default=None)
    if floor is None:
        up = _Z if scene.posed and expected[2] > 0.3 else _level(planes, expected)
        return Support(up, None, 2 * depth_noise(scene.ranges))
    if len(poses) == 0:
        return Support(floor.normal, floor.offset, np.full(len(scene.surface), scene.voxel))
    for _ in range(3):
        steps, roughness = _roughness(floor, points, normals, ranges)
        spread = np.interp(ranges, steps, roughness)
        on = (np.abs(floor.heights(points)) < 2.5 * spread) & (normals @ floor.normal > 0.5)
        floor = fit_plane(points[on], floor.normal, 1 / spread[on]) if on.sum() >= 10 else floor
    return Support(floor.normal, floor.offset, np.interp(scene.ranges, steps, 4 * roughness + 0.001 * steps))


def _bears_all(plane: Plane, points: Array, tolerance: Array) -> bool:
    """A table's top does not: its legs and the floor lie beneath it."""
    return int(np.count_nonzero(plane.heights(points) < -0.02 - 3 * tolerance)) < _MAX_BENEATH * plane.size


def _cut_out(scene: Scene) -> bool:
    """Whether the background was masked: a floor that is really there runs out of the picture."""
    for keyframe in scene.sightings.keyframes:
        measured = keyframe.frame.depth[::8, ::8] > 0
        rows, columns = (max(1, side // 8) for side in measured.shape)
        inner = measured[rows:-rows, columns:-columns]
        if measured.sum() - inner.sum() > 0.15 * (measured.size - inner.size):
            return False
    return True


def _surrounds(plane: Plane, points: Array, tolerance: Array) -> bool:
    """Whether a plane reaches so far past what is above it that it cannot be a product's foot or bottom panel."""
    heights, across = plane.heights(points), points @ upright(plane.normal)[:, :2]
    on, above = across[np.abs(heights) < tolerance], across[heights > 3 * tolerance]
    if len(on) < 10 or len(above) < 10:
        return False
    (low, high), (inner_low, inner_high) = (np.quantile(each, [0.01, 0.99], axis=0) for each in (on, above))
    margin = np.minimum(inner_low - low, high - inner_high).min()
    walled = (high - low).min() > _ROOM and np.hypot(*(high - low)) > 2.5 * _ROOM
    return bool(walled or margin > 0.4 * heights.max() and (high - low).min() > _ROOM)


def _level(planes: list[Plane], expected: Array) -> Array:
    """Up, with neither a floor nor a fixed frame to go by: the largest seat or top, or else the camera's guess."""
    return next((plane.normal for plane in planes if plane.normal @ expected > 0.8), expected)


def _roughness(floor: Plane, points: Array, normals: Array, ranges: Array) -> tuple[Array, Array]:
    """Ranges, and the floor's standard deviation at each: the sensor's noise and warp, as they really are."""
    heights = np.abs(floor.heights(points))
    on = (heights < 5 * depth_noise(ranges)) & (normals @ floor.normal > 0.5)
    if on.sum() < 10:
        steps = np.linspace(ranges.min(), ranges.max(), 8)
        return steps, depth_noise(steps) / 2
    groups = np.array_split(np.flatnonzero(on)[np.argsort(ranges[on])], min(max(on.sum() // 60, 1), 12))
    steps = np.array([ranges[group[len(group) // 2]] for group in groups])
    shares = (
        np.array([1.48 * np.partition(heights[group], len(group) // 2)[len(group) // 2] for group in groups]) / steps
    )
    # A board that lies flat can fill a close view, so roughness may not grow toward the camera.
    shares = np.maximum(np.minimum.accumulate(shares[::-1])[::-1], 2e-4)
    far = 10 * steps[-1]
    return np.array([0, *steps, far]), np.array([1e-4, *(shares * steps), 2 * shares[-1] * far])
