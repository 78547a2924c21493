"""Cabinets and bookshelves. They open towards x."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from part_completion.geometry.poses import rigid
from part_completion.synthetic import bases, shapes
from part_completion.synthetic.bases import Legs
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import box, outline


def _add_carcass(shop: Workshop, x: float, y: float, bottom: float, top: float, fronts: list[str]) -> None:
    """A case of boards whose bays are each filled with one of `fronts`: open, door or drawers."""
    board = shop.between(0.015, 0.022) if shop.chance(0.7) else shop.between(0.03, 0.055)
    plinth = shop.maybe(0.4, 0.04, 0.1) if bottom == 0 else 0.0
    inner, low, high, rear = y - board, bottom + plinth + board, top - board, -x
    if shop.chance(0.3):
        lip = shop.maybe(0.7, 0.005, 0.03)
        shop.add("frame" if fronts == ["open"] else "countertop", box((-x, -y - lip, high), (x + lip, y + lip, top)))
        shop.add_pair("frame", box((-x, inner, bottom), (x, y, high)))
    else:
        shop.add("frame", box((-x, -inner, high), (x, inner, top)))
        shop.add_pair("frame", box((-x, inner, bottom), (x, y, top + shop.maybe(0.1, 0.02, 0.08))))
    shop.add("frame", box((-x, -inner, low - board), (x, inner, low)))
    if plinth:
        shop.add("base", box((x - 0.04, -inner, 0), (x - 0.022, inner, plinth)))
    if shop.chance(0.68 if fronts == ["open"] else 0.95):
        rear = 0.007 - x
        shop.add("frame", box((-x, -inner, low), (rear, inner, high)))
    bays = int(np.clip(round(2 * y / shop.between(0.33, 0.9)), 1, 4))
    rows = int(np.clip(round((high - low) / shop.between(0.24, 0.45)), 1, 6))
    if fronts == ["open"] and shop.chance(
        0.4 if y < 0.5 and top < 1.3 else 0.1
    ):  # a bare case, before it is fitted out
        bays, rows = 1, shop.count(1, 2)
    walls, thin = np.linspace(-inner, inner, bays + 1), min(board, 0.018)
    for wall in walls[1:-1]:
        shop.add("frame", box((rear, wall - thin / 2, low), (x, wall + thin / 2, high)))
    levels = np.linspace(low, high, rows + 1)
    levels[1:-1] += shop.maybe(0.3, 0.02, 0.06) * shop.rng.uniform(-1, 1, rows - 1)
    covered = rows if shop.chance(0.75) else shop.count(1, rows)
    for bay, (right, left) in enumerate(pairwise(walls)):
        right, left, front = right + thin / 2 * (bay > 0), left - thin / 2 * (bay < bays - 1), shop.pick(fronts)
        for z in levels[covered if front == "drawers" else 1 : -1]:
            shop.add("shelf", box((rear, right, z - thin / 2), (x - 0.002, left, z + thin / 2)))
        if front == "door":
            _add_doors(shop, x, (right, left), (low, levels[covered]))
        elif front == "drawers":
            _add_drawers(shop, (rear, x), (right, left), (low, levels[covered]))


def _add_doors(shop: Workshop, x: float, span: tuple[float, float], rise: tuple[float, float]) -> None:
    edges = np.linspace(span[0] - 0.008, span[1] + 0.008, 3 if span[1] - span[0] > 0.55 else 2)
    for right, left in pairwise(edges):
        shop.add("door", box((x, right + 0.001, rise[0] - 0.008), (x + 0.018, left - 0.001, rise[1] + 0.008)))


def _add_drawers(
    shop: Workshop, reach: tuple[float, float], span: tuple[float, float], rise: tuple[float, float]
) -> None:
    count = int(np.clip(round((rise[1] - rise[0]) / shop.between(0.16, 0.3)), 1, 5))
    (rear, x), middle = reach, sum(span) / 2
    for low, high in pairwise(np.linspace(*rise, count + 1)):
        front = box((x, span[0] - 0.006, low + 0.002), (x + 0.018, span[1] + 0.006, high - 0.002))
        tray = box((rear + 0.02, span[0], low + 0.01), (x, span[1], low + 0.02))
        pull = box((x + 0.018, middle - 0.05, high - 0.06), (x + 0.04, middle + 0.05, high - 0.045))
        shop.add("drawer", front, tray, pull)


def _add_feet(shop: Workshop, x: float, y: float, probability: float) -> float:
    lift, size = shop.maybe(probability, 0.04, 0.25), shop.between(0.03, 0.06)
    section = shop.section(size)
    for end in (x - size, size - x) if lift else ():
        shop.add_pair("base", shapes.slab(section, 0, lift, (end, y - size)))
    return lift


def cabinet(shop: Workshop) -> None:
    """A cupboard, a chest of drawers, a sideboard or a wardrobe."""
    width, height = shop.pick([((0.22, 0.9), (0.45, 1.3)), ((0.8, 1.8), (0.35, 0.95)), ((0.35, 1.3), (1.2, 2.1))])
    x, y = shop.between(0.09, 0.32), shop.between(*width) / 2
    lift = _add_feet(shop, x, y, 0.35)
    fronts = shop.pick([["door"], ["door"], ["drawers"], ["door", "drawers"], ["door", "door", "drawers", "open"]])
    _add_carcass(shop, x, y, lift, lift + shop.between(*height), fronts)


def stacked_cabinet(shop: Workshop) -> None:
    """Two cases of one depth, the upper one closed: a tallboy, a linen press, a kitchen unit under its drawers."""
    x, y = shop.between(0.15, 0.32), shop.between(0.2, 0.75)
    lift = _add_feet(shop, x, y, 0.25)
    waist, upper = lift + shop.between(0.3, 1.0), shop.pick(["door", "drawers"])
    _add_carcass(shop, x, y, lift, waist, shop.pick([["door"], ["drawers"], ["door", "drawers"], ["open"]]))
    _add_carcass(
        shop, x, y, waist, waist + (shop.between(0.5, 1.2) if upper == "door" else shop.between(0.18, 0.5)), [upper]
    )


def wall_unit(shop: Workshop) -> None:
    """Cases of different heights and depths, side by side with their backs in line."""
    edge = 0.0
    for index in range(shop.count(2, 3)):
        x, y, first = shop.between(0.14, 0.3), shop.between(0.17, 0.42), len(shop.parts)
        fronts = shop.pick([["door"], ["drawers"], ["door", "drawers"], *[["open"]] * 3 * (index > 0)])
        _add_carcass(shop, x, y, 0, shop.between(0.45, 2.0), fronts)
        shop.move(first, rigid(None, (x, edge + y, 0)))
        edge += 2 * y
    shop.move(0, rigid(None, (-0.22, -edge / 2, 0)))


def chest(shop: Workshop) -> None:
    x, y, height = shop.between(0.19, 0.3), shop.between(0.35, 0.6), shop.between(0.4, 0.6)
    lift = _add_feet(shop, x, y, 0.7)
    shop.add("chest_box", box((-x, -y, lift), (x, y, lift + 0.018)))
    shop.add_pair("chest_box", box((-x, y - 0.018, lift + 0.018), (x, y, lift + height)))
    for end in x, 0.018 - x:
        shop.add("chest_box", box((end - 0.018, 0.018 - y, lift + 0.018), (end, y - 0.018, lift + height)))
    shop.add("door", box((-x, -y - 0.015, lift + height), (x + 0.015, y + 0.015, lift + height + 0.022)))


def hutch(shop: Workshop) -> None:
    """A cupboard that carries shallower open shelves."""
    x, y, height = shop.between(0.2, 0.28), shop.between(0.35, 0.7), shop.between(0.7, 0.95)
    _add_carcass(shop, x, y, 0, height, ["door", "drawers"])
    _add_carcass(shop, 0.65 * x, y, height, height + shop.between(0.6, 1.1), ["open"])


def bookcase(shop: Workshop) -> None:
    width, height = shop.pick([((0.18, 1.0), (0.6, 1.3)), ((0.3, 1.5), (0.9, 2.1)), ((0.7, 1.7), (0.2, 0.8))])
    low = height[1] < 1  # a television's bench
    x = shop.between(0.15, 0.36) if low or shop.chance(0.25) else shop.between(0.08, 0.22)
    y = shop.between(*width) / 2
    lift = _add_feet(shop, x, y, 0.45 if low else 0.1)
    _add_carcass(shop, x, y, lift, lift + shop.between(*height), ["open"])


def media_bench(shop: Workshop) -> None:
    """Low and deep, with a shelf half way up, on a plinth or on short feet."""
    x, y, height = shop.between(0.18, 0.45), shop.between(0.45, 0.85), shop.between(0.28, 0.58)
    lift = _add_feet(shop, x, y, 0.4)
    _add_carcass(shop, x, y, lift, lift + height, ["open"])
    if height > 0.35 and not any(part.label == "shelf" for part in shop.parts):
        z = lift + height * shop.between(0.45, 0.62)
        shop.add("shelf", box((-x, 0.015 - y, z), (x - 0.01, y - 0.015, z + 0.018)))


def rack(shop: Workshop, slope: float = 0.0) -> None:
    """Shelves between four posts. With a `slope`, the front posts lean and the shelves narrow."""
    x, y, height = shop.between(0.07, 0.26), shop.between(0.08, shop.pick([0.3, 0.6])), shop.between(0.55, 1.9)
    size, slatted = shop.between(0.015, 0.045), not slope and shop.chance(0.25)
    legs, section = Legs(x, y, height, size, front_splay=slope), shop.section(size)
    for end in (1, -1) if slope or shop.chance(0.85) else (-1,):
        shop.add_pair("frame", shapes.post([legs.at(end, 0), legs.at(end, height)], section))
    count = int(np.clip(round(height / shop.between(0.24, 0.42)) + 1, 3, 6))
    rim, board = shop.maybe(0.5, 0.02, 0.08), shop.between(0.012, 0.03)
    for z in np.linspace(shop.between(0.04, 0.2), height - board - shop.maybe(0.6, 0.03, 0.2), count):
        if slatted:
            bases.add_boards(shop, "shelf", (2 * x, 2 * y - size), z, z + board)
        else:
            shop.add("shelf", box((-x, size / 2 - y, z), legs.at(1, z) + (0, -size / 2, board)))
        if rim:
            bases.add_rails(
                shop, "frame", legs, z + board / 2, outline((0.015, rim)), ends=(1, -1) if rim > 0.05 else ()
            )
    for side in (1, -1) if shop.chance(0.25) else ():
        shop.add(
            "frame", shapes.cylinder(legs.at(-1, 0.25 * height, side), legs.at(-1, 0.75 * height, -side), 0.005, 4)
        )


def ladder_shelf(shop: Workshop) -> None:
    rack(shop, shop.between(0.12, 0.3))
