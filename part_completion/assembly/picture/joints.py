"""How placed parts are tied to the rest: by faces that meet or run flush, and by those that a symmetry pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.axes import squared_up
from part_completion.assembly.picture.candidates import FACE_POINTS, SIDE_POINTS, Candidate
from part_completion.assembly.picture.faces import Faces, face_keys
from part_completion.assembly.picture.scan import Scan
from part_completion.geometry.poses import unit
from part_completion.results import Array

_REACH = 0.05
# For faces that meet, then for those that a symmetry pairs: one over a side's variance, the gap from which a pair
# is doubted, and the pairs at which a side counts half.
_KINDS = np.array([[0.005**-2, 0.0035, 4], [0.0033**-2, 0.0063, 16]])
_SQUARING = np.repeat([0, 0.007**-2], 3)


@dataclass(frozen=True, eq=False)
class Joints:
    """Points on the parts' sides, each paired with a parallel face near it, or near its image under a symmetry.

    A `step` is each part's shift, and its turn about its centre, in one row.
    """

    gaps: Array  # (N,) across the faces
    slopes: Array  # (N, 6 parts) of the gaps, by a step
    distances: Array  # (N,)
    sides: Array  # (N,) a flat index into (symmetries, parts, 6)
    trust: Array  # (symmetries,) in each; the first is the identity
    tilts: Array  # (parts, 3) from standing square

    @classmethod
    def of(
        cls, scan: Scan, scanned: Faces, symmetries: Array, trust: Array, parts: Sequence[Candidate], poses: Array
    ) -> Joints:
        turns, centres = poses[:, :3, :3].swapaxes(1, 2), poses[:, :3, 3]
        surfaces = np.reshape([part.faces for part in parts], (len(parts), FACE_POINTS, 6))
        points, normals = surfaces[..., :3] @ turns + centres[:, None], surfaces[..., 3:] @ turns
        own, own_normals = (each[:, : 6 * SIDE_POINTS].reshape(-1, 3) for each in (points, normals))
        carried = symmetries[:, :3, :3].swapaxes(1, 2)
        images = (own @ carried + symmetries[:, None, :3, 3]).reshape(-1, 3)
        facing = (own_normals @ carried).reshape(-1, 3)
        sides = np.arange(len(images)) // SIDE_POINTS
        keys, others = face_keys(images, facing, sides // 6), np.full(len(images), -1)

        distances, nearest = scanned.nearest(keys, np.full(len(keys), _REACH))
        met, met_normals = scan.points[nearest], scan.normals[nearest]
        if len(parts) * len(symmetries) > 1:
            points, normals = points.reshape(-1, 3), normals.reshape(-1, 3)
            placed = Faces.of(face_keys(points, normals, np.arange(len(points)) // FACE_POINTS))
            distances, nearest = placed.nearest(keys, distances)
            nearer, nearest = nearest >= 0, nearest[nearest >= 0]
            met[nearer], met_normals[nearer], others[nearer] = points[nearest], normals[nearest], nearest // FACE_POINTS

        # A scan's feet are cut off with the floor, so a face that is near the floor is paired with that instead.
        if np.isfinite(scan.floor):
            feet = (np.abs(images[:, 2] - scan.floor) < 0.03) & (np.abs(facing[:, 2]) > 0.95)
            met[feet], met_normals[feet] = images[feet], (0, 0, 1)
            met[feet, 2], distances[feet], others[feet] = scan.floor, 0, -1

        cosines = np.einsum("ij,ij->i", facing, met_normals)
        kept = np.flatnonzero((distances < _REACH) & (np.abs(cosines) > 0.95))
        across = unit(facing[kept] * np.sign(cosines[kept, None]) + (0.3 if scan.filmed else 1) * met_normals[kept])
        sides, others, met, rows = sides[kept], others[kept], met[kept], np.arange(len(kept))
        owners, back = sides // 6 % len(parts), np.einsum("ijk,ik->ij", carried[kept // len(own)], across)
        slopes = np.zeros((len(kept), len(parts) + 1, 6))  # the last is the scan's, which stays put
        slopes[rows, owners] = np.hstack([back, np.cross(own[kept % len(own)] - centres[owners], back)])
        slopes[rows, others] -= np.hstack([across, np.cross(met - centres[others], across)])
        gaps = np.einsum("ij,ij->i", images[kept] - met, across)
        square = squared_up(poses[:, :3, :3], np.reshape([part.second for part in parts], (-1, 3, 3)))
        tilts = np.cross(square, poses[:, :3, :3], axis=1).sum(axis=2) / 2  # the axis, times the sine
        return cls(gaps, slopes[:, :-1].reshape(len(kept), 6 * len(parts)), distances[kept], sides, trust, tilts)

    def equations(self, step: Array, slack: float) -> tuple[Array, Array]:
        """The normal equations that close the narrow gaps, and square up what is nearly square."""
        gaps, (strengths, widths, fewest) = self.gaps + self.slopes @ step, self._kinds
        closeness = _robust(gaps, widths * slack)
        # A side counts as one measurement, however many of its points are paired.
        shares = closeness / (self._by_side(closeness).ravel()[self.sides] + fewest)
        weighted = self.slopes.T * (shares * strengths / slack)
        tilts = np.hstack([0 * self.tilts, self.tilts]).ravel() + step
        squaring = np.tile(_SQUARING, len(self.tilts)) * _robust(tilts, 0.015 * slack) / slack**2
        return weighted @ self.slopes + np.diag(squaring), weighted @ gaps + squaring * tilts

    def signs(self, step: Array, width: float) -> dict[str, Array]:
        """For each part: how many of its sides meet or continue a face, and the share that a symmetry accounts for."""
        closed = _robust(self.gaps + self.slopes @ step, width)
        met, carried = self._by_side(closed)[0], self._by_side(closed * _robust(self.distances, _REACH))[1:]
        carried = carried.mean(axis=2) / SIDE_POINTS * self.trust[1:, None]
        return {"joined": (met / (met + 3)).sum(axis=1), "carried": carried.max(axis=0, initial=0)}

    @cached_property
    def _kinds(self) -> tuple[Array, Array, Array]:
        symmetry = self.sides // (6 * len(self.tilts))
        strengths, widths, fewest = _KINDS.T.take(np.minimum(symmetry, 1), axis=1)
        return strengths * self.trust[symmetry], widths, fewest

    def _by_side(self, values: Array) -> Array:
        shape = len(self.trust), len(self.tilts), 6
        return np.bincount(self.sides, values, math.prod(shape)).reshape(shape)


def _robust(errors: Array, width: Array | float) -> Array:
    return 1 / (1 + (errors / width) ** 2) ** 2
