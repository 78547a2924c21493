"""Measures between shapes. They use Open3D, not the search's own kernels, so that one mistake cannot hide in both."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import rigid, transform
from part_completion.results import Array

SAMPLES = 1000


def chamfer(a: Array, b: Array) -> float:
    """The mean squared distance to the nearest point of the other cloud, summed over both ways."""
    return float(sum(np.square(cKDTree(to).query(points)[0]).mean() for points, to in ((a, b), (b, a))))


def length(points: Array) -> float:
    """The longest side of the tightest box."""
    from trimesh.bounds import oriented_bounds

    return float(oriented_bounds(points)[1].max())


class Shape:
    """A mesh, with what the measures need of it."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.dense = mesh.sample(20 * SAMPLES, np.random.default_rng(0))[0]
        self.points = self.dense[:SAMPLES]
        self.centre = mesh.areas @ mesh.vertices[mesh.faces].mean(axis=1) / mesh.areas.sum()

    def nearest(self, points: Array) -> tuple[Array, Array]:
        """The nearest point of the surface to each point, and its face."""
        found = self._scene.compute_closest_points((points - self.centre).astype(np.float32))
        return found["points"].numpy() + self.centre, found["primitive_ids"].numpy()

    def distances(self, points: Array) -> Array:
        return np.linalg.norm(points - self.nearest(points)[0], axis=1)

    def error(self, other: Shape) -> float:
        """Metres between the two surfaces: the 99th percentile, the worse of both ways.

        Of a thousand points, ten would decide it, and a board's end may or may not get that many.
        """
        return float(max(np.quantile(a.distances(b.dense), 0.99) for a, b in ((self, other), (other, self))))

    def resembles(self, other: Shape) -> bool:
        """Whether they are one part, in whatever poses: the same area, and the same spread along each axis."""
        mine, theirs = (np.linalg.svd(s.dense - s.centre, compute_uv=False) for s in (self, other))
        area = self.mesh.areas.sum() / other.mesh.areas.sum()
        return bool(np.abs(mine - theirs).max() < 0.03 * theirs[0] and abs(area - 1) < 0.1)

    def turn_onto(self, other: Shape) -> float:
        """Radians of the least turn that lays it on a like shape nearby; a turn that changes nothing is not counted."""
        arms, turn = self.points - self.centre, Rotation.identity()
        for _ in range(15):
            turned = turn.apply(arms)
            nearest, faces = other.nearest(turned + other.centre)
            normals = other.mesh.normals[faces]
            gaps = np.sum((nearest - other.centre - turned) * normals, axis=1)
            turn = Rotation.from_rotvec(np.linalg.lstsq(np.cross(turned, normals), gaps, rcond=0.02)[0]) * turn
        return float(turn.magnitude())

    def symmetries(self, tolerance: float) -> list[Array]:
        """The poses that lay it on itself, among the turns of its box and even turns about its axes and z."""
        from trimesh.bounds import oriented_bounds

        axes = oriented_bounds(self.mesh.vertices)[0][:3, :3]
        angles = [2 * np.pi * step / steps for steps in (24, 5) for step in range(1, steps)]
        turns = [axes.T @ turn @ axes for turn in Rotation.create_group("O").as_matrix()]
        turns += [Rotation.from_rotvec(a * axis).as_matrix() for axis in (*axes, np.eye(3)[2]) for a in angles]
        found = [np.eye(4)]
        for turn in turns:
            pose = rigid(turn, self.centre - turn @ self.centre)
            gaps = (
                np.quantile(self.distances(transform(pose, self.dense[:n])), q) for n, q in ((100, 0.9), (3000, 0.995))
            )
            if not any(np.allclose(pose, other, atol=1e-4) for other in found) and all(g < tolerance for g in gaps):
                found.append(pose)
        return found

    @cached_property
    def _scene(self) -> Any:
        import open3d as o3d

        scene = o3d.t.geometry.RaycastingScene(nthreads=1)
        vertices, faces = (self.mesh.vertices - self.centre).astype(np.float32), self.mesh.faces.astype(np.uint32)
        scene.add_triangles(*map(o3d.core.Tensor.from_numpy, (vertices, faces)))
        return scene
