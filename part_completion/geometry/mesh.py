"""Triangle meshes, without a mesh library: a bare training host has none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.geometry.poses import transform, unit
from part_completion.results import Array


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array  # (V, 3) float
    faces: Array  # (F, 3) int

    @classmethod
    def joined(cls, meshes: Sequence[Mesh]) -> Mesh:
        """One mesh that holds the faces of `meshes`, in order."""
        starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
        faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]
        return cls(np.vstack([mesh.vertices for mesh in meshes]), np.vstack(faces))

    @cached_property
    def _crosses(self) -> Array:
        a, b, c = self.vertices[self.faces.T]
        return np.cross(b - a, c - a)

    @cached_property
    def normals(self) -> Array:
        """(F, 3). Their signs follow the winding, which users' files get wrong."""
        return unit(self._crosses)

    @cached_property
    def areas(self) -> Array:
        return np.linalg.norm(self._crosses, axis=1) / 2

    def moved(self, pose: Array) -> Mesh:
        return Mesh(transform(pose, self.vertices), self.faces)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points spread by area, in random order, and the face of each."""
        total = np.cumsum(self.areas)
        faces = np.searchsorted(total, (rng.permutation(count) + 0.5) * total[-1] / count)
        u, v = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
        a, b, c = self.vertices[self.faces[faces].T]
        return (1 - u) * a + u * (1 - v) * b + u * v * c, faces
