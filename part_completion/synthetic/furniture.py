"""Random furniture, made of labelled pieces."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.synthetic import beds, bins, chairs, others, storage, tables
from part_completion.synthetic.product import Part, Product, Workshop

__all__ = ["FAMILIES", "HELD_OUT", "Part", "Product", "generate"]
Family = Callable[[Workshop], None]

# Each category's families, and how often each is drawn.
FAMILIES: dict[str, dict[Family, float]] = {
    "chair": {
        chairs.dining_chair: 8,
        chairs.shell_chair: 3.5,
        chairs.windsor_chair: 2.5,
        chairs.swivel_chair: 3,
        chairs.armchair: 3.5,
        chairs.stool: 3,
        chairs.step_stool: 0.7,
        chairs.bench: 1.3,
        chairs.lounge_chair: 1.6,
        chairs.cantilever_chair: 1.6,
        chairs.tube_chair: 1.2,
        chairs.bentwood_chair: 0.7,
        chairs.rocking_chair: 0.9,
        chairs.folding_chair: 0.6,
    },
    "table": {
        tables.leg_table: 6,
        tables.long_table: 3,
        tables.round_table: 3.5,
        tables.trestle_table: 2,
        tables.desk: 1.8,
        tables.box_table: 0.8,
        tables.panelled_table: 1.3,
    },
    "cabinet": {storage.cabinet: 9, storage.stacked_cabinet: 3.5, storage.wall_unit: 1.5, storage.chest: 0.8},
    "bookshelf": {storage.bookcase: 2.3, storage.media_bench: 0.5, storage.rack: 1},
    "bed": {beds.bed: 6, beds.cot: 3.5, beds.divan: 1.5, beds.tall_bed: 0.8, beds.bunk_bed: 0.7},
    "bin": {bins.waste_bin: 5, bins.kitchen_bin: 3.5, bins.wheelie_bin: 1.2, bins.street_bin: 0.8},
    "other": {
        others.cartons: 3,
        others.heap: 2,
        others.turned: 1,
        others.person: 1,
        others.building: 2,
        others.sticks: 1,
        others.fixtures: 4,
        others.jumble: 3,
    },
}
# Families that training never sees, for measuring how far it carries.
HELD_OUT: dict[str, Family] = {
    "chair": chairs.sled_chair,
    "table": tables.cross_table,
    "cabinet": storage.hutch,
    "bookshelf": storage.ladder_shelf,
    "bed": beds.day_bed,
    "bin": bins.swing_bin,
}


def generate(category: str, rng: np.random.Generator, family: Family | None = None) -> Product:
    """A random product of one of the categories in FAMILIES, and of any of its families unless one is given."""
    if family is None:
        shares = np.array(list(FAMILIES[category].values()))
        family = list(FAMILIES[category])[rng.choice(len(shares), p=shares / shares.sum())]
    shop = Workshop(rng)
    family(shop)
    lift = -min(part.mesh.vertices[:, 2].min() for part in shop.parts)
    return Product(category, tuple(_lifted(part, lift) for part in shop.parts), family.__name__)


def _lifted(part: Part, lift: float) -> Part:
    above = (part.above[0] + lift, part.above[1]) if part.above else None
    return replace(part, mesh=Mesh(part.mesh.vertices + (0, 0, lift), part.mesh.faces), above=above)
