"""What is built, in a frame of its own: squared up, centred, and with its longest side as the unit of length."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.picture.axes import upright_frame
from part_completion.assembly.picture.splatting import splat
from part_completion.geometry.clouds import Surface, nearest_neighbours
from part_completion.geometry.kernel import Device, Kernel, fetched
from part_completion.geometry.poses import box_around, inverse, orbit, transform
from part_completion.geometry.raster import pinhole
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
        filmed, device = bool(sightings.keyframes), sightings.device
        reach, near = nearest_neighbours(points, 9 if filmed else 24)
        spacing, normals = float(np.median(reach[:, 8])), normals.copy()
        outward, flat = np.ones(len(points)), np.zeros(len(points), np.uint8)
        if not filmed:
            _vote_planes(device, len(points), points, near, spacing, out=(normals, outward, flat))
        heights = np.abs(((points[near[:2000, :9]] - points[:2000, None]) * normals[:2000, None]).sum(axis=2))
        level = np.maximum((heights < (0.4 if filmed else 0.1) * spacing).sum(axis=1) - 1, 3)
        area = len(points) * float(np.median(np.pi * reach[:2000, 8] ** 2 / level))

        box = box_around(points, upright_frame(points, normals, up, filmed))
        size = float(box.size.max())
        points, normals = transform(inverse(box.T_world_box), points) / size, normals @ box.T_world_box[:3, :3]

        source = np.arange(max(min(int(_DENSITY * area / size**2), _MAX_DENSE), len(points))) % len(points)
        dense, luck = points.astype(np.float32)[source], rng.random((len(source), 4), np.float32)
        _fill(device, len(source), points, normals, flat, near, spacing / size, luck, out=(dense,))
        dense_normals = normals.astype(np.float32)[source]
        if not filmed:
            outward = np.where(outward != 0, outward, _seen_side(dense, source, normals, device))

        floor = -np.inf if base is None else (base - box.T_world_box[:3, 3] @ up) / size
        sparse = points[:_SPARSE], normals[:_SPARSE], outward[:_SPARSE]
        return cls(box.T_world_box, size, *sparse, area / size**2, dense, dense_normals, sightings, floor)

    @property
    def filmed(self) -> bool:
        return bool(self.sightings.keyframes)

    @cached_property
    def tree(self) -> cKDTree:
        """Of the first of `dense`."""
        return cKDTree(self.dense[:60_000], 32, balanced_tree=False, compact_nodes=False)

    def states(self, points: Array, margin: float) -> Array:
        """As the map has them. A cloud with no camera shows all that is built, so all else is free."""
        if not self.filmed:
            return np.full(len(points), FREE)
        states = self.sightings.states(transform(self.T_world_scan, points * self.size), margin * self.size)
        return np.where((states == FREE) & (points[:, 2] < self.floor), UNKNOWN, states)


def _seen_side(dense: Array, source: Array, normals: Array, device: Device) -> Array:
    """1 or -1 as each normal's front or back shows from around the cloud, and 0 for faces that are shut in."""
    eyes = [
        orbit(np.zeros(3), 20, yaw + pitch, pitch)
        for pitch in (-1.2, -0.3, 0.3, 1.2)
        for yaw in np.arange(4) * np.pi / 2
    ]
    cameras = pinhole(128, 128, 1700) @ inverse(np.array(eyes))[:, :3]
    votes = np.zeros(len(normals))
    for camera, shown in zip(cameras, fetched(splat(dense, cameras, 128, device)), strict=True):
        seen = source[shown[shown >= 0]]
        votes -= np.bincount(seen, normals[seen] @ camera[2, :3], len(votes))
    return np.sign(votes) * (np.abs(votes) > 1)


@Kernel
def _fill(
    i: int, points: Array, normals: Array, flat: Array, near: Array, spacing: float, luck: Array, dense: Array
) -> None:
    """Move a copy of a point to somewhere between it and two neighbours, so that the outline never grows.

    On a flat face the neighbours are dropped onto its plane first: those round a corner then mark its very edge.
    """
    if i < points.shape[0]:
        return
    p, far = i % points.shape[0], luck[i, 0] ** 0.5
    for corner in range(2):
        share, first = far * (luck[i, 1] if corner else 1 - luck[i, 1]), int(luck[i, 2 + corner] * (near.shape[1] - 1))
        for attempt in range(near.shape[1] - 1):
            q = near[p, 1 + (first + 7 * attempt) % (near.shape[1] - 1)]
            height = apart = 0.0
            for axis in range(3):
                height += (points[q, axis] - points[p, axis]) * normals[p, axis]
                apart += (points[q, axis] - points[p, axis]) ** 2
            if apart < (1.9 * spacing) ** 2 and abs(height) < 0.6 * spacing if flat[p] else apart < 1.2 * spacing**2:
                for axis in range(3):
                    dense[i, axis] += share * (points[q, axis] - points[p, axis] - flat[p] * height * normals[p, axis])
                break


@Kernel
def _vote_planes(
    i: int, points: Array, near: Array, spacing: float, normals: Array, outward: Array, flat: Array
) -> None:
    """A plane fitted to all neighbours rounds off edges and thin members: take the one that most lie exactly on."""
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
    flat[i] = best > 5.5
    # The solid lies on the side that has the other neighbours: the far face of a board, the rest of a leg.
    above = below = 0
    for c in range(1, near.shape[1]):
        height = 0.0
        for axis in range(3):
            height += (points[near[i, c], axis] - points[i, axis]) * normals[i, axis]
        above, below = above + (height > 0.08 * spacing), below + (height < -0.08 * spacing)
    outward[i] = 1 if below >= 2 and above == 0 else -1 if above >= 2 and below == 0 else 0
