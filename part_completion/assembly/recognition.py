"""What a search, by picture or by CAD, hands to the follower."""

from __future__ import annotations

from dataclasses import dataclass

from part_completion.assembly.kit import KitPart
from part_completion.geometry.clouds import Surface
from part_completion.results import Array


@dataclass(frozen=True, eq=False)
class Placement:
    """Where one missing part belongs."""

    part: KitPart
    T_assembly_part: Array
    sure: bool
    score: float  # 0 to 1


@dataclass(frozen=True, eq=False)
class Recognition:
    T_world_assembly: Array | None  # None if nothing in the scene is the product
    built: Surface | None = None  # what is built, as scanned, in the world
    missing: tuple[Placement, ...] = ()
    doubt: str = ""  # why the answer may not be trusted, in a sentence; empty if it may
    debug_image: Array | None = None
