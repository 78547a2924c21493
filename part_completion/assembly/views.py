"""The depth images that a model is held against."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from part_completion.geometry.clouds import Surface
from part_completion.geometry.planes import Plane
from part_completion.geometry.poses import inverse, tangents, transform
from part_completion.results import Array
from part_completion.scene.detection import Cluster, Layout
from part_completion.scene.map import Scene
from part_completion.scene.sightings import Keyframe, Sightings, depth_noise


@dataclass(frozen=True, eq=False)
class Glimpses:
    """(V, N) arrays: what each view measured in the pixel that each point falls in."""

    depth: Array  # the point's own; 0 if it is outside the picture
    measured: Array  # 0 if nothing was
    clear: Array  # how far the pixel surely saw through
    pixels: Array  # (V, N, 2) its column and row


@dataclass(frozen=True, eq=False)
class Rays:
    """Pixels, in the world."""

    eyes: Array  # (N, 3)
    directions: Array  # (N, 3) of unit depth
    depths: Array  # (N,) as measured
    widths: Array  # (N,) metres across each, there

    def __getitem__(self, chosen: Array) -> Rays:
        return Rays(*(each[chosen] for each in vars(self).values()))

    def fanned(self) -> Rays:
        """Nine for each: itself, and those a pixel away."""
        axes = tangents(self.directions)
        steps = (np.indices((3, 3)).reshape(2, 9).T - 1) @ axes * (self.widths / self.depths)[:, None, None]
        fan = self[np.arange(len(self.depths)).repeat(9)]
        return replace(fan, directions=fan.directions + steps.reshape(-1, 3))


@dataclass(frozen=True, eq=False)
class Views:
    sightings: Sightings
    floor: Plane | None = None
    cloud: Array | None = None  # (N, 3) all that is built, when there is no camera

    @classmethod
    def of(cls, scene: Scene, layout: Layout) -> Views:
        floor = None if layout.base is None else Plane(layout.up, layout.base, 0)
        if scene.cloud is None:
            return cls(scene.sightings, floor)
        points = scene.cloud.points
        return cls(scene.sightings, floor, points if floor is None else points[floor.heights(points) > scene.voxel / 2])

    def __len__(self) -> int:
        return len(self.keyframes)

    @property
    def keyframes(self) -> tuple[Keyframe, ...]:
        return self.sightings.keyframes

    @cached_property
    def eyes(self) -> Array:
        return np.reshape([each.frame.T_world_camera[:3, 3] for each in self.keyframes], (-1, 3))

    @cached_property
    def focals(self) -> Array:
        return np.array([each.frame.intrinsics[0, 0] for each in self.keyframes])

    @cached_property
    def _unprojections(self) -> Array:
        return np.linalg.inv(np.reshape([each.camera[:, :3] for each in self.keyframes], (-1, 3, 3)))

    def since(self, stamp: int) -> Views:
        return replace(self, sightings=_since(self.sightings, stamp)) if stamp else self

    def among(self, chosen: Array) -> Views:
        return replace(self, sightings=Sightings(tuple(compress(self.keyframes, chosen)), self.sightings.device))

    def shows(self, T_world_model: Array, points: Array) -> bool:
        """Whether any of a model's points, or their middle, is in a picture."""
        return bool(self.look(transform(T_world_model, np.vstack([points, points.mean(axis=0)]))).depth.any())

    @staticmethod
    def excluded(keyframe: Keyframe, T_world_model: Array, points: Array) -> Array:
        """(N,) which of a model's points were in a volume that the frame excludes."""
        inside = np.zeros(len(points), bool)
        for box in keyframe.frame.excluded:
            local = transform(inverse(box.T_world_box) @ T_world_model, points)
            inside |= (np.abs(local) < np.asarray(box.size) / 2).all(axis=1)
        return inside

    def heights(self, points: Array) -> Array:
        return np.full(points.shape[:-1], np.inf) if self.floor is None else self.floor.heights(points)

    def look(self, points: Array) -> Glimpses:
        found = self.sightings.look(points)
        return Glimpses(found[:, 0], found[:, 1], found[:, 2], found[:, 3:].transpose(0, 2, 1))

    def confirmed(self, scan: Surface) -> Surface:
        """Without the ghosts that the map keeps of what has moved by less than its spacing, or lain on the floor."""
        if self.cloud is not None:
            return scan
        seen = self.look(scan.points)
        beyond = (seen.measured - seen.depth) / (2 * depth_noise(seen.depth))
        on = ((seen.measured > 0) & (np.abs(beyond) <= 1)).sum(axis=0)
        return scan[on > 0.7 * (beyond > 1).sum(axis=0)]

    def rays_at(self, points: Array, most: int, *, unhidden: bool = False) -> Rays:
        """The pixels, in any view, that `points` fall in and that hold a measurement; if `unhidden`, no nearer one."""
        seen = self.look(points)
        nearest = np.maximum(seen.depth - 3 * depth_noise(seen.depth), 0) if unhidden else 0
        view, index = np.nonzero(seen.measured > nearest)
        unique = np.unique(view * 2.0**32 + seen.pixels[view, index] @ [1, 2.0**16], return_index=True)[1]
        view, index = (each[unique[:: len(unique) // most + 1]] for each in (view, index))
        depths = seen.measured[view, index]
        return Rays(self.eyes[view], self.rays(view, seen.pixels[view, index]), depths, depths / self.focals[view])

    def false_depth(self, points: Array) -> Array:
        """(V,) of the pixels that see past `points`, the share that more views contradict than confirm.

        A shiny face reads too deep: in mid-air, or beneath a floor that is there.
        """
        seen = self.look(points)
        view, index = np.nonzero(seen.depth < seen.clear)
        depths = seen.measured[view, index]
        rays = Rays(self.eyes[view], self.rays(view, seen.pixels[view, index]), depths, depths / self.focals[view])
        floor = self.depth_of_floor(rays)
        sunk = depths > floor + 6 * depth_noise(depths)
        ends = self.look(rays.eyes + rays.directions * np.where(sunk, floor, depths)[:, None])
        margin = 3 * depth_noise(depths) + 4 * rays.widths
        there = ((ends.measured > 0) & (np.abs(ends.measured - ends.depth) < margin)).sum(axis=0)
        past = (ends.depth < ends.clear - margin).sum(axis=0)
        false = np.where(sunk, there >= past, past > there)
        return np.bincount(view, false, len(self)) / np.bincount(view, None, len(self)).clip(1)

    def depth_of_floor(self, rays: Rays) -> Array:
        if self.floor is None:
            return np.full(len(rays.depths), 1e6)
        return self.floor.heights(rays.eyes) / np.maximum(-rays.directions @ self.floor.normal, 1e-6)

    def rays(self, view: Array, pixels: Array) -> Array:
        """(N, 3) directions of unit depth, in the world, through the (N, 2) pixels of the (N,) views."""
        matrices = self._unprojections[view]
        return matrices[:, :, 0] * pixels[:, :1] + matrices[:, :, 1] * pixels[:, 1:] + matrices[:, :, 2]


def seen_since(scene: Scene, layout: Layout, stamp: int) -> tuple[Scene, Layout]:
    """Without the frames before `stamp`, and without what only they saw."""
    if not stamp:
        return scene, layout
    views = Views(_since(scene.sightings, stamp))
    clusters = [replace(each, surface=views.confirmed(each.surface)) for each in layout.clusters]
    return scene_since(scene, stamp), with_clusters(layout, clusters)


def with_clusters(layout: Layout, clusters: list[Cluster]) -> Layout:
    kept = sorted((each for each in clusters if len(each.surface) >= 10), key=lambda each: -len(each.surface))
    return replace(layout, clusters=tuple(kept))


def scene_since(scene: Scene, stamp: int) -> Scene:
    return replace(scene, sightings=_since(scene.sightings, stamp)) if stamp else scene


def _since(sightings: Sightings, stamp: int) -> Sightings:
    return Sightings(tuple(each for each in sightings.keyframes if each.frame.stamp >= stamp), sightings.device)
