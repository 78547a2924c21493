"""The three-state map: surfels for what is occupied, sightings for what is free, and the rest unknown."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from part_completion.geometry.clouds import Surface, estimate_normals, one_per_cell
from part_completion.geometry.kernel import Device
from part_completion.results import Array, Frame
from part_completion.scene.fusion import Surfels
from part_completion.scene.sightings import FREE, Keyframe, Sightings

_CAMERA_MOVED = 0.2  # share of the surface in sight that is seen through


@dataclass(frozen=True, eq=False)
class Scene:
    """The map at one moment. It never changes, so a slow search may hold it while fusion goes on."""

    surface: Surface
    sightings: Sightings  # no keyframes in a cloud that came without a camera
    voxel: float  # the spacing of `surface`
    world: str
    stamp: int
    posed: bool  # False when the world rides on the camera, so that its z says nothing about up
    epoch: int  # counts the restarts of the map
    cloud: Surface | None = None  # the whole of a cloud that came without a camera

    def finely(self, bounds: Array, voxel: float) -> Surface:
        """The surface between the (2, 3) corners `bounds`, fused afresh at a spacing of `voxel`."""
        if self.cloud is not None:
            return self.cloud[((bounds[0] <= self.cloud.points) & (self.cloud.points <= bounds[1])).all(axis=1)]
        surfels = Surfels(voxel, np.inf, self.sightings.device, bounds)
        for keyframe in self.sightings.keyframes:
            surfels.fuse(keyframe)
        surface = surfels.surface()
        return surface[self.sightings.states(surface.points, voxel) != FREE]


class SceneMap:
    """Not thread-safe: one thread adds to it and takes the snapshots."""

    def __init__(self, voxel: float, max_range: float, device: Device) -> None:
        self._voxel, self._max_range, self._device = voxel, max_range, device
        self.epoch = -1
        self.reset()

    def reset(self) -> None:
        self._surfels = Surfels(self._voxel, self._max_range, self._device)
        self.sightings = Sightings(device=self._device)
        self._cloud: Surface | None = None
        self._latest: Frame | None = None
        self.epoch += 1

    def add(self, frame: Frame) -> None:
        """Fuse a frame. The map restarts if time ran back, the fixed frame changed, or an unposed camera moved."""
        last = self._latest
        if self._cloud is not None or (last and (frame.stamp < last.stamp or frame.world != last.world)):
            self.reset()
        keyframe = Keyframe.of(_normalised(frame))
        if self._surfels.fuse(keyframe) > _CAMERA_MOVED and not frame.posed:
            self.reset()
            self._surfels.fuse(keyframe)
        self.sightings, self._latest = self.sightings.including(keyframe), frame

    def set_cloud(self, points: Array, colours: Array | None) -> None:
        """Replace the map by a cloud with no camera, and so with no known free space."""
        self.reset()
        valid = np.isfinite(points).all(axis=1)
        points = np.asarray(points[valid], np.float64)
        colours = np.full(points.shape, 170, np.uint8) if colours is None else colours[valid]
        if len(points) >= 3:
            # Thinned for speed, to a pitch that a single product's cloud is rarely finer than.
            kept = one_per_cell(points, float(np.clip(np.ptp(points, axis=0).max() / 500, 1e-5, self._voxel / 2)))
            self._cloud = Surface(points[kept], estimate_normals(points[kept]), colours[kept], np.zeros_like(kept))

    def snapshot(self) -> Scene:
        last, cloud = self._latest, self._cloud
        surface = self._surfels.surface() if cloud is None else cloud[one_per_cell(cloud.points, self._voxel)]
        world, stamp, posed = (last.world, last.stamp, last.posed) if last else ("world", 0, True)
        return Scene(surface, self.sightings, self._voxel, world, stamp, posed, self.epoch, cloud)


def _normalised(frame: Frame) -> Frame:
    """A copy with the types that the kernels were compiled for. Callers may reuse their buffers."""
    depth = np.array(frame.depth, np.float32, order="C")
    depth[~((depth > 0) & (depth < np.inf))] = 0
    return replace(
        frame,
        depth=depth,
        intrinsics=np.array(frame.intrinsics, np.float64, order="C"),
        T_world_camera=np.array(frame.T_world_camera, np.float64, order="C"),
        colour=None if frame.colour is None else np.array(frame.colour, np.uint8, order="C"),
    )
