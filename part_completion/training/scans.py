"""A product as a robot would have scanned it: in part, among other things, and badly cut out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, orbit, rigid, transform
from part_completion.geometry.raster import pinhole, pixel_rays, render_mesh
from part_completion.results import Array, Frame
from part_completion.scene.sightings import Keyframe, Sightings
from part_completion.semantic.taxonomy import OTHER
from part_completion.synthetic.product import Product, Workshop
from part_completion.synthetic.sensor import FLOOR, degrade
from part_completion.training.surroundings import companions, occluder, strays

_IMAGE = 104, 104  # about three pixels to a voxel
_DOUBLED = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])  # pixels, in an image of twice the size
_BACKDROP = 7.0  # metres to the room's far walls


@dataclass(frozen=True, eq=False)
class Scan:
    points: Array  # (N, 3) what detection took for the object
    sightings: Sightings
    base: float | None


@dataclass(frozen=True)
class _Camera:
    """One camera's faults."""

    noise: float
    holes: float  # how much returns no depth
    warp: float  # metres by which depth ripples and the pose is wrong
    smear: float  # pixels over which an outline is drawn back to its background, as stereo cameras draw it
    grazing: float  # the cosine of incidence below which no depth returns
    loses_thin_parts: bool
    sharp: bool  # our pixels are larger than a real camera's, so free space is mostly judged without their faults

    @classmethod
    def draw(cls, shop: Workshop) -> _Camera:
        warp = shop.maybe(0.27, 0.004, 0.02 if shop.chance(0.7) else 0.04)
        noise = shop.between(0.3, 1.2) if warp else shop.between(0.05, 0.6)
        holes, smear, grazing = shop.maybe(0.3, 0.1, 0.4), shop.maybe(0.15, 0.6, 2), shop.maybe(0.5, 0.05, 0.25)
        return cls(noise, holes, warp, smear, grazing, shop.chance(0.2), shop.chance(0.65))

    def view(
        self, exact: Array, wanted: Array, pose: Array, intrinsics: Array, rng: np.random.Generator
    ) -> tuple[Array, Keyframe]:
        """The points measured at the `wanted` pixels of an `exact` depth image, and the keyframe."""

        def blotches() -> Array:
            return cv2.resize(rng.random((9, 9), np.float32), _IMAGE, interpolation=cv2.INTER_CUBIC)

        if self.smear and wanted.any():
            exact, wanted = _smeared(exact, wanted, self.smear, rng)
        if self.warp:
            exact = exact + (exact > 0) * (blotches() - 0.5) * np.float32(4 * self.warp)
            pose = rigid(None, rng.normal(0, 0.7 * self.warp, 3)) @ pose
        if self.holes:
            exact = exact * (blotches() > self.holes)
        if self.loses_thin_parts:
            wanted = wanted & (cv2.morphologyEx(wanted.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0)
        depth = degrade(exact, rng, self.noise)
        kept = wanted & (depth > 0) & (np.abs(depth - exact) < 0.05 + 6 * self.warp)
        points = transform(pose, pixel_rays(intrinsics, _IMAGE)[kept] * depth[kept, None])
        if not self.sharp:
            return points, Keyframe.of(Frame(depth, intrinsics, pose))
        return points, Keyframe.of(Frame(exact.repeat(2, 0).repeat(2, 1), _DOUBLED @ intrinsics, pose))


def _smeared(exact: Array, wanted: Array, pixels: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The depth, blurred across outlines before a wall, and the pixels that detection would leave with the object."""
    wall, measured = exact[wanted].max() + np.float32(rng.uniform(0.1, 0.7)), exact > 0
    depth = np.where(measured, np.minimum(exact, wall), wall)
    depth = cv2.GaussianBlur(cv2.erode(depth, np.ones((3, 3), np.uint8)), (0, 0), pixels)
    beside = cv2.dilate(wanted.view(np.uint8), np.ones((2 * round(pixels) + 3,) * 2, np.uint8)) > 0
    cut = np.median(exact[wanted]) + rng.uniform(0.2, 0.6)
    return depth * measured, beside & (depth < min(wall - 0.05, cut))


def vary(product: Product, shop: Workshop) -> Product:
    """The product at another size and in other proportions, and now and then partly built."""
    scale = np.exp(shop.rng.normal(0.03, 0.16) + shop.rng.normal(0, 0.08, 3))
    scale[1] = scale[0] if shop.chance(0.6) else scale[1]
    if product.category not in ("bed", "bin", OTHER) and shop.chance(0.2):  # so that shape counts for more than size
        scale *= shop.between(0.5, 1.6) / np.ptp(product.mesh.vertices * scale, axis=0).max()
    parts = list(product.parts)
    for _ in range(shop.count(1, 2) if len(parts) > 5 and shop.chance(0.07) else 0):
        del parts[shop.count(0, len(parts) - 1)]
    for i, part in enumerate(parts):
        above = (part.above[0] * scale[2], part.above[1]) if part.above else None
        parts[i] = replace(part, mesh=Mesh(part.mesh.vertices * scale, part.mesh.faces), above=above)
    return replace(product, parts=tuple(parts))


def scan(product: Product, shop: Workshop) -> Scan:
    """One to three views of a product. It may come without its background, or without any camera."""
    low, high = product.mesh.vertices.min(axis=0), product.mesh.vertices.max(axis=0)
    cut_out, camera, diagonal = shop.chance(0.2), _Camera.draw(shop), float(np.linalg.norm(high - low))
    distance = max(shop.between(1.1, 3.6 if shop.chance(0.88) else 5.5), diagonal * shop.between(0.9, 1.3))
    yaw, pitch = shop.between(0, 2 * np.pi), shop.between(0.05, 0.6) if shop.chance(0.75) else shop.between(-0.2, 1.0)
    pitch = -0.2 if shop.chance(0.06) else pitch  # a camera near the floor
    pitch = max(pitch, (0.1 - high[2] / 2) / distance)
    views = shop.pick([1, 1, 1, 2] if cut_out else [1, 2, 3, 3])
    arc = shop.between(0.3, 1.4) if shop.chance(0.85) else shop.between(1.5, 4.5)
    own, others = [product.mesh, *strays(product, shop, low, high)], []
    if not cut_out:
        beside = companions(product, shop, low, high)
        # Detection leaves the seats of chairs with their table, and at times whole chairs.
        joined = shop.count(0, len(beside)) if product.category == "table" and shop.chance(0.5) else 0
        own, others = own + beside[:joined], [FLOOR, *beside[joined:]]
        others += [occluder(shop, diagonal, distance, yaw)] if shop.chance(0.35) else []
    world, own_faces = Mesh.joined(own + others), sum(len(mesh.faces) for mesh in own)
    zoom = shop.between(1.2, 1.9) if shop.chance(0.12) else 1.0
    intrinsics, taken = pinhole(*_IMAGE, zoom * _IMAGE[0] * distance / diagonal), []
    for turn in np.linspace(-arc / 2, arc / 2, views) * (views > 1):
        pose = orbit(
            (low + high) / 2 + shop.rng.normal(0, 0.15 * (zoom - 1) * diagonal, 3), distance, yaw + turn, pitch
        )
        exact, face = render_mesh(world, pose, intrinsics, _IMAGE)
        exact[(face < 0) | (exact > _BACKDROP)] = 0 if cut_out else _BACKDROP
        if camera.grazing:
            facing = np.einsum("ijk,ijk->ij", (world.normals @ pose[:3, :3])[face], pixel_rays(intrinsics, _IMAGE))
            exact[(face >= 0) & (face < own_faces) & (np.abs(facing) < camera.grazing)] = 0
        taken.append(camera.view(exact, (face >= 0) & (face < own_faces), pose, intrinsics, shop.rng))
    points = np.vstack([points for points, _ in taken])
    if not cut_out:
        points = points[points[:, 2] > shop.between(0.005, 0.06 + 4 * camera.warp) * min(1, high[2])]
    if len(points) and shop.chance(0.1):
        along = points @ shop.rng.normal(0, 1, 3)
        points = points[along <= np.quantile(along, shop.between(0.6, 0.95))]
    keyframes = () if shop.chance(0.06) else tuple(keyframe for _, keyframe in taken)
    return Scan(points, Sightings(keyframes), None if cut_out else 0.0)


def guess_axes(shop: Workshop, supported: bool) -> Array:
    """Axes as inference would find them: mostly along the product's sides, and level if it has a support."""
    yaw = shop.rng.normal(0, 0.02) if shop.chance(0.85) else shop.between(-np.pi / 4, np.pi / 4)
    tilt = shop.rng.normal(0, 0.006 if supported else 0.035, 2) * shop.pick([0, 1, 1])
    return Rotation.from_rotvec([*tilt, 0]).as_matrix() @ about_z(yaw)
