"""A product as a set of labelled pieces, and the workshop in which a random one is put together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.results import Array
from part_completion.synthetic.shapes import ROUND, SQUARE, outline

Option = TypeVar("Option")


@dataclass(frozen=True, eq=False)
class Part:
    """One rigid physical piece."""

    label: str
    mesh: Mesh
    above: tuple[float, str] | None = None  # its label above a height: a chair's rear leg runs on into its back


@dataclass(frozen=True, eq=False)
class Product:
    """Stands on z = 0, with x to its front."""

    category: str
    parts: tuple[Part, ...]
    family: str = ""

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh.joined([part.mesh for part in self.parts])


class Workshop:
    """Random choices, and the pieces made so far."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.parts: list[Part] = []

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def count(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def maybe(self, probability: float, low: float, high: float) -> float:
        """A value between `low` and `high`, or else 0."""
        return self.between(low, high) if self.chance(probability) else 0.0

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.count(0, len(options) - 1)]

    def section(self, size: float) -> Array:
        """The cross-section of a leg or a rail: round or square."""
        return outline((size, size), ROUND if self.chance(0.4) else SQUARE, 8)

    def add(self, label: str, *meshes: Mesh, above: tuple[float, str] | None = None) -> None:
        """Add one piece, made of `meshes`."""
        self.parts.append(Part(label, Mesh.joined(meshes), above))

    def add_pair(self, label: str, *meshes: Mesh, above: tuple[float, str] | None = None) -> None:
        """Add a piece on the left (y > 0), and its mirror image on the right."""
        self.add(label, *meshes, above=above)
        right = (above[0], above[1].replace("left", "right")) if above else None
        self.add(label.replace("left", "right"), *(mirrored(mesh) for mesh in meshes), above=right)

    def move(self, first: int, pose: Array) -> None:
        """Turn about z, or shift along the floor, the pieces from the index `first` on."""
        self.parts[first:] = [replace(part, mesh=part.mesh.moved(pose)) for part in self.parts[first:]]


def mirrored(mesh: Mesh) -> Mesh:
    return Mesh(mesh.vertices * (1, -1, 1), mesh.faces[:, ::-1])
