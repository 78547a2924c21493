"""Things that are not furniture, so that the network learns to say so."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.geometry.poses import about_z, rigid
from part_completion.synthetic import shapes
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import ROUND, outline


def cartons(shop: Workshop) -> None:
    """A box, or a small stack of them."""
    size, z = np.array([shop.between(0.1, 0.7), shop.between(0.1, 0.6)]), 0.0
    for _ in range(shop.pick([1, 1, 1, 2, 3])):
        top = z + min(0.4, size.max() * shop.between(0.08, 0.9))
        shop.add("other", shapes.slab(outline(size), z, top).moved(rigid(about_z(shop.between(-0.5, 0.5) * (z > 0)))))
        size, z = size * shop.between(0.6, 1), top


def heap(shop: Workshop) -> None:
    """Bags, toys, a plant: lumps in a pile."""
    scale, centre = shop.between(0.08, 0.6), np.zeros(3)
    for _ in range(shop.count(1, 7)):
        half = scale * shop.rng.uniform(0.1, 0.6, 3)
        turn = Rotation.from_rotvec(shop.rng.normal(0, 1, 3)).as_matrix()
        shop.add("other", shapes.cushion(-half, half, shop.between(2, 5)).moved(rigid(turn, centre)))
        centre = centre + turn @ (half * shop.rng.uniform(-0.6, 0.6, 3))


def turned(shop: Workshop) -> None:
    """A lamp, a vase, a bottle or a pillar."""
    lamp = shop.chance(0.5)
    height = shop.between(0.3, 1.8) if lamp else shop.pick([shop.between(0.08, 0.4), shop.between(1.3, 2.4)])
    if lamp:
        levels, widths = (
            np.array([0, 0.02, 0.03, 0.75, 0.76, 1]),
            [0.25, 0.25, 0.03, 0.03, 0.36, shop.between(0.1, 0.36)],
        )
    else:
        levels, widths = np.linspace(0, 1, 6), list(shop.rng.uniform(0.15, 0.6, 6) * min(height, 0.7))
    shop.add("other", shapes.post(np.outer(levels, (0, 0, height)), outline((1, 1), ROUND, 12), widths))


def person(shop: Workshop) -> None:
    hip, stride = shop.between(0.7, 0.95), shop.between(0, 0.25)
    limb, shoulder = outline((0.15, 0.15), ROUND, 8), hip + shop.between(0.45, 0.6)
    for side in 1, -1:
        shop.add("other", shapes.post([[side * stride, side * 0.12, 0], [0, side * 0.09, hip]], limb, [0.7, 1.2]))
        hand = shop.between(-0.1, 0.5), side * shop.between(0.2, 0.4), shoulder - shop.between(0.2, 0.6)
        shop.add("other", shapes.sweep([(0, side * 0.2, shoulder - 0.05), hand], limb * 0.6))
    shop.add("other", shapes.cushion((-0.12, -0.2, hip), (0.12, 0.2, shoulder), 3))
    shop.add("other", shapes.cushion((-0.1, -0.08, shoulder), (0.1, 0.08, shoulder + 0.27), ROUND))


def building(shop: Workshop) -> None:
    """What is left of a room once its floor and large walls are taken out: stairs, a door, a corner."""
    y, height = shop.between(0.15, 0.9), shop.between(0.3, 2.3)
    if shop.chance(0.3):
        rise, tread = shop.between(0.15, 0.2), shop.between(0.24, 0.32)
        for step in range(shop.count(2, 8)):
            shop.add(
                "other", shapes.box((-step * tread, -y - 0.2, 0), (-(step + 1) * tread, y + 0.2, (step + 1) * rise))
            )
        return
    shop.add("other", shapes.box((0, -y, 0), (-shop.between(0.01, 0.08), y, height)))
    if height > 1.6 and shop.chance(0.4):
        shop.add("other", shapes.box((0, y, 0), (shop.between(0.2, 1), y + 0.03, height)))


def sticks(shop: Workshop) -> None:
    """A stand, a robot's arm, a tangle of pipes."""
    scale, joints = shop.between(0.15, 0.7), [np.zeros(3)]
    for _ in range(shop.count(1, 7)):
        start = shop.pick(joints[-2:])
        joints.append(start + scale * (shop.rng.normal(0, 0.5, 3) + (0, 0, 0.3)))
        shop.add("other", shapes.sweep([start, joints[-1]], shop.section(scale * shop.between(0.04, 0.25))))


def fixtures(shop: Workshop) -> None:
    """Things off the floor: a picture, a curtain, a lamp, what lies on a table, a scrap of wall."""
    height, scale = shop.between(0.1, 1.5), shop.between(0.12, 0.8)
    for _ in range(shop.count(1, 4)):
        half = scale * shop.rng.uniform(0.2, 1, 3)
        half[shop.pick([0, 0, 0, 1, 2])] *= shop.pick([0.03, 0.03, 0.4])
        centre = (0, 0, height + scale) + scale * shop.rng.uniform(-0.6, 0.6, 3) * (0.3, 1, 0.5)
        shop.add("other", shapes.cushion(centre - half, centre + half, shop.between(1.5, 12)))
    # A speck that no camera sees, and that keeps the rest off the floor.
    shop.add("other", shapes.box((0, 0, 0), (1e-3, 1e-3, 1e-3)))


def jumble(shop: Workshop) -> None:
    """A cluttered corner that detection could not take apart."""
    for _ in range(shop.count(2, 4)):
        first = len(shop.parts)
        shop.pick([cartons, heap, turned, building, building, sticks, fixtures])(shop)
        pose = rigid(about_z(shop.pick([0, np.pi / 2, shop.between(0, 6)])), (*shop.rng.uniform(-0.5, 0.5, 2), 0))
        shop.move(first, pose)
