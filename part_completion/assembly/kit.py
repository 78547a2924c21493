"""A kit: the parts of a product, and either their finished poses or a picture of the finished product."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import rigid
from part_completion.results import Array

if TYPE_CHECKING:
    from part_completion.assembly.picture.reference import Reference

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


@dataclass(frozen=True, eq=False)
class KitPart:
    """One instance in a CAD assembly, or one candidate of a picture kit."""

    name: str  # unique in the kit, and valid in a TF frame's name
    file: str  # relative to the kit
    mesh: Mesh  # in metres, in the part's frame
    count: int = 1  # how many copies of a candidate there are
    T_assembly_part: Array | None = None  # its finished pose; None in a picture kit
    symmetry: Array | None = None  # (S, 3, 3) the turns that kit.yaml calls equal; None to find them from the mesh

    def scaled(self, factor: float) -> KitPart:
        pose = self.T_assembly_part
        return replace(
            self,
            mesh=Mesh(self.mesh.vertices * factor, self.mesh.faces),
            T_assembly_part=None if pose is None else rigid(pose[:3, :3], pose[:3, 3] * factor),
        )


@dataclass(frozen=True, eq=False)
class Kit:
    name: str
    parts: tuple[KitPart, ...]
    reference: Reference | None = None  # None in a CAD kit
    missing: int | None = None  # how many parts are missing, if that is known
    order: tuple[str, ...] = ()  # the names of parts that are to be fitted first, in this order
    units: str | None = "m"  # those in which the files were read; None if they state none, and were read as metres

    @classmethod
    def load(cls, path: str | Path) -> Kit:
        """Read a CAD assembly file or a kit's folder. Raises `InputError`."""
        from part_completion.assembly.kit_folder import read_kit  # needs trimesh, which a training host lacks

        return read_kit(Path(path).expanduser())

    def read_as(self, units: str) -> Kit:
        """The same kit, with the numbers in its files taken to be `units`."""
        factor = METRES_PER[units] / METRES_PER[self.units or "m"]
        return replace(self, parts=tuple(part.scaled(factor) for part in self.parts), units=units)
