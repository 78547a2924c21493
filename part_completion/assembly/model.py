"""Meshes made ready to be found, judged and tracked: a product's parts in their places, or one part alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from part_completion.geometry.kernel import Device
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import box_around, inverse, transform
from part_completion.geometry.symmetry import own_axes, surface_centre
from part_completion.geometry.triangles import Triangles
from part_completion.results import Array

_SAMPLES, _SAMPLES_A_PART, _FEWEST_A_PART = 5000, 2500, 48
_WITNESSES = 200  # samples of a part by which it is judged
_FAR = 0.03  # metres: a larger gap to the next part makes no difference


@dataclass(frozen=True, eq=False)
class Samples:
    """Points on the parts' surfaces, in random order. A sheet has one for each side."""

    points: Array  # (N, 3)
    normals: Array  # (N, 3) out of the part, whatever its winding
    parts: Array  # (N,)
    areas: Array  # (N,) what each stands for
    thickness: Array  # (N,) of the part beneath each

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array | slice) -> Samples:
        return Samples(*(each[chosen] for each in vars(self).values()))

    def of(self, parts: Array) -> Samples:
        """Those on the parts in a mask."""
        return self[np.flatnonzero(parts[self.parts])]

    def inset(self, depth: float) -> Array:
        """The points, moved `depth` into their parts, or to the middle of a thinner one."""
        return self.points - self.normals * np.minimum(self.thickness / 2, depth)[:, None]


class Model:
    """Its own frame is centred on the meshes and square to them. Everything here is in that frame."""

    def __init__(self, meshes: Sequence[Mesh], device: Device) -> None:
        rng, self.device, self.count = np.random.default_rng(0), device, len(meshes)
        self.areas = np.array([mesh.areas.sum() for mesh in meshes])
        # Small parts get more than their share, since they decide as much as large ones.
        shares = (self.areas / self.areas.sum() + np.sqrt(self.areas) / np.sqrt(self.areas).sum()) / 2
        counts = np.maximum(shares * min(_SAMPLES, _SAMPLES_A_PART * self.count), _FEWEST_A_PART).astype(int)
        drawn = [mesh.sample(count, rng) for mesh, count in zip(meshes, counts, strict=True)]
        points = np.vstack([each for each, _ in drawn])
        normals = np.vstack([mesh.normals[faces] for mesh, (_, faces) in zip(meshes, drawn, strict=True)])

        axes, directions = own_axes(points, normals)
        box = box_around(np.vstack([mesh.vertices for mesh in meshes]), axes)
        self.T_model_source, self.half = inverse(box.T_world_box), box.size / 2
        self.diameter = float(np.linalg.norm(box.size))
        self.corners = np.array(list(product(*zip(-self.half, self.half, strict=True))))
        self.tolerance = float(np.clip(0.003 * self.diameter, 0.001, 0.004))  # within it, two surfaces are the same
        self.directions = directions @ axes  # the commonest normals, then the principal axes
        self.meshes = [mesh.moved(self.T_model_source) for mesh in meshes]
        self.centres = np.array([surface_centre(mesh) for mesh in self.meshes])
        self.triangles = Triangles(self.meshes, device)
        parts = np.repeat(np.arange(self.count), counts)
        samples = self._facing_out(transform(self.T_model_source, points), normals @ axes, parts)
        self.samples = samples[rng.permutation(len(samples))]

    def only(self, part: int) -> Array:
        return np.arange(self.count) == part

    def outside(self, part: int) -> Array:
        """Points on what the finished product shows of a part, such as a screw's head. There may be none."""
        mesh = self.meshes[part]
        points, faces = mesh.sample(_WITNESSES * 4, np.random.default_rng(0))
        ways = np.vstack([mesh.normals[faces], -mesh.normals[faces]])
        free = self.triangles.cast(np.tile(points, (2, 1)) + 1e-5 * self.diameter * ways, ways)[1] < 0
        return points[free.reshape(2, -1).any(axis=0)][:_WITNESSES]

    def apart(self, pose: Array, other: Array) -> float:
        """The furthest that a corner moves from one pose to the other."""
        return float(np.linalg.norm(transform(pose, self.corners) - transform(other, self.corners), axis=1).max())

    @cached_property
    def witnesses(self) -> Samples:
        """A bounded number of samples for each part, sorted by part."""
        chosen = [np.flatnonzero(self.samples.parts == part)[:_WITNESSES] for part in range(self.count)]
        return self.samples[np.concatenate(chosen)]

    @cached_property
    def starts(self) -> Array:
        """(P,) where each part's witnesses start."""
        return np.searchsorted(self.witnesses.parts, np.arange(self.count))

    @cached_property
    def exposure(self) -> Array:
        """(P,) each part's share of the finished product's outside, leaving out what is flush with another part."""
        witnesses = self.witnesses
        open_air = self.triangles.cast(witnesses.points + self.tolerance * witnesses.normals, witnesses.normals)[1] < 0
        shown = np.bincount(witnesses.parts, open_air & (self.gaps > 2 * self.tolerance)) / np.bincount(witnesses.parts)
        return shown * self.areas / max(shown @ self.areas, 1e-12)

    @cached_property
    def gaps(self) -> Array:
        """How far each witness is from the nearest other part."""
        witnesses = self.witnesses
        each = [witnesses.points[witnesses.parts == part] for part in range(self.count)]
        return np.concatenate([self.triangles.nearest(at, _FAR, ~self.only(part))[0] for part, at in enumerate(each)])

    def _facing_out(self, points: Array, normals: Array, parts: Array) -> Samples:
        """The outer side is the one with more room: users' meshes are open, doubled and inverted."""
        room, escape = np.empty((2, len(points))), 2 * self.diameter
        for part in range(self.count):
            own = parts == part
            both = np.vstack([normals[own], -normals[own]])
            starts = np.tile(points[own], (2, 1)) + 1e-5 * self.diameter * both
            room[:, own] = self.triangles.cast(starts, both, escape, self.only(part))[0].reshape(2, -1)
        side, index = np.nonzero(room >= room[::-1])
        thickness = np.where(room.min(axis=0) < escape, room.min(axis=0), 0)
        areas = (self.areas / np.bincount(parts))[parts]
        outward = normals[index] * (1 - 2 * side)[:, None]
        return Samples(points[index], outward, parts[index], areas[index], thickness[index])
