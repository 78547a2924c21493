"""Waste bins."""

from __future__ import annotations

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.results import Array
from part_completion.synthetic import shapes
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import ROUND, outline


def _add_body(shop: Workshop, section: Array, bottom: float, top: float, flare: float) -> Array:
    """Returns the outline of the rim."""
    shop.add("bottom", shapes.slab(section, bottom, bottom + 0.012))
    shop.add("container", shapes.vessel(section, bottom + 0.012, top, flare, 0.006))
    return section * flare


def _add_lid(shop: Workshop, rim: Array, z: float, dome: float) -> None:
    path = [[0, 0, z + rise] for rise in (0, 0.025, 0.026 + 0.7 * dome, 0.027 + dome)]
    shop.add("cover", shapes.post(path, rim * shop.between(1, 1.08), [1, 1, 0.75, 0.3]))


def _section(shop: Workshop, width: float) -> Array:
    if shop.chance(0.6):
        return outline((width, width), ROUND)
    return outline((width * shop.between(0.6, 1), width), shop.between(3, 8))


def waste_bin(shop: Workshop) -> None:
    """An open basket, a pedal bin or a dustbin."""
    width = shop.between(0.18, 0.52)
    height, plinth = min(1.1, width * shop.between(1.05, 2.2)), shop.maybe(0.25, 0.02, 0.05)
    section = _section(shop, width)
    if plinth:
        shop.add("base", shapes.slab(section * 1.04, 0, plinth))
    rim = _add_body(shop, section, plinth, height, 1 + shop.maybe(0.75, 0.05, 0.45))
    if shop.chance(0.6):  # a rolled lip, or a bag folded over the rim
        lip = shapes.post([[0, 0, height - shop.between(0.015, 0.07)], [0, 0, height]], rim * shop.between(1.03, 1.12))
        shop.add("container", Mesh(lip.vertices, lip.faces[np.abs(lip.normals[:, 2]) < 0.5]))
    if shop.chance(0.4):
        _add_lid(shop, rim, height, shop.maybe(0.7, 0.01, 0.3 * width))
    elif shop.chance(0.4):  # the bag hangs clear of the walls
        foot = shop.between(0.5, 0.8)
        shop.add("container", shapes.vessel(rim * foot, height * shop.between(0.1, 0.5), height, 0.97 / foot, 0.003))


def kitchen_bin(shop: Workshop) -> None:
    """Oblong or round, under a deep lid: a dome, a cone, a step, or a flap that slopes to the front."""
    width = shop.between(0.22, 0.48)
    depth, height = width * min(1, shop.between(0.55, 1.1)), min(0.9, width * shop.between(1, 2.3))
    section = outline((depth, width), shop.pick([ROUND, 4, 6, 10, 20]))
    rim = _add_body(shop, section, 0, height, 1 + shop.maybe(0.75, 0.03, 0.3)) * shop.between(1, 1.07)
    skirt, rise = shop.between(0.015, 0.08), width * shop.between(0.08, 0.55)
    profiles: list[list[tuple[float, float]]] = [  # shares of the rise, and of the rim
        [(0.5, 0.87), (0.85, 0.55), (1, 0.15)],
        [(1, shop.between(0.15, 0.8))],
        [(0.02, 0.8), (0.6, 0.7)],
        [(0.6, shop.between(0.85, 1))],
    ]
    profile = shop.pick(profiles)
    levels = [(0.0, 1.0), (skirt, 1.0), *((skirt + up * rise, share) for up, share in profile)]
    rings = np.array([[(*(share * corner), height + z) for corner in rim] for z, share in levels])
    if len(profile) == 1 and shop.chance(0.4):
        rings[-1, :, 2] -= 0.55 * rise * (rim[:, 0] / np.ptp(rim[:, 0]) + 0.5)
    shop.add("cover", shapes.loft(rings))


def wheelie_bin(shop: Workshop) -> None:
    depth, width, height = shop.between(0.38, 0.6), shop.between(0.36, 0.52), shop.between(0.75, 1.1)
    rim = _add_body(shop, outline((depth, width), shop.between(4, 8)), 0, height, shop.between(1.12, 1.35))
    _add_lid(shop, rim, height, shop.between(0.01, 0.07))
    radius, rear = shop.between(0.08, 0.14), rim[:, 0].min()
    hub = -depth / 2, width / 2 - 0.02, radius
    shop.add_pair("base", shapes.cylinder(hub, (hub[0], hub[1] + 0.07, radius), radius, 12))
    shop.add("cover", shapes.box((rear - 0.07, -0.4 * width, height - 0.02), (rear + 0.01, 0.4 * width, height + 0.02)))


def street_bin(shop: Workshop) -> None:
    """A box under a hood, or a container hung between posts."""
    width, height = shop.between(0.35, 0.6), shop.between(0.65, 1.0)
    if shop.chance(0.5):
        rim, top = _add_body(shop, _section(shop, width), 0.12, height, 1.0), height
        shop.add_pair("outer_frame", shapes.slab(outline((0.05, 0.05)), 0, top, (0, width / 2 + 0.02)))
        return
    rim, top = outline((width, width)), height + shop.between(0.1, 0.2)
    shop.add("box", shapes.vessel(rim, 0, height, 1, 0.02))
    for x in width / 2 - 0.025, 0.025 - width / 2:
        shop.add_pair("outer_frame", shapes.slab(outline((0.05, 0.05)), height, top, (x, width / 2 - 0.025)))
    _add_lid(shop, rim, top, shop.maybe(0.6, 0.02, 0.12))


def swing_bin(shop: Workshop) -> None:
    """With a gabled lid."""
    depth, width, height = shop.between(0.2, 0.32), shop.between(0.26, 0.4), shop.between(0.35, 0.65)
    rim = _add_body(shop, outline((depth, width), 8), 0, height, shop.between(1.1, 1.25))
    levels = (0, 1.03), (0.04, 1.03), (shop.between(0.12, 0.2), 0.15)
    shop.add("cover", shapes.loft([[(x * share, y, height + z) for x, y in rim] for z, share in levels]))
