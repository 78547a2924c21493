"""Chairs, stools, benches and armchairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.results import Array
from part_completion.synthetic import bases, shapes
from part_completion.synthetic.bases import Legs
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import ROUND, SQUARE, outline


@dataclass(frozen=True)
class Back:
    """The surface in which a backrest lies. Across it runs -1 to 1, and up it 0 to 1."""

    x: float
    y: float
    bottom: float
    rise: float
    lean: float
    hollow: float = 0.0  # how far its middle lies behind its edges
    flare: float = 0.0

    def at(self, across: Array | float, up: Array | float) -> Array:
        x = self.x - self.lean * up * self.rise - self.hollow * (1 - across**2)
        return np.stack(
            np.broadcast_arrays(x, across * self.y * (1 + self.flare * up), self.bottom + up * self.rise), -1
        )

    def panel(self, across: tuple[float, float], up: tuple[float, float], thickness: float, arch: float = 0) -> Mesh:
        """A board in the surface; `arch` lowers its upper corners."""
        columns = np.linspace(*across, 7 if self.hollow or arch else 2)[None]
        rows = up[0] + np.linspace(0, up[1] - up[0], 2)[:, None] * (1 - arch * columns**4)
        return shapes.sheet(self.at(columns, rows) - (thickness / 2, 0, 0), (thickness, 0, 0))


def dining_chair(shop: Workshop, width: float | None = None, low: bool = False) -> None:
    """Four legs, the rear two running on as the posts of the back."""
    depth, width = shop.between(0.36, 0.52), width or shop.between(0.36, 0.56)
    tall = width < 0.6 and shop.chance(0.15)
    height, size = shop.between(0.55, 0.8) if tall else shop.between(0.36, 0.48), shop.between(0.02, 0.06)
    if shop.chance(0.08):  # a child's
        height, size = shop.between(0.28, 0.42), shop.between(0.05, 0.09)
    if low:
        depth, height, size = shop.between(0.5, 0.75), shop.between(0.22, 0.38), shop.between(0.035, 0.07)
    splays = shop.maybe(0.3, 0, 0.05), shop.maybe(0.65, 0.01, 0.1), shop.maybe(0.25, 0, 0.05)
    legs, section = Legs((depth - size) / 2, (width - size) / 2, height, size, *splays), shop.section(size)
    rise = shop.between(0.15, 0.4) if tall else shop.between(0.28, 0.6)
    back = Back(-legs.x, legs.y, height, rise, shop.maybe(0.85, 0.03, 0.28), shop.maybe(0.5, 0.01, 0.05))
    bases.add_legs(shop, legs, section, ends=(1,))
    rear = shapes.post([legs.at(-1, 0), legs.at(-1, height), back.at(1, 1)], section)
    thickness = shop.between(0.012, 0.03) if shop.chance(0.7) else shop.between(0.04, 0.11)
    upholstered = size > 0.035 and shop.chance(0.2)
    thickness = shop.between(0.05, 0.12) if upholstered else thickness
    shop.add_pair("leg", rear, above=(height + thickness, "back"))
    apron = shop.between(0.025, 0.08)
    bases.add_rails(shop, "seat", legs, height - apron / 2, outline((0.6 * size, apron)))
    seat = depth - size + shop.maybe(0.5, 0, 0.03), width + shop.maybe(0.3, 0, 0.03)
    if thickness < 0.03 and shop.chance(0.2):
        bases.add_boards(shop, "seat", (depth - size, width - size), height, height + thickness)
    else:
        shape = outline(seat, shop.pick([SQUARE, SQUARE, 8, 5]))
        shop.add("seat", shapes.slab(shape, height, height + thickness, ((seat[0] - depth) / 2 + size, 0)))
    if tall or shop.chance(0.55):
        bases.add_stretchers(shop, legs)
    if upholstered:
        shop.add("back", back.panel((-1, 1), (shop.maybe(0.6, 0.2, 0.5), 1), shop.between(0.05, 0.1)))
    else:
        _fill_back(shop, back, 1 - size / 2 / legs.y)
    if shop.chance(0.55 if width > 0.6 else 0.22):
        _add_arms(shop, back, legs.x, section)


def lounge_chair(shop: Workshop) -> None:
    dining_chair(shop, shop.between(0.55, 0.8), low=True)


def bench(shop: Workshop) -> None:
    if shop.chance(0.6):
        dining_chair(shop, shop.between(0.65, 1.4))
        return
    depth, width, height = shop.between(0.25, 0.38), shop.between(0.8, 1.5), shop.between(0.36, 0.46)
    shop.add("seat", shapes.slab(outline((depth, width)), height, height + shop.between(0.02, 0.06)))
    size, splay = shop.between(0.03, 0.055), shop.maybe(0.5, 0.02, 0.06)
    legs = Legs(0.4 * depth, width * shop.between(0.36, 0.47), height, size, splay, splay, splay)
    bases.add_legs(shop, legs, shop.section(size))
    bases.add_rails(shop, "seat", legs, height - 0.025, outline((0.02, 0.05)))
    if shop.chance(0.5):
        bases.add_stretchers(shop, legs)


def _fill_back(shop: Workshop, back: Back, edge: float) -> None:
    """What spans the posts: a panel, a ladder, slats, a splat or a cross."""
    style, thickness = shop.pick(["panel", "ladder", "slats", "slats", "splat", "cross"]), shop.between(0.012, 0.025)
    span, crest = (-edge, edge), 1 - min(0.45, shop.between(0.035, 0.12) / back.rise)
    if style == "panel":
        shop.add("back", back.panel(span, (shop.maybe(0.7, 0.1, 0.65), 1), thickness * shop.pick([1, 1, 2.5, 4])))
        return
    shop.add("back", back.panel(span, (crest, 1), thickness))
    if style == "ladder":
        count = shop.count(1, 4) if shop.chance(0.7) else shop.count(5, 8)
        for low in np.linspace(shop.between(0.15, 0.5), crest, count + 1)[:-1]:
            shop.add("back", back.panel(span, (low, low + min(1 - crest, max(0.3 / count, 0.08))), thickness))
        return
    low = shop.maybe(0.6, 0.15, 0.3)
    if low:
        shop.add("back", back.panel(span, (low - 0.08, low), thickness))
    if style == "cross":
        for side in edge, -edge:
            shop.add("back", shapes.sweep([back.at(side, low), back.at(-side, crest)], outline((thickness, 0.03))))
        return
    count = 1 if style == "splat" else min(9, round(shop.count(2, 6) * back.y / 0.2))
    half = shop.between(0.15, 0.65) / (count + 1)
    for centre in np.linspace(-1, 1, count + 2)[1:-1]:
        shop.add("back", back.panel((centre - half, centre + half), (low, crest), 0.7 * thickness))


def _add_arms(shop: Workshop, back: Back, front: float, section: Array) -> None:
    rear = back.at(1, min(0.95, shop.between(0.17, 0.27) / back.rise))
    elbow, foot = np.array([front, rear[1], rear[2]]), np.array([front, back.y, back.bottom])
    if shop.chance(0.35):
        shop.add_pair("left_arm", shapes.sweep(shapes.rounded([rear, elbow, foot], 0.08), section))
        return
    shop.add_pair("left_arm", shapes.post([foot, elbow], section))
    rest = outline((shop.between(0.035, 0.08), shop.between(0.018, 0.04)))
    shop.add_pair("left_arm", shapes.sweep([rear, elbow + (shop.between(0.01, 0.06), 0, 0)], rest))


def _add_shell(shop: Workshop, height: float, padded: bool) -> tuple[float, float]:
    """A seat and a back that rest on any base. Returns the seat's depth and width."""
    depth, width = shop.between(0.38, 0.56), shop.between(0.38, 0.6 if padded else 0.56)
    thickness = shop.between(0.04, 0.14) if padded else shop.between(0.008, 0.025)
    if padded:
        shop.add(
            "seat", shapes.cushion((-depth / 2, -width / 2, height), (depth / 2, width / 2, height + thickness), 4)
        )
    else:
        shop.add("seat", shapes.slab(outline((depth, width), shop.between(2.8, 8)), height, height + thickness))
    rise = shop.between(0.3, 0.8 if padded else 0.5) * (0.6 if height > 0.6 else 1)
    hollow, lean = shop.between(0.01, 0.07 if padded else 0.14), shop.between(0.03, 0.3)
    y = width / 2 * shop.between(0.8, 1)
    back = Back(hollow - depth / 2 + 0.01, y, height + thickness / 2, rise, lean, hollow, shop.between(-0.25, 0.12))
    gap = shop.maybe(0.5, 0.15, 0.55)
    if not padded and shop.chance(0.25):
        shop.add("back", back.panel((-1, 1), (0.82, 1), 0.02))
        for across in np.linspace(-0.9, 0.9, shop.count(4, 8)):
            shop.add("back", shapes.cylinder(back.at(across, 0), back.at(across, 0.83), 0.008, 6))
    else:
        shop.add("back", back.panel((-1, 1), (gap, 1), 0.8 * thickness, shop.maybe(0.7, 0.05, 0.35)))
        for across in shop.pick([[0.0], [-0.7, 0.7]]) if gap else []:
            half = 0.08 if across else 0.16
            shop.add("back", back.panel((across - half, across + half), (0, gap + 0.02), 0.022))
    if shop.chance(0.3 if padded else 0.15):
        _add_arms(
            shop, back, depth * shop.between(0.15, 0.4), shop.section(shop.between(0.02, 0.06 if padded else 0.04))
        )
    elif padded and shop.chance(0.4):
        top, y = height + thickness + shop.between(0.14, 0.24), width / 2
        shop.add_pair("left_arm", shapes.post([[0, y - 0.01, height], [0, y + 0.04, top]], outline((0.05, 0.025))))
        shop.add_pair("left_arm", shapes.cushion((-0.12, y, top), (0.14, y + 0.08, top + 0.03)))
    return depth, width


def shell_chair(shop: Workshop) -> None:
    height = shop.between(0.6, 0.76) if shop.chance(0.12) else shop.between(0.38, 0.47)
    depth, width = _add_shell(shop, height, shop.chance(0.35))
    size, inset, splay = (
        shop.between(0.014, 0.045 if shop.chance(0.9) else 0.1),
        shop.between(0.62, 0.85) / 2,
        shop.between(0.01, 0.11),
    )
    legs = Legs(depth * inset, width * inset, height, size, splay * 0.8, splay * 1.2, splay * shop.between(0.3, 1))
    bases.add_legs(shop, legs, shop.section(size))
    if shop.chance(0.5):
        bases.add_rails(shop, "seat", legs, height - 0.015, outline((0.7 * size, 0.03)))
    if height > 0.5 or shop.chance(0.3):
        bases.add_stretchers(shop, legs)


def windsor_chair(shop: Workshop) -> None:
    """A rounded seat on splayed legs, and a back that wraps around it: spindles under a rail, or a tub."""
    tall, radius = shop.chance(0.2), shop.between(0.18, 0.27)
    height = shop.between(0.5, 0.76) if tall else shop.between(0.38, 0.46)
    top = height + shop.between(0.02, 0.06)
    shop.add("seat", shapes.slab(outline((2 * radius, 2.05 * radius), shop.between(2, 4.5)), height, top))
    size, splay, inset = shop.between(0.018, 0.045), shop.between(0.02, 0.1), radius * shop.between(0.58, 0.75)
    legs = Legs(inset, inset, height, size, splay, 1.3 * splay, splay)
    bases.add_legs(shop, legs, outline((size, size), ROUND, 8))
    if tall or shop.chance(0.65):
        bases.add_stretchers(shop, legs)
    wrap, flare, lean = shop.between(0.6, 1.8), shop.between(0, 0.25), shop.between(0, 0.08)
    rise = shop.between(0.15, 0.33) if tall or wrap > 1.3 else shop.between(0.28, 0.55)

    def at(angles: Array, up: float) -> Array:
        reach = (radius - 0.015) * (1 + flare * up)
        return np.column_stack(
            [-reach * np.cos(angles) - lean * up, reach * np.sin(angles), 0 * angles + top + rise * up]
        )

    tub, arc = shop.chance(0.25), np.linspace(-wrap, wrap, 9)
    low = 0 if tub else 1 - min(0.6, shop.between(0.03, 0.15) / rise)
    band, outward = np.stack([at(arc, low), at(arc, 1)]), np.column_stack([-np.cos(arc), np.sin(arc), 0 * arc])
    shop.add("back", shapes.sheet(band, outward[::-1] * shop.between(0.015, 0.08 if tub else 0.03)))
    spindles = np.linspace(-0.9 * wrap, 0.9 * wrap, 0 if tub else shop.count(2, 9))
    for foot, head in zip(at(spindles, 0), at(spindles, low), strict=True):
        shop.add("back", shapes.cylinder(foot, head, 0.006 + 0.02 / len(spindles), 6))


def bentwood_chair(shop: Workshop) -> None:
    """A reclining seat slung between two bent frames, each an arm, a leg and a runner."""
    x, y, height = shop.between(0.24, 0.34), shop.between(0.24, 0.32), shop.between(0.26, 0.38)
    back = Back(-x, y - 0.015, height - 0.05, shop.between(0.5, 0.75), shop.between(0.25, 0.5))
    thickness, arm = shop.between(0.02, 0.1), height + shop.between(0.14, 0.24)
    edges = [[[along, side * back.y, z] for side in (-1, 1)] for along, z in ((-x, back.bottom), (x, height))]
    shop.add("seat", shapes.sheet(np.array(edges), (0, 0, thickness)))
    if thickness > 0.04:
        shop.add("back", back.panel((-1, 1), (0, 1), thickness))
    else:
        shop.add_pair("back", back.panel((0.85, 1), (0, 1), thickness))
        _fill_back(shop, back, 0.85)
    rear = -x - shop.between(0.05, 0.15)
    path = shapes.rounded([[rear, y, arm - 0.05], [x, y, arm], [x + 0.03, y, 0.012], [rear, y, 0.012]], 0.1)
    shop.add_pair("leg", shapes.sweep(path, outline((shop.between(0.03, 0.06), 0.024))), above=(height, "left_arm"))
    shop.add("stretcher", shapes.box((rear + 0.05, -y, 0), (rear + 0.1, y, 0.024)))


def swivel_chair(shop: Workshop) -> None:
    height = shop.between(0.36, 0.52)
    _add_shell(shop, height, shop.chance(0.85))
    if shop.chance(0.15):
        bases.add_pedestal(shop, "surface_base", "surface_base", shop.between(0.18, 0.28), height)
    else:
        castors = "star_base" if shop.chance(0.85) else None
        bases.add_star(shop, "star_base", "star_base", shop.between(0.25, 0.36), height, castors)


def cantilever_chair(shop: Workshop, sled: bool = False) -> None:
    height, size = shop.between(0.32, 0.46), shop.between(0.02, 0.03)
    depth, width = _add_shell(shop, height, shop.chance(0.6))
    x, y, low, high = 0.45 * depth, 0.44 * width, size / 2, height - size / 2
    path = [[-x, y, high], [x, y, high], [x + 0.02, y, low], [-x - shop.between(0.03, 0.15), y, low]]
    section = shop.section(size) * (shop.pick([1, 1, 2.2]), 1)
    shop.add_pair("leg", shapes.sweep(shapes.rounded([*path, path[0]] if sled else path, 0.07), section))
    if not sled:
        shop.add("stretcher", shapes.sweep(np.multiply(path[3], [(1, -1, 1), (1, 1, 1)]), shop.section(size)))


def tube_chair(shop: Workshop) -> None:
    """A stacking chair: each pair of legs is one tube, bent into an arch under the seat."""
    height, size, splay = shop.between(0.38, 0.48), shop.between(0.014, 0.03), shop.between(0, 0.09)
    depth, width = _add_shell(shop, height, shop.chance(0.4))
    legs = Legs(
        depth * shop.between(0.33, 0.47),
        width * shop.between(0.38, 0.5),
        height - size / 2,
        size,
        splay,
        splay,
        splay / 2,
    )
    path = [legs.at(end, z) for end, z in ((1, 0), (1, legs.height), (-1, legs.height), (-1, 0))]
    shop.add_pair("leg", shapes.sweep(shapes.rounded(path, shop.between(0.03, 0.1)), shop.section(size)))


def sled_chair(shop: Workshop) -> None:
    cantilever_chair(shop, sled=True)


def rocking_chair(shop: Workshop) -> None:
    dining_chair(shop)
    feet = np.vstack([part.mesh.vertices for part in shop.parts if part.label == "leg"])
    feet = feet[feet[:, 2] < 1e-6]
    front, rear, y = feet[:, 0].max(), feet[:, 0].min(), feet[:, 1].max() - 0.015
    x = np.linspace(rear - shop.between(0.12, 0.3), front + shop.between(0.03, 0.12), 8)
    path = np.column_stack([x, np.full(8, y), shop.between(0.25, 0.5) * (x - front) * (x - rear) - 0.01])
    shop.add_pair("leg", shapes.sweep(path, outline((0.03, 0.035))))


def folding_chair(shop: Workshop) -> None:
    height, y, x = shop.between(0.42, 0.48), shop.between(0.19, 0.24), shop.between(0.18, 0.27)
    size, lean, rise = shop.between(0.02, 0.035), shop.between(0.45, 0.6), shop.between(0.3, 0.42)
    back, section = Back(x - lean * height - 0.05, y, height, rise, lean * 0.7), shop.section(size)
    shop.add_pair(
        "leg", shapes.post([np.array([x, y, 0]), back.at(1, 0), back.at(1, 1)], section), above=(height + 0.02, "back")
    )
    shop.add_pair("leg", shapes.post([[-x - 0.05, y - size, 0], [shop.between(0, 0.15), y - size, height]], section))
    shop.add("seat", shapes.box((-0.15, size / 2 - y, height), (0.22, y - size / 2, height + 0.02)))
    shop.add("back", back.panel((-1, 1), (shop.between(0.45, 0.7), 1), 0.015))
    for end, half in (x - 0.03, y), (-x - 0.02, y - size):
        shop.add("stretcher", shapes.sweep([[end, -half, 0.06], [end, half, 0.06]], section * 0.8))


def armchair(shop: Workshop) -> None:
    """Upholstered: a club chair, a wing chair or a sofa."""
    x, y = shop.between(0.26, 0.42), shop.between(0.5, 0.95) if shop.chance(0.3) else shop.between(0.22, 0.33)
    lift, height, arm = shop.between(0.03, 0.26), shop.between(0.38, 0.5), shop.between(0.06, 0.22)
    thickness, rise = shop.between(0.08, 0.28), shop.between(0.28, 0.7 if y < 0.5 else 0.5)
    if y < 0.5 and shop.chance(0.25):  # for dining
        x, lift, arm, thickness = 0.8 * x, height - shop.between(0.07, 0.16), 0.02 + arm / 5, 0.02 + thickness / 4
    shop.add("seat", shapes.cushion((-x, -y, lift), (x, y, height), 12))
    outer = y + arm * shop.between(0, 0.8)
    hollow, lean = shop.maybe(0.5, 0.02, 0.08), shop.between(0.03, 0.25)
    back = Back(hollow - x - thickness * 0.3, outer, lift, height + rise - lift, lean, hollow)
    shop.add("back", back.panel((-1, 1), (0, 1), thickness, shop.maybe(0.6, 0.03, 0.15)))
    if shop.chance(0.88):
        top = height + shop.between(0.1, 0.25)
        shop.add_pair(
            "left_arm", shapes.cushion((-x - 0.05, y - 0.01, lift), (x - shop.between(0, 0.1), y + arm, top), 8)
        )
        if rise > 0.45 and shop.chance(0.6):
            path = [back.at(1, up) + (0.1, 0, 0) for up in ((top - lift) / back.rise - 0.03, 0.8, 0.97)]
            shop.add_pair("back", shapes.post(path, outline((0.26, 0.08), 3, 8), [0.8, 1.1, 0.7]))
    size = shop.between(0.035, 0.06)
    bases.add_legs(shop, Legs(x - 0.06, y - 0.04, lift + 0.005, size, 0.02, 0.03), shop.section(size))


def stool(shop: Workshop) -> None:
    height, width = shop.pick([shop.between(0.38, 0.5), shop.between(0.55, 0.8)]), shop.between(0.27, 0.4)
    squareness, size = shop.pick([ROUND, ROUND, 5, SQUARE]), shop.between(0.02, 0.045)
    if shop.chance(0.15):
        height, size = shop.between(0.22, 0.4), shop.between(0.04, 0.09)
    across = width * (1 if squareness == ROUND else shop.between(1, 1.3))
    shop.add("seat", shapes.slab(outline((width, across), squareness), height, height + shop.between(0.018, 0.06)))
    if squareness != ROUND:
        splay = shop.maybe(0.7, 0.02, 0.07)
        legs = Legs(0.38 * width, 0.38 * across, height, size, splay, splay, splay)
        bases.add_legs(shop, legs, shop.section(size))
        bases.add_rails(shop, "seat", legs, height - 0.025, outline((0.02, 0.05)))
        bases.add_stretchers(shop, legs)
    elif shop.chance(0.2):
        bases.add_pedestal(shop, "surface_base", "surface_base", 0.55 * width, height)
    elif height > 0.5 and shop.chance(0.25):
        hub = height - shop.between(0.08, 0.22)
        shop.add("leg", shapes.cylinder((0, 0, 0.5 * hub), (0, 0, height), 0.018, 8))
        bases.add_radial_legs(shop, 0.06, hub, size, splay=shop.between(0.14, 0.24))
    else:
        bases.add_radial_legs(shop, width * shop.between(0.25, 0.42), height, size, shop.maybe(0.9, 0.05, 0.2) * height)


def step_stool(shop: Workshop) -> None:
    """A seat with a tread before it, on four legs or between two boards."""
    x, y, height = shop.between(0.09, 0.15), shop.between(0.17, 0.24), shop.between(0.3, 0.6)
    size, front = shop.between(0.015, 0.04), shop.between(0.1, 0.22)
    legs = Legs(x - size / 2, y - size / 2, height, size, front, shop.between(0, 0.06), shop.maybe(0.5, 0, 0.03))
    shop.add("seat", shapes.slab(outline((2 * x, 2 * y)), height, height + 0.02))
    tread = legs.at(1, height / 2)
    shop.add("stretcher", shapes.box(tread * (1, -1, 1) + (0.04, 0, 0), tread + (-0.14, 0, 0.02)))
    if shop.chance(0.3):
        corners = [[legs.at(end, z) for end in (-1, 1)] for z in (0, height)]
        shop.add_pair("leg", shapes.sheet(np.array(corners), (0, 0.018, 0)))
    else:
        section = shop.section(size)
        bases.add_legs(shop, legs, section)
        bases.add_rails(shop, "stretcher", legs, height / 2 - size / 2, section, ends=(-1,))
