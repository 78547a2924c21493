"""A kit made ready to be followed: every part in its place."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from part_completion.assembly.fitting.finder import Finder
from part_completion.assembly.fitting.subjects import span
from part_completion.assembly.kit import KitPart
from part_completion.assembly.model import Model
from part_completion.assembly.order import Planner
from part_completion.geometry.kernel import Device
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import box_around, inverse
from part_completion.geometry.symmetry import own_axes, surface_centre, symmetries, turns_about
from part_completion.results import Array, Box


class Shape:
    """One part on its own. Instances of one mesh share it."""

    def __init__(self, mesh: Mesh, device: Device) -> None:
        self._mesh, self._device = mesh, device

    @cached_property
    def points(self) -> Array:
        return self._mesh.sample(2000, np.random.default_rng(0))[0]

    @cached_property
    def span(self) -> float:
        return span(self._mesh.vertices)

    @cached_property
    def box(self) -> Box:
        """In the part's frame."""
        points, faces = self._mesh.sample(300, np.random.default_rng(0))
        return box_around(self._mesh.vertices, own_axes(points, self._mesh.normals[faces])[0])

    @cached_property
    def finder(self) -> Finder:
        return Finder(Model([self._mesh], self._device))

    @cached_property
    def symmetries(self) -> Array:
        """(S, 4, 4) in the part's frame."""
        return symmetries(self._mesh, float(np.clip(0.002 * np.linalg.norm(self.box.size), 0.0002, 0.001)))


class Product:
    """If it is `scanned`, its first part is all that was built when a picture kit was recognised."""

    def __init__(
        self, parts: Sequence[KitPart], order: Sequence[str], units: str, device: Device, *, scanned: bool = False
    ) -> None:
        self.parts, self.units, self.scanned = tuple(parts), units, scanned
        places = np.array([part.T_assembly_part for part in parts])
        self.model = Model([part.mesh.moved(place) for part, place in zip(parts, places, strict=True)], device)
        self.T_model_parts = self.model.T_model_source @ places
        names = [part.name for part in parts]
        self.planner = Planner(self.model, [names.index(name) for name in order if name in names])
        self._shape_of = cache(lambda mesh: Shape(mesh, device))

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.model)

    def shape(self, part: int) -> Shape:
        return self._shape_of(self.parts[part].mesh)

    def symmetries(self, part: int) -> Array:
        """(S, 4, 4) the turns, in its own frame, after which a part fits as well."""
        told = self.parts[part]
        if told.symmetry is None:
            return self.shape(part).symmetries
        return turns_about(surface_centre(told.mesh), told.symmetry)

    def T_world_model(self, T_world_assembly: Array) -> Array:
        return T_world_assembly @ inverse(self.model.T_model_source)
