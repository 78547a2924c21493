"""What is built, in a frame of its own: squared up, centred, and with its longest side as the unit of length."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.picture.axes import square_frames
from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Device, Kernel
from part_completion.geometry.poses import box_around, inverse, transform
from part_completion.results import Array
from part_completion.scene.sightings import FREE, UNKNOWN, Sightings

_SPARSE = 8000  # points that stand for the surface in tests of contact
_DENSITY, _MAX_DENSE = 25_000, 150_000  # points to a unit of area, so that a drawing has few holes


@dataclass(frozen=True, eq=False)
class Scan:
    T_world_scan: Array  # rigid; multiply by `size` first
    size: float  # metres
    points: Array  # (N, 3), in random order
    normals: Array  # (N, 3) unit
    outward: Array  # (N,) 1 or -1 where the normal points out of the solid or into it, 0 where that is not known
    area: float
    dense: Array  # (M, 3) float32, in random order, for drawing
    dense_normals: Array
    sightings: Sightings
    floor: float  # the support's z, or -inf

    @classmethod
    def of(cls, surface: Surface, up: Array, base: float | None, sightings: Sightings) -> Scan:
        rng = np.random.default_rng(0)
        order = rng.permutation(len(surface))[: 5 * _SPARSE]
        points, normals = surface.points[order], surface.normals[order]
        reach, near = cKDTree(points, balanced_tree=False).query(points, 9 if sightings.keyframes else 20)
        outward = np.ones(len(points))
        if not sightings.keyframes:
            normals, outward = _sharp_normals(points, normals, near, reach[:, 8], sightings.device)
        reach, near = reach[:, :12], near[:, :12]
        heights = np.abs(((points[near] - points[:, None]) * normals[:, None]).sum(axis=2))
        level = heights <= (0.5 if sightings.keyframes else 0.15) * reach
        area = len(points) * float(np.median(np.pi * reach[:, -1] ** 2 / np.maximum(level.sum(axis=1) - 1, 4)))

        frames, shares = square_frames(points, normals, up)
        box = box_around(points, frames[shares.argmax()])
        size = float(box.size.max())
        points, normals = transform(inverse(box.T_world_box), points) / size, normals @ box.T_world_box[:3, :3]

        # New points go between neighbours on one plane, so the outline never grows.
        source = rng.integers(len(points), size=max(min(int(_DENSITY * area / size**2), _MAX_DENSE) - len(points), 0))
        near, flat = np.where(level, near, near[:, :1]), points.astype(np.float32)
        a, b = (flat[near[source, rng.integers(1, near.shape[1], len(source))]] for _ in range(2))
        far, side = rng.random((2, len(source), 1), np.float32)
        dense = np.vstack([flat, flat[source] + np.sqrt(far) * (a + side * (b - a) - flat[source])])
        dense_normals = normals.astype(np.float32)[np.append(np.arange(len(points)), source)]

        floor = -np.inf if base is None else (base - box.T_world_box[:3, 3] @ up) / size
        sparse = points[:_SPARSE], normals[:_SPARSE], outward[:_SPARSE]
        return cls(box.T_world_box, size, *sparse, area / size**2, dense, dense_normals, sightings, floor)

    @property
    def filmed(self) -> bool:
        return bool(self.sightings.keyframes)

    def states(self, points: Array, margin: float) -> Array:
        """As the map has them. A cloud with no camera shows all that is built, so all else is free."""
        if not self.filmed:
            return np.full(len(points), FREE)
        states = self.sightings.states(transform(self.T_world_scan, points * self.size), margin * self.size)
        return np.where((states == FREE) & (points[:, 2] < self.floor), UNKNOWN, states)


def _sharp_normals(points: Array, normals: Array, near: Array, spacing: Array, device: Device) -> tuple[Array, Array]:
    """A plane fitted to all neighbours rounds off edges and thin members: take the one that most lie exactly on."""
    normals, outward = normals.copy(), np.zeros(len(points))
    _vote_planes(device, len(points), points, near, float(np.median(spacing)), out=(normals, outward))
    return normals, outward


@Kernel
def _vote_planes(i: int, points: Array, near: Array, spacing: float, normals: Array, outward: Array) -> None:
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    best = 3.5  # the two that span a plane, and then some: in a noisy cloud the fitted normal stays
    for a in range(1, 8):
        ax, ay, az = points[near[i, a], 0] - x, points[near[i, a], 1] - y, points[near[i, a], 2] - z
        for b in range(a + 1, 10):
            bx, by, bz = points[near[i, b], 0] - x, points[near[i, b], 1] - y, points[near[i, b], 2] - z
            nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            length, votes = (nx * nx + ny * ny + nz * nz) ** 0.5, 0.0
            if length < 0.03 * spacing * spacing:
                continue
            for c in range(1, near.shape[1]):
                height = (
                    (points[near[i, c], 0] - x) * nx
                    + (points[near[i, c], 1] - y) * ny
                    + (points[near[i, c], 2] - z) * nz
                )
                votes += max(1 - abs(height) / (0.04 * spacing * length), 0.0)
            if votes > best:
                best, normals[i, 0], normals[i, 1], normals[i, 2] = votes, nx / length, ny / length, nz / length
    # The solid lies on the side that has the other neighbours: the far face of a board, the rest of a leg.
    above = below = 0
    for c in range(1, near.shape[1]):
        height = 0.0
        for axis in range(3):
            height += (points[near[i, c], axis] - points[i, axis]) * normals[i, axis]
        above, below = above + (height > 0.08 * spacing), below + (height < -0.08 * spacing)
    outward[i] = 1 if below >= 2 and above == 0 else -1 if above >= 2 and below == 0 else 0
