"""What stands around a product in a real room: some of it hides the product, and some is taken for a part of it."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, rigid
from part_completion.results import Array
from part_completion.synthetic import chairs, shapes, tables
from part_completion.synthetic.furniture import generate
from part_completion.synthetic.product import Product, Workshop


def strays(product: Product, shop: Workshop, low: Array, high: Array) -> list[Mesh]:
    """Things lying on it or kept under it, and scraps of the wall, the floor or a neighbour."""
    found = []
    if product.category in ("table", "cabinet", "bookshelf") and shop.chance(0.25):
        for _ in range(shop.count(1, 4)):
            half = shop.rng.uniform(0.02, 0.11, 3)
            centre = np.append((low + (high - low) * shop.rng.uniform(0.2, 0.8, 3))[:2], high[2] + half[2])
            found.append(shapes.cushion(centre - half, centre + half, shop.between(2, 10)))
    if product.category in ("chair", "table") and shop.chance(0.06):
        half = (high - low) * shop.rng.uniform(0.1, 0.25, 3)
        centre = np.append((low + (high - low) * shop.rng.random(3))[:2], half[2])
        found.append(shapes.box(centre - half, centre + half))
    if product.category in ("cabinet", "bookshelf") and shop.chance(0.06):
        margins = shop.rng.uniform(0, 0.5, 3)
        found.append(shapes.box((low[0] - 0.03, low[1] - margins[0], 0), (low[0], *(high[1:] + margins[1:]))))
    if shop.chance(0.09):  # a neighbour's leg, or a cable
        foot = np.array([shop.pick([low[0], high[0]]), shop.pick([low[1], high[1]]), 0.05])
        end = foot + (*shop.rng.normal(0, 0.25, 2), shop.between(0, 0.3))
        found.append(shapes.cylinder(foot, end, shop.between(0.01, 0.03), 6))
    for _ in range(shop.count(1, 2) if shop.chance(0.18) else 0):
        size = (high - low) * shop.rng.uniform(0.03, 0.45, 3)
        centre, axis = low + (high - low) * shop.rng.random(3), shop.count(0, 2)
        centre[axis] = 0.03 if axis == 2 else shop.pick([low[axis] - 0.04, high[axis] + 0.04])
        size[axis] = 0.03
        found.append(shapes.box(centre - size / 2, centre + size / 2))
    return found


def companions(product: Product, shop: Workshop, low: Array, high: Array) -> list[Mesh]:
    """The chairs pushed under a table, the table over a chair, or the wall behind a cabinet."""
    if product.category == "table" and high[2] > 0.62 and high[1] > 0.45 and shop.chance(0.55):
        chair = generate("chair", shop.rng, shop.pick([chairs.dining_chair, chairs.shell_chair])).mesh
        places = np.linspace(low[1], high[1], max(1, int((high[1] - low[1]) / 0.6)) * 2 + 1)[1::2]
        return [
            chair.moved(rigid(about_z(turn + shop.between(-0.15, 0.15)), (edge + shop.between(-0.12, 0.12), y, 0)))
            for turn, edge in ((0, low[0]), (np.pi, high[0]))
            for y in places
            if shop.chance(0.85)
        ]
    if product.category == "chair" and shop.chance(0.12):
        table = generate("table", shop.rng, tables.leg_table).mesh
        table = Mesh(table.vertices * (1, 1.2, 0.76 / table.vertices[:, 2].max()), table.faces)
        ahead = table.vertices[:, 0].max() + shop.between(-0.1, 0.25)
        return [table.moved(rigid(None, (ahead, shop.between(-0.3, 0.3), 0)))]
    if product.category in ("cabinet", "bookshelf", "bed") and shop.chance(0.3):
        return [
            Mesh(np.array([[low[0] - 0.03, y, z] for y in (-4, 4) for z in (0, 3)]), np.array([[0, 1, 2], [1, 2, 3]]))
        ]
    return []


def occluder(shop: Workshop, diagonal: float, distance: float, yaw: float) -> Mesh:
    """Other furniture between the camera and the product."""
    mesh = generate(shop.pick(["chair", "chair", "table", "table", "cabinet", "other"]), shop.rng).mesh
    ahead = shop.between(0.3 * diagonal + 0.2, max(0.55 * distance, 0.3 * diagonal + 0.3))
    return mesh.moved(rigid(about_z(shop.between(0, 2 * np.pi)), about_z(yaw) @ (ahead, shop.between(-0.6, 0.6), 0)))
