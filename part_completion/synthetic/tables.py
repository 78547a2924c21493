"""Tables and desks. Their long side runs along y."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from part_completion.synthetic import bases, shapes
from part_completion.synthetic.bases import Legs
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import ROUND, SQUARE, outline

Ranges = tuple[tuple[float, float], ...]
# The ranges of depth, width and height of dining, coffee, side and console tables.
_SIZES = (
    ((0.65, 1.1), (1.0, 2.4), (0.68, 0.78)),
    ((0.6, 0.9), (0.7, 1.3), (0.66, 0.95)),
    ((0.45, 0.8), (0.7, 1.3), (0.3, 0.52)),
    ((0.35, 0.65), (0.42, 0.75), (0.38, 0.75)),
    ((0.28, 0.5), (0.7, 1.4), (0.55, 0.9)),
)
_DESKS = (((0.5, 0.8), (0.8, 1.8), (0.68, 0.76)), ((0.3, 0.5), (0.7, 1.3), (0.68, 0.85)))


def _add_top(shop: Workshop, plain: bool = False, sizes: Sequence[Ranges] = _SIZES) -> tuple[float, float, float]:
    """Returns half the depth and half the width of what can be supported, and the height of the underside."""
    depth, width, height = (shop.between(*span) for span in shop.pick(sizes))
    depth = width if width < 1 and shop.chance(0.25) else min(depth, width)
    thickness = shop.between(0.015, 0.035) if shop.chance(0.7) else shop.between(0.04, 0.08)
    squareness = SQUARE if plain or shop.chance(0.78) else shop.pick([ROUND, 4, 10])
    if squareness == SQUARE and not plain and shop.chance(0.12):
        bases.add_boards(shop, "top", (depth, width), height, height + thickness)
    else:
        shop.add("top", shapes.slab(outline((depth, width), squareness), height, height + thickness))
    if squareness == SQUARE and not plain and shop.chance(0.06):
        shop.add("top_frame", shapes.vessel(outline((depth, width)), height, height + thickness + 0.04, 1, 0.015))
    corner = 0.5 ** (1 / squareness) / 2
    return depth * corner, width * corner, height


def leg_table(shop: Workshop, sizes: Sequence[Ranges] = _SIZES) -> None:
    x, y, height = _add_top(shop, sizes=sizes)
    size = shop.between(0.015, 0.05) if shop.chance(0.6) else shop.between(0.05, 0.085)
    overhang, splay = shop.maybe(0.55, 0.02, 0.2), shop.maybe(0.2, 0.02, 0.1)
    legs = Legs(x * (1 - overhang) - size / 2, y * (1 - overhang) - size / 2, height, size, splay, splay, splay)
    bases.add_legs(shop, legs, shop.section(size))
    apron = shop.maybe(0.75, 0.025, 0.11)
    if apron and shop.chance(0.15):
        apron = shop.between(0.09, 0.17)
        shop.add(
            "drawer",
            shapes.box((0.01 - legs.x, size / 2 - legs.y, height - apron), (legs.x, legs.y - size / 2, height)),
        )
    if apron:
        bases.add_rails(shop, "top_frame", legs, height - apron / 2, outline((0.02, apron)))
    if height > 0.5 and y < 0.35 and shop.chance(0.15):  # a bedside table
        low = height * shop.between(0.2, 0.65)
        shop.add("drawer", shapes.box((-legs.x, -legs.y, low), (legs.x, legs.y, height)))
    elif shop.chance(0.38):
        for share in shop.pick([[shop.between(0.08, 0.6)]] * 3 + [[shop.between(0.1, 0.25), shop.between(0.45, 0.6)]]):
            corner = legs.at(1, share * height)
            if shop.chance(0.3):
                bases.add_boards(shop, "shelf", (2 * corner[0], 2 * corner[1]), corner[2], corner[2] + 0.018)
            else:
                shop.add("shelf", shapes.box(corner * (-1, -1, 1), corner + (0, 0, 0.018)))
            if shop.chance(0.5) or "shelf" in shop.parts[-2].label:
                bases.add_rails(shop, "stretcher", legs, corner[2] - 0.015, outline((0.02, 0.03)))
    elif shop.chance(0.4):
        bases.add_stretchers(shop, legs)


def long_table(shop: Workshop) -> None:
    """For dining or meetings: as large as a bed, so that size alone does not tell the two apart."""
    leg_table(shop, (((0.85, 1.4), (1.6, 2.5), (0.68, 0.78)),))


def box_table(shop: Workshop) -> None:
    """A coffee table whose top and shelf make a box, open right through, on legs that stand in from its corners."""
    x, y, lift = shop.between(0.2, 0.4), shop.between(0.35, 0.7), shop.between(0.1, 0.32)
    board, top = shop.between(0.015, 0.03), lift + shop.between(0.09, 0.22)
    shop.add("top", shapes.box((-x, -y, top), (x, y, top + board)))
    shop.add("shelf", shapes.box((-x, -y, lift), (x, y, lift + board)))
    shop.add_pair("side_panel", shapes.box((-x, y - board, lift + board), (x, y, top)))
    if shop.chance(0.6):
        middle = y * shop.maybe(0.4, -0.4, 0.4)
        shop.add("side_panel", shapes.box((-x, middle - board / 2, lift + board), (x, middle + board / 2, top)))
    size, splay = shop.between(0.02, 0.055), shop.maybe(0.4, 0.02, 0.06)
    legs = Legs(x * shop.between(0.6, 0.88), y * shop.between(0.65, 0.9), lift, size, splay, splay, splay)
    bases.add_legs(shop, legs, shop.section(size))


def panelled_table(shop: Workshop) -> None:
    """A top that overhangs four posts, with panels or shelves between them: a bedside table or a work table."""
    bedside = shop.chance(0.5)
    x, height = shop.between(0.16, 0.26) if bedside else shop.between(0.22, 0.42), shop.between(0.5, 0.95)
    y, size = x * (shop.between(0.95, 1.3) if bedside else shop.between(1.2, 2.2)), shop.between(0.03, 0.07)
    lip, low = shop.between(0.015, 0.06), height * shop.between(0.12, 0.55 if bedside else 0.3)
    shop.add("top", shapes.box((-x - lip, -y - lip, height), (x + lip, y + lip, height + shop.between(0.018, 0.05))))
    legs = Legs(x - size / 2, y - size / 2, height, size)
    bases.add_legs(shop, legs, outline((size, size)))
    bases.add_rails(shop, "top_frame", legs, height - 0.03, outline((0.02, 0.06)))
    x, y = legs.x, legs.y
    rear = -x if bedside or shop.chance(0.5) else x * shop.between(-0.5, 0)
    if bedside or shop.chance(0.5):
        shop.add("board", shapes.box((rear, -y, low), (rear + 0.015, y, height - 0.06)))
    if bedside or shop.chance(0.2):
        shop.add_pair("side_panel", shapes.box((rear, y - 0.015, low), (x, y, height - 0.06)))
    levels = np.linspace(low, height, shop.count(2, 3))
    for bottom, upper in pairwise(levels):
        if bedside and shop.chance(0.65):
            shop.add("drawer", shapes.box((rear + 0.015, 0.015 - y, bottom), (x, y - 0.015, upper - 0.005)))
        else:
            shop.add("shelf", shapes.box((rear, -y, bottom), (x, y, bottom + shop.between(0.018, 0.04))))


def round_table(shop: Workshop) -> None:
    radius, height = shop.between(0.2, 0.6), shop.between(0.4, 0.78)
    on_legs = shop.chance(0.5)
    length = 2 * radius * (1 if on_legs else 1 + shop.maybe(0.5, 0.1, 0.7))
    top = outline((2 * radius, length), ROUND if on_legs or shop.chance(0.4) else shop.pick([5, 12, SQUARE]))
    if shop.chance(0.15):
        shop.add("top", shapes.vessel(top, height, height + 0.04, 1.02, 0.008))
    else:
        shop.add("top", shapes.slab(top, height, height + shop.between(0.015, 0.05)))
    if on_legs:
        share, splay = shop.between(0.6, 0.98), shop.maybe(0.5, 0.03, 0.2) * height
        bases.add_radial_legs(shop, radius * share, height, shop.between(0.012, 0.055), splay)
        if not splay and shop.chance(0.45):
            z = height * shop.between(0.15, 0.6)
            shop.add("shelf", shapes.slab(top * share, z, z + 0.015))
    elif shop.chance(0.5):
        bases.add_pedestal(shop, "connector", "bottom_panel", radius * shop.between(0.45, 0.8), height)
    else:
        bases.add_star(shop, "connector", "leg", radius * shop.between(0.6, 0.95), height, None)


def trestle_table(shop: Workshop) -> None:
    """Two end frames: a post on a foot, an A, or a closed loop."""
    x, y, height = _add_top(shop)
    size, style = shop.between(0.02, 0.07), shop.pick(["post", "post", "a", "loop"])
    x, y = x * shop.between(0.75, 0.97), y * shop.between(0.7, 0.98) - size / 2
    shop.add_pair("top_frame", shapes.box((-x, y - size / 2, height - size), (x, y + size / 2, height)))
    if style != "a":
        shop.add_pair("leg", shapes.box((-x, y - size / 2, 0), (x, y + size / 2, size)))
    edge, offset = x - size / 2, shop.pick([0, 0, -0.5 * x])
    posts = {
        "post": [(offset, offset)],
        "a": [(edge, 0.3 * x), (-edge, -0.3 * x)],
        "loop": [(edge, edge), (-edge, -edge)],
    }
    section = outline((size * (shop.between(1, 4) if style == "post" else 1), size))
    for foot, head in posts[style]:
        shop.add_pair("leg", shapes.post([[foot, y, 0 if style == "a" else size], [head, y, height - size]], section))
    if style == "post" and shop.chance(0.4):
        low, high = height * shop.between(0.35, 0.65), height * shop.between(0.8, 0.97)
        shop.add("board", shapes.box((offset - 0.01, size / 2 - y, low), (offset + 0.01, y - size / 2, high)))
    elif shop.chance(0.75):
        along, z = (offset, height * shop.between(0.2, 0.8)) if style == "post" else (0, height - size / 2)
        shop.add(
            "stretcher", shapes.sweep([[along, size / 2 - y, z], [along, y - size / 2, z]], outline((0.025, size)))
        )


def cross_table(shop: Workshop) -> None:
    x, y, height = _add_top(shop)
    size, x, y = shop.between(0.025, 0.06), 0.8 * x, y * shop.between(0.7, 0.9)
    for end, along in (1, y), (-1, y - size):
        shop.add_pair("leg", shapes.post([[end * x, along, 0], [-end * x, along, height]], outline((1.3 * size, size))))
    shop.add(
        "stretcher", shapes.sweep([[0, size - y, height / 2], [0, y - size, height / 2]], shop.section(0.7 * size))
    )


def desk(shop: Workshop) -> None:
    """On panels, perhaps with a chest of drawers, a shelf or castors."""
    x, y, height = _add_top(shop, True, _SIZES if shop.chance(0.3) else _DESKS)
    board, y = shop.between(0.016, 0.05), y - shop.maybe(0.4, 0.01, 0.06)
    lift = 0.06 if height < 0.55 and shop.chance(0.2) else 0.0
    shop.add_pair("side_panel", shapes.box((-x, y - board, lift), (x, y, height)))
    for end in (x - 0.04, 0.04 - x) if lift else ():
        shop.add_pair("caster", shapes.cylinder((end, y - board, 0.03), (end, y, 0.03), 0.03, 8))
    inner = y - board
    if height < 0.55 or shop.chance(0.05):
        z = lift + shop.maybe(0.6, 0.03, 0.5 * height)
        shop.add("shelf" if z > 0.1 else "bottom_panel", shapes.box((-x, -inner, z), (x, inner, z + 0.02)))
        return
    low = height * shop.between(0.2, 0.85)
    if shop.chance(0.8):
        shop.add("board", shapes.box((-x, -inner, low), (0.018 - x, inner, height)))
    if low > 0.6 * height and shop.chance(0.5):
        shop.add("shelf", shapes.box((0.018 - x, -inner, low), (x, inner, low + 0.02)))
        return
    for side in shop.pick([(), (), (1,), (-1,), (1, -1)]) if y > 0.5 else ():
        wall = side * (inner - shop.between(0.28, 0.4))
        shop.add("side_panel", shapes.box((0.018 - x, wall - side * 0.018, 0), (x, wall, height)))
        levels = np.linspace(shop.pick([0.04, 0.04, 0.4]), height, shop.count(2, 4) + 1)
        for low, high in pairwise(levels):
            shop.add("drawer", shapes.box((0.018 - x, wall, low + 0.004), (x, side * inner, high)))
