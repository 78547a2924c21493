"""What chairs, tables and cabinets stand on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, rigid
from part_completion.results import Array
from part_completion.synthetic import shapes
from part_completion.synthetic.product import Workshop
from part_completion.synthetic.shapes import ROUND, SQUARE, outline


@dataclass(frozen=True)
class Legs:
    """Four legs whose heads are centred on (±x, ±y, height). Their feet lie further out by the splays."""

    x: float
    y: float
    height: float
    size: float
    front_splay: float = 0.0
    rear_splay: float = 0.0
    side_splay: float = 0.0

    def at(self, end: int, z: float, side: int = 1) -> Array:
        """The centre of a leg at a height; `end` is 1 for the front and -1 for the rear."""
        drop = 1 - z / self.height
        splay = self.front_splay if end > 0 else self.rear_splay
        return np.array([end * (self.x + drop * splay), side * (self.y + drop * self.side_splay), z])


def add_legs(shop: Workshop, legs: Legs, section: Array, ends: tuple[int, ...] = (1, -1)) -> None:
    """Straight, tapered, turned or bowed legs."""
    heights, scales, bow = np.array([0, legs.height]), np.array([1 - shop.maybe(0.35, 0.2, 0.5), 1]), 0.0
    if legs.height > 0.3 and shop.chance(0.12):
        heights, bow = np.linspace(0, legs.height, 7), shop.maybe(0.5, 0.01, 0.035)
        scales = np.append(shop.rng.uniform(0.6, 1.2, 5), [1, 1])
    for end in ends:
        path = np.array([legs.at(end, z) for z in heights])
        path[:, :2] += bow * np.outer(-np.sin(2 * np.pi * heights / legs.height), (end, 1))
        shop.add_pair("leg", shapes.post(path, section, scales))


def rail(start: Array, end: Array, section: Array, inset: float) -> Mesh:
    """A rail between the faces of two posts, given their centres and half their thickness."""
    step = (end - start) * min(0.4, inset / np.linalg.norm(end - start))
    return shapes.sweep([start + step, end - step], section)


def add_rails(
    shop: Workshop,
    label: str,
    legs: Legs,
    z: float,
    section: Array,
    sides: bool = True,
    ends: tuple[int, ...] = (1, -1),
) -> None:
    if sides:
        shop.add_pair(label, rail(legs.at(-1, z), legs.at(1, z), section, legs.size / 2))
    for end in ends:
        shop.add(label, rail(legs.at(end, z, -1), legs.at(end, z), section, legs.size / 2))


def add_stretchers(shop: Workshop, legs: Legs) -> None:
    """Rails between the legs, in one of the usual patterns."""
    z, thickness = legs.height * shop.between(0.04, 0.6), legs.size * shop.between(0.5, 0.8)
    section = shop.section(thickness) * (1, shop.pick([1, 1, 1.5, 2]))
    pattern = shop.pick(["ring", "ring", "staggered", "sides", "ends", "h", "h", "u", "cross"])
    if pattern == "cross":
        for side in 1, -1:
            shop.add("stretcher", rail(legs.at(-1, z, -side), legs.at(1, z, side), section, legs.size / 2))
        return
    ends = {"ring": (1, -1), "ends": (1, -1), "u": (shop.pick([1, -1]),)}.get(pattern, ())
    add_rails(shop, "stretcher", legs, z, section, pattern != "ends", ends)
    if pattern == "staggered":
        add_rails(shop, "stretcher", legs, z + shop.between(0.1, 0.25) * legs.height, section, False)
    if pattern == "h":
        left = (legs.at(1, z) + legs.at(-1, z)) / 2
        shop.add("stretcher", rail(left * (1, -1, 1), left, section, thickness / 2))


def add_radial_legs(shop: Workshop, radius: float, height: float, size: float, splay: float) -> None:
    """Three or four splayed legs under something round, perhaps tied by a ring or by rails."""
    count, section = shop.pick([3, 4, 4]), shop.section(size)
    turns = [rigid(about_z(2 * np.pi * (i + 0.5) / count)) for i in range(count)]
    leg = shapes.post([[radius + splay, 0, 0], [radius, 0, height]], section, [shop.between(0.6, 1.15), 1])
    for turn in turns:
        shop.add("leg", leg.moved(turn))
    share = shop.between(0.05, 0.55)
    joint = np.array([radius + splay * (1 - share), 0, share * height])
    if shop.chance(0.2):
        ring = np.array([about_z(angle) @ joint for angle in np.linspace(0, 2 * np.pi, 17)])
        shop.add("stretcher", shapes.sweep(ring, section * 0.6))
    elif shop.chance(0.5):
        other = about_z(2 * np.pi / count) @ joint if shop.chance(0.6) else joint * (0, 0, 1)
        for turn in turns:
            shop.add("stretcher", rail(joint, other, section * 0.7, size / 4).moved(turn))


def add_star(shop: Workshop, column: str, foot: str, radius: float, height: float, castors: str | None) -> None:
    """A column on three to five spokes."""
    count = shop.pick([5, 5, 5, 4] if castors else [3, 4, 4])
    lift, thickness = 0.055 if castors else 0.0, shop.between(0.025, 0.05)
    hub = min(lift + thickness / 2 + shop.maybe(0.8, 0.01, 0.1 if castors else 0.25), 0.6 * height)
    shop.add(column, shapes.cylinder((0, 0, max(hub - 0.04, 0)), (0, 0, height), shop.between(0.02, 0.045), 10))
    spoke = shapes.sweep([[0.02, 0, hub], [radius, 0, lift + thickness / 2]], shop.section(thickness))
    wheel = shapes.cylinder((radius - 0.01, -0.022, 0.03), (radius - 0.01, 0.022, 0.03), 0.03, 8)
    start = shop.between(0, 2 * np.pi) if castors else shop.pick([0, np.pi / count])
    for i in range(count):
        turn = rigid(about_z(start + 2 * np.pi * i / count))
        shop.add(foot, spoke.moved(turn))
        if castors:
            shop.add(castors, wheel.moved(turn))


def add_pedestal(shop: Workshop, column: str, foot: str, radius: float, height: float) -> None:
    """A column on a plate or a trumpet foot."""
    plate, stem = shop.between(0.012, 0.05), shop.between(0.04, 0.12 if shop.chance(0.7) else radius)
    section = outline((2 * radius, 2 * radius), shop.pick([ROUND, ROUND, SQUARE]), 16)
    rise = plate + shop.maybe(0.4, 0.03, 0.2) * height + 0.002
    shop.add(foot, shapes.post(np.outer([0, plate, rise], (0, 0, 1)), section, [1, 1, stem / radius / 2]))
    shop.add(column, shapes.slab(section * stem / radius / 2, rise, height))


def add_boards(shop: Workshop, label: str, size: tuple[float, float], bottom: float, top: float) -> None:
    """A level panel of slats, held together by two battens."""
    along = shop.count(0, 1)
    count, length = int(np.clip(size[along] / shop.between(0.06, 0.14), 3, 9)), size[1 - along]
    width, order = size[along] / count - shop.between(0.004, 0.025), 1 - 2 * along
    slats = [((width, length), (centre, 0.0)) for centre in np.linspace(-1, 1, count) * (size[along] - width) / 2]
    battens = [((size[along], 0.03), (0.0, side * (length / 2 - 0.015))) for side in (1, -1)]
    boards = [shapes.slab(outline(each[::order]), bottom, top, middle[::order]) for each, middle in slats + battens]
    shop.add(label, *boards)
