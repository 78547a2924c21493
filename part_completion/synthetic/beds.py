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


def _add_guards(shop: Workshop, head: float, foot: float, y: float, low: float, top: float) -> None:
    """Along both sides: a panel, or bars under a rail."""
    barred = shop.chance(0.5)
    shop.add_pair("side_surface", box((head, y, top - 0.05 if barred else low), (foot, y + 0.025, top)))
    for along in np.arange(head + 0.02, foot, shop.between(0.09, 0.3)) if barred else []:
        shop.add_pair("side_surface", shapes.slab(outline((0.03, 0.02)), low, top - 0.05, (along, y + 0.012)))


def _half_size(shop: Workshop) -> tuple[float, float]:
    """Of a single or a double mattress."""
    return shop.between(0.85, 1.08), shop.between(0.36, 0.55) if shop.chance(0.55) else shop.between(0.6, 0.95)


def bed(shop: Workshop) -> None:
    """Its footboard may be anything up to as high as its headboard."""
    (x, y), low = _half_size(shop), shop.between(0.02, 0.3)
    high, barred, rise = low + shop.between(0.08, 0.28), shop.chance(0.4), shop.maybe(0.9, 0.25, 0.85)
    _add_berth(shop, x, y, low, high)
    _add_end(shop, -x, y, low, high + rise, barred)
    _add_end(shop, x, y, low, high + rise * min(1, shop.maybe(0.65, 0.2, 1.3)), barred)


def cot(shop: Workshop) -> None:
    """Fenced on all four sides; or, for an older child or a patient, along a part of each long one."""
    x, y, low = shop.between(0.6, 1.05), shop.between(0.3, 0.52), shop.between(0.04, 0.35)
    high, rise, barred = low + shop.between(0.08, 0.22), shop.between(0.3, 0.65), shop.chance(0.5)
    _add_berth(shop, x, y, low, high)
    for end in x, -x:
        _add_end(shop, end, y, low, high + rise, barred)
    foot = x if shop.chance(0.65) else x * shop.between(-0.2, 0.4)
    _add_guards(shop, -x, foot, y, high, high + rise * min(1, shop.between(0.6, 1.3)))


def divan(shop: Workshop) -> None:
    """A mattress on an upholstered base or a platform, perhaps under a duvet."""
    (x, y), lift, ledge = _half_size(shop), shop.between(0.03, 0.2), shop.maybe(0.4, 0.03, 0.15)
    deck, size = lift + shop.between(0.06, 0.3), shop.between(0.04, 0.1)
    for end in x - 0.1, 0.1 - x:
        shop.add_pair("frame_base", shapes.slab(shop.section(size), 0, lift, (end, y - 0.08)))
    shop.add("horizontal_surface", box((-x, -y - ledge, lift), (x + ledge, y + ledge, deck)))
    top = deck + shop.between(0.14, 0.32)
    shop.add("sleep_area", cushion((-x, -y, deck), (x, y, top), 20))
    if shop.chance(0.5):
        shop.add("sleep_area", cushion((0.5 - x, -y - 0.05, deck), (x + 0.04, y + 0.05, top + 0.06), 8))
    if shop.chance(0.7):
        rear, rise = -x - shop.between(0.04, 0.14), shop.between(0.2, 0.8)
        shop.add("side_surface", cushion((rear, -y - ledge, lift), (-x, y + ledge, top + rise), 20))


def tall_bed(shop: Workshop) -> None:
    """A four-poster, or a single berth raised on its posts."""
    (x, y), raised = _half_size(shop), shop.chance(0.5)
    low = shop.between(0.5, 1.4) if raised else shop.between(0.1, 0.3)
    high, barred = low + shop.between(0.1, 0.22), shop.chance(0.5)
    _add_berth(shop, x, y, low, high)
    for end in x, -x:
        _add_end(shop, end, y, low, high + 0.4, barred)
    if raised:
        _add_guards(shop, -x, x, y, high, high + 0.4)
        return
    top = shop.between(1.5, 2.1)
    for end in x + 0.025, -x - 0.025:
        shop.add_pair("frame_base", shapes.slab(outline((0.05, 0.05)), high + 0.4, top, (end, y + 0.025)))
        shop.add("side_surface", box((end - 0.02, -y, top - 0.05), (end + 0.02, y, top)))
    shop.add_pair("side_surface", box((-x, y, top - 0.05), (x, y + 0.04, top)))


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
