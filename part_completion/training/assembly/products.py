"""Products to learn from: generated furniture, PartNet, or the user's CAD kits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.geometry.mesh import Mesh
from part_completion.results import Array, InputError
from part_completion.synthetic.furniture import generate
from part_completion.synthetic.product import Product
from part_completion.training.assembly.delivery import as_delivered, stretched
from part_completion.training.datasets import folder_source

Pieces = list[Mesh]  # a finished product's parts in their places, z up
Source = Callable[[np.random.Generator], Pieces]
CATEGORIES = {"chair": 7.0, "table": 6.0, "cabinet": 2.5, "bookshelf": 3.8, "bed": 0.4, "bin": 0.3}
_MIN_PIECES = 3


def generated(categories: Sequence[str] = tuple(CATEGORIES)) -> Source:
    if unknown := set(categories) - set(CATEGORIES):
        raise InputError(f"there is no category {min(unknown)}: choose from {', '.join(CATEGORIES)}")
    return _of_products(lambda rng: generate(any_category(rng, categories), rng))


def any_category(rng: np.random.Generator, categories: Sequence[str] = tuple(CATEGORIES)) -> str:
    shares = np.array([CATEGORIES[name] for name in categories])
    return str(rng.choice(categories, p=shares / shares.sum()))


def users_own(root: Path) -> Source:
    """CAD kits, each a folder or a file directly in `root`, or else what `train semantic` reads."""
    kits = [path for path in sorted(root.iterdir()) if any(path.glob("assembly*")) or _is_cad(path)]
    if not kits:
        return _of_products(folder_source(root))
    for path in kits:
        _kit_pieces(path)  # refuse a bad one now, not hours in
    return lambda rng: _kit_pieces(kits[rng.integers(len(kits))])


def unit_sized(pieces: Pieces) -> Pieces:
    corners = np.vstack([piece.vertices for piece in pieces])
    low, high = corners.min(axis=0), corners.max(axis=0)
    return [Mesh((piece.vertices - (low + high) / 2) / (high - low).max(), piece.faces) for piece in pieces]


def removal_order(pieces: Pieces, rng: np.random.Generator) -> Array:
    """Large parts tend to come first, or the many slats and knobs of some products would crowd them out."""
    odds = np.array([piece.areas.sum() for piece in pieces]) ** 0.35
    return rng.choice(len(pieces), len(pieces), replace=False, p=odds / odds.sum())


def _is_cad(path: Path) -> bool:
    return path.suffix.lower() in (".step", ".stp", ".glb", ".gltf", ".3mf")


@lru_cache(64)
def _kit_pieces(path: Path) -> Pieces:
    parts = Kit.load(path).parts
    pieces = [part.mesh.moved(part.T_assembly_part) for part in parts if part.T_assembly_part is not None]
    if len(pieces) < _MIN_PIECES:
        raise InputError(f"{path} is not a CAD assembly of {_MIN_PIECES} parts or more")
    return pieces


def _of_products(draw: Callable[[np.random.Generator], Product]) -> Source:
    def pieces(rng: np.random.Generator) -> Pieces:
        while len(found := as_delivered(draw(rng), rng)) < _MIN_PIECES:
            pass
        return stretched(found, rng)

    return pieces
