"""Beds. The foot is towards x."""

from __future__ import annotations

import numpy as np

from part_completion.synthetic import shapes
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import box, cushion, outline


def _add_berth(shop: Workshop, x: float, y: float, low: float, high: float) -> None:
    """Side rails, a deck, and mostly a mattress with pillows."""
    shop.add_pair("side_surface", box((-x, y, low), (x, y + 0.025, high)))
    shop.add("horizontal_surface", box((-x, -y, high - 0.05), (x, y, high - 0.03)))
    if shop.chance(0.92):
        top = high + shop.between(0.08, 0.28)
        shop.add("sleep_area", cushion((-x, -y, high - 0.03), (x, y, top), 20))
        for centre in ([0.0] if y < 0.6 else [-y / 2, y / 2]) if shop.chance(0.7) else []:
            shop.add("sleep_area", cushion((0.05 - x, centre - 0.28, top), (0.48 - x, centre + 0.28, top + 0.12), 4))


def _add_end(shop: Workshop, x: float, y: float, low: float, top: float, barred: bool) -> None:
    """A headboard or a footboard between two posts."""
    size = shop.between(0.04, 0.07)
    x += np.sign(x) * size / 2
    shop.add_pair("frame_base", shapes.slab(outline((size, size)), 0, top, (x, y + size / 2)))
    barred = barred and top - low > 0.35
    for bottom, upper in [(low, low + 0.15), (top - 0.06, top)] if barred else [(low, top)]:
        shop.add("side_surface", box((x - size / 3, -y, bottom), (x + size / 3, y, upper)))
    for along in np.linspace(-y, y, shop.count(5, 9))[1:-1] if barred else []:
        shop.add("side_surface", shapes.slab(outline((0.02, 0.04)), low + 0.15, top - 0.06, (x, along)))


def bed(shop: Workshop) -> None:
    x, y, low = shop.between(0.85, 1.08), shop.between(0.38, 0.95), shop.between(0.02, 0.25)
    high, barred = low + shop.between(0.1, 0.25), shop.chance(0.35)
    _add_berth(shop, x, y, low, high)
    _add_end(shop, -x, y, low, high + shop.maybe(0.85, 0.3, 0.85), barred)
    _add_end(shop, x, y, low, high + shop.maybe(0.4, 0.1, 0.4), barred)


def bunk_bed(shop: Workshop) -> None:
    x, y, upper = shop.between(0.9, 1.05), shop.between(0.38, 0.55), shop.between(1.05, 1.4)
    for low in 0.18, upper:
        _add_berth(shop, x, y, low, low + 0.14)
        for end in x, -x - 0.05:
            shop.add("side_surface", box((end, -y, low), (end + 0.05, y, low + 0.4)))
    for end in x + 0.025, -x - 0.025:
        shop.add_pair("frame_base", shapes.slab(outline((0.05, 0.05)), 0, upper + 0.45, (end, y + 0.025)))
    shop.add_pair("side_surface", box((-x, y, upper + 0.33), (x, y + 0.025, upper + 0.4)))


def day_bed(shop: Workshop) -> None:
    x, y, low, top = shop.between(0.9, 1.05), shop.between(0.38, 0.5), shop.between(0.03, 0.2), shop.between(0.65, 0.9)
    barred = shop.chance(0.5)
    _add_berth(shop, x, y, low, low + 0.2)
    for end in x, -x:
        _add_end(shop, end, y, low, top, barred)
    shop.add("side_surface", box((-x, y, low + 0.2), (x, y + 0.025, top)))
