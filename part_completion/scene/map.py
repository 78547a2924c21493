"""The three-state map: surfels for what is occupied, sightings for what is free, and the rest unknown."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.geometry.clouds import MAX_EXTENT, Surface, estimate_normals, one_per_cell
from part_completion.geometry.kernel import Device
from part_completion.results import Array, Frame, InputError
from part_completion.scene.agreement import disagreement, pose_jumped, repeats
from part_completion.scene.frames import prepared
from part_completion.scene.fusion import Surfels
from part_completion.scene.sightings import FRAMES_A_VIEW, GREY, MAX_TRUST, Keyframe, Sightings

_CAMERA_MOVED = 0.2  # share of the surface in sight that is seen through
_NANOSECONDS_A_VOTE = 250_000_000
_CALM_PERIOD = 120_000_000  # nanoseconds between the frames that refine the surface, while a stream shows nothing new


@dataclass(frozen=True, eq=False)
class Scene:
    """The map at one moment. It never changes, so a slow search may hold it while fusion goes on."""

    surface: Surface
    ranges: Array  # (N,) the least depth at which each point was measured; 0 in a cloud that came without a camera
    sightings: Sightings  # no keyframes in a cloud that came without a camera
    voxel: float  # the spacing of `surface`, which is finer near a camera
    world: str
    stamp: int
    posed: bool  # False when the world rides on the camera, so that its z says nothing about up
    epoch: int  # counts the restarts of the map
    view_tolerance: float  # metres
    cloud: Surface | None = None  # the whole of a cloud that came without a camera

    @cached_property
    def disagreement(self) -> float:
        """Metres by which views from different places disagree: mostly, the error of the camera's TF."""
        return disagreement(self.sightings.keyframes)

    @property
    def doubt(self) -> str:
        """Why no pose found in this scene may be called sure; empty if one may."""
        if self.disagreement <= self.view_tolerance:
            return ""
        return (
            f"views disagree by {1000 * self.disagreement:.0f} mm, more than view_tolerance: "
            "check the camera's hand-eye calibration and time_offset"
        )

    def finely(self, bounds: Array, voxel: float) -> Surface:
        """The surface between the (2, 3) corners `bounds`, fused afresh at a spacing of `voxel`."""
        if self.cloud is not None:
            return self.cloud[((bounds[0] <= self.cloud.points) & (self.cloud.points <= bounds[1])).all(axis=1)]
        surfels = Surfels(voxel, MAX_EXTENT, self.sightings.device, bounds)
        for keyframe in self.sightings.keyframes:
            surfels.fuse(keyframe)
        return surfels.surface()[0]


class SceneMap:
    """Not thread-safe: one thread adds to it and takes the snapshots."""

    def __init__(self, voxel: float, max_range: float, device: Device, view_tolerance: float = 0.005) -> None:
        self._voxel, self._max_range, self._device, self._view_tolerance = voxel, max_range, device, view_tolerance
        self.epoch = -1
        self.reset()

    def reset(self) -> None:
        self._surfels = Surfels(self._voxel, self._max_range, self._device)
        self.sightings = Sightings(device=self._device)
        self._cloud: Surface | None = None
        self._latest: dict[str, Keyframe] = {}  # by camera
        self._fused: dict[str, tuple[Keyframe, int]] = {}  # each one's last, and how many in a row showed nothing new
        self.epoch += 1

    def add(self, frame: Frame) -> None:
        """Fuse a frame, into a fresh map if time ran back, the fixed frame jumped, or an unposed camera moved."""
        (frame, room), before = prepared(frame), self._latest.get(frame.camera)
        waited = frame.stamp - before.frame.stamp if before else 0
        keyframe = Keyframe.of(frame, min(max(waited // _NANOSECONDS_A_VOTE, 1), MAX_TRUST), self._device, room)
        if waited < 0 or not self._holds(frame) or (before and pose_jumped(before, keyframe)):
            self.reset()
        if self._fuse(keyframe) > _CAMERA_MOVED and not frame.posed:
            self.reset()
            self._fuse(keyframe)
        self.sightings, self._latest[frame.camera] = self.sightings.including(keyframe), keyframe

    def _fuse(self, keyframe: Keyframe) -> float:
        """As `Surfels.fuse`, but once a view has settled most of its frames are passed over."""
        camera, calm = keyframe.frame.camera, 0
        if camera in self._fused:
            last, calm = self._fused[camera]
            calm = calm + 1 if repeats(last, keyframe) else 0
            if calm > FRAMES_A_VIEW and 0 < keyframe.frame.stamp - last.frame.stamp < _CALM_PERIOD:
                return 0.0
        self._fused[camera] = keyframe, calm
        return self._surfels.fuse(keyframe)

    def _holds(self, frame: Frame) -> bool:
        """Whether a frame is in the map's fixed frame, and within its extent."""
        if self._cloud is not None or any(frame.world != each.frame.world for each in self._latest.values()):
            return False
        origin = self._surfels.origin
        return origin is None or bool(np.linalg.norm(frame.T_world_camera[:3, 3] - origin) <= MAX_EXTENT)

    def set_cloud(self, points: Array, colours: Array | None) -> None:
        """Replace the map by a cloud with no camera, and so with no known free space."""
        valid = np.isfinite(points).all(axis=1)
        points = np.asarray(points[valid], np.float64)
        extent = float(np.ptp(points, axis=0).max()) if len(points) else 0.0
        if extent > MAX_EXTENT:
            raise InputError(f"the cloud spans {extent:.0f} m, over the limit of {MAX_EXTENT:.0f} m: is it in metres?")
        self.reset()
        colours = np.full(points.shape, GREY, np.uint8) if colours is None else colours[valid]
        if len(points) >= 3:
            # Thinned for speed, to a pitch that a single product's cloud is rarely finer than.
            kept = one_per_cell(points, float(np.clip(extent / 500, 1e-5, self._voxel / 2)))
            self._cloud = Surface(points[kept], estimate_normals(points[kept]), colours[kept], np.zeros_like(kept))

    def snapshot(self) -> Scene:
        surface, ranges = self._surfels.surface()
        if self._cloud is not None:
            surface = self._cloud[one_per_cell(self._cloud.points, self._voxel)]
            ranges = np.zeros(len(surface))
        last = max((each.frame for each in self._latest.values()), key=lambda frame: frame.stamp, default=None)
        facts = (last.world, last.stamp, last.posed) if last else ("world", 0, True)
        return Scene(
            surface, ranges, self.sightings, self._voxel, *facts, self.epoch, self._view_tolerance, self._cloud
        )
