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
from part_completion.synthetic import shapes
from part_completion.synthetic.furniture import generate
from part_completion.synthetic.product import Product, Workshop
from part_completion.synthetic.sensor import FLOOR, degrade

_PIXELS = 104  # across the product: about three to a voxel
_BACKDROP = 7.0  # metres to the room's far walls


@dataclass(frozen=True, eq=False)
class Scan:
    points: Array  # (N, 3) what detection took for the object
    sightings: Sightings
    base: float | None


def vary(product: Product, shop: Workshop) -> Product:
    """The product at another size and in other proportions, and now and then partly built."""
    scale = np.exp(shop.rng.normal(0.03, 0.16) + shop.rng.normal(0, 0.08, 3))
    scale[1] = scale[0] if shop.chance(0.6) else scale[1]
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
    cut_out, cameraless = shop.chance(0.16), shop.chance(0.06)
    own = Mesh.joined([product.mesh, *_strays(product, shop, low, high)])
    diagonal = float(np.linalg.norm(high - low))
    distance = max(shop.between(1.1, 3.6), diagonal * shop.between(0.9, 1.3))
    yaw, pitch = shop.between(0, 2 * np.pi), shop.between(0.05, 0.6) if shop.chance(0.75) else shop.between(-0.05, 1.0)
    views = shop.pick([1, 1, 2] if cut_out else [1, 2, 2, 3])
    arc = shop.between(0.3, 1.4) if shop.chance(0.85) else shop.between(1.5, 4.5)
    others = [] if cut_out else [FLOOR, *_occluders(shop, diagonal, distance, yaw)]
    world = Mesh.joined([own, *others])
    zoom = shop.between(1.2, 1.6) if shop.chance(0.1) else 1.0
    intrinsics = pinhole(_PIXELS, _PIXELS, zoom * _PIXELS * distance / diagonal)
    rays, noise, holes = pixel_rays(intrinsics, (_PIXELS, _PIXELS)), shop.between(0.05, 0.7), shop.maybe(0.3, 0.1, 0.4)
    loses_thin_parts, sharp = shop.chance(0.2), shop.chance(0.6)
    clouds, keyframes = [], []
    for turn in np.linspace(-arc / 2, arc / 2, views) * (views > 1):
        target = (low + high) / 2 + shop.rng.normal(0, 0.3 * (zoom - 1) * diagonal / 2, 3)
        pose = orbit(target, distance, yaw + turn, pitch)
        exact, face = render_mesh(world, pose, intrinsics, (_PIXELS, _PIXELS))
        exact[(face < 0) | (exact > _BACKDROP)] = 0 if cut_out else _BACKDROP
        if holes:
            patches = cv2.resize(shop.rng.random((9, 9), np.float32), exact.shape, interpolation=cv2.INTER_CUBIC)
            exact[patches < holes] = 0
        depth, on_object = degrade(exact, shop.rng, noise), (face >= 0) & (face < len(own.faces))
        if loses_thin_parts:
            on_object &= cv2.morphologyEx(on_object.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
        kept = on_object & (depth > 0) & (np.abs(depth - exact) < 0.05)
        clouds.append(transform(pose, rays[kept] * depth[kept, None]))
        # These pixels are larger than a real camera's, and so are their faults.
        keyframes.append(Keyframe.of(Frame(exact if sharp else depth, intrinsics, pose)))
    points = np.vstack(clouds)
    if not cut_out:
        points = points[points[:, 2] > shop.between(0.005, 0.06) * min(1, high[2])]
    if len(points) and shop.chance(0.1):
        along = points @ shop.rng.normal(0, 1, 3)
        points = points[along <= np.quantile(along, shop.between(0.6, 0.95))]
    return Scan(points, Sightings(() if cameraless else tuple(keyframes)), None if cut_out else 0.0)


def guess_axes(shop: Workshop, supported: bool) -> Array:
    """Axes as inference would find them: mostly along the product's sides, and level if it has a support."""
    yaw = shop.rng.normal(0, 0.02) if shop.chance(0.85) else shop.between(-np.pi / 4, np.pi / 4)
    tilt = shop.rng.normal(0, 0.006 if supported else 0.035, 2) * shop.pick([0, 1, 1])
    return Rotation.from_rotvec([*tilt, 0]).as_matrix() @ about_z(yaw)


def _strays(product: Product, shop: Workshop, low: Array, high: Array) -> list[Mesh]:
    """What detection wrongly joins to an object: things lying on it, a scrap of wall or floor, a neighbour's edge."""
    strays = []
    if product.category in ("table", "cabinet", "bookshelf") and shop.chance(0.2):
        for _ in range(shop.count(1, 4)):
            half = shop.rng.uniform(0.02, 0.11, 3)
            centre = np.append((low + (high - low) * shop.rng.uniform(0.2, 0.8, 3))[:2], high[2] + half[2])
            strays.append(shapes.cushion(centre - half, centre + half, shop.between(2, 10)))
    if shop.chance(0.15):
        size = (high - low) * shop.rng.uniform(0.03, 0.4, 3)
        centre, axis = low + (high - low) * shop.rng.random(3), shop.count(0, 2)
        centre[axis] = 0.03 if axis == 2 else shop.pick([low[axis] - 0.04, high[axis] + 0.04])
        size[axis] = 0.03
        strays.append(shapes.box(centre - size / 2, centre + size / 2))
    return strays


def _occluders(shop: Workshop, diagonal: float, distance: float, yaw: float) -> list[Mesh]:
    """Other furniture between the camera and the product, or right beside it."""
    if not shop.chance(0.35):
        return []
    occluder = generate(shop.pick(["chair", "chair", "table", "table", "cabinet", "other"]), shop.rng).mesh
    ahead = shop.between(0.3 * diagonal + 0.2, max(0.55 * distance, 0.3 * diagonal + 0.3))
    place = about_z(yaw) @ (ahead, shop.between(-0.6, 0.6), 0)
    return [occluder.moved(rigid(about_z(shop.between(0, 2 * np.pi)), place))]
