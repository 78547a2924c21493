"""Pictures of finished products: textureless, from 8 yaws as in the paper, or from any view in any light."""

from __future__ import annotations

import cv2
import numpy as np

from part_completion.assembly.picture.reference import PRODUCT, SIDE
from part_completion.assembly.picture.rendering import draw
from part_completion.assembly.picture.views import SCALE, U, View
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import unit
from part_completion.results import Array
from part_completion.training.assembly.products import Pieces


def photograph(pieces: Pieces, rng: np.random.Generator, free: bool) -> tuple[View, Array, Array]:
    """The view, its (SIDE, SIDE, 3) picture and the share of each pixel covered. `pieces` are about 1 long."""
    whole = Mesh.joined(pieces)
    yaw = rng.uniform(0, 2 * np.pi) if free else np.pi / 4 * rng.integers(8)
    radius = np.linalg.norm(whole.vertices, axis=1).max()
    numbers = np.array([yaw, rng.uniform(0.05, 0.85), 0, 0, 1 / (radius * rng.uniform(2.2, 7)), 0, 0])
    centre = np.full(2, (SIDE - 1) / 2)
    numbers[U:] = centre
    for _ in range(3):
        pixels = View(0, numbers, centre).project(whole.vertices)[0]
        zoom = PRODUCT / np.ptp(pixels, axis=0).max()
        numbers[SCALE] += np.log(zoom)
        numbers[U:] = centre + zoom * (numbers[U:] - (pixels.min(axis=0) + pixels.max(axis=0)) / 2)
    view = View(0, numbers, centre)

    triangles = whole.vertices[whole.faces]
    face = draw(triangles, np.array([[0, len(triangles)]]), view.doubled_camera[None], 2 * SIDE, "cpu")[1][0]
    normals = whole.normals * np.sign(((view.eye - triangles[:, 0]) * whole.normals).sum(axis=1, keepdims=True))
    lamp, even = unit(rng.normal([0, -0.7, -0.9], 0.4)) @ view.rotation, rng.uniform(0.2, 0.55)
    paints = rng.uniform(0.35, 0.9) * (1 + free * rng.uniform(0, 0.15) * rng.uniform(-1, 1, len(pieces)))
    shades = (even + (0.95 - even) * np.maximum(normals @ lamp, 0)) * np.repeat(paints, [len(p.faces) for p in pieces])
    grey, coverage = (
        cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        for image in (np.append(shades, 1)[face], face >= 0)
    )
    return view, np.dstack([(255 * grey).astype(np.uint8)] * 3), coverage
