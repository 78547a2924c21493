"""How nearly symmetric an answer makes the whole product. A right one mostly leaves nothing without its twin."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.geometry.poses import inverse, rigid, transform
from part_completion.results import Array
from part_completion.scene.sightings import FREE

_SCAN_POINTS, _PART_POINTS = 2000, 128
_STEP = 0.002  # between the mirrors that are told apart
_NEAR = 0.04  # an orphan within this of a part is taken to be meant for it
_SPECK = 0.004  # an area that says nothing


class _Tally(NamedTuple):
    """What one symmetry makes of an answer. Orphans are what it carries from the scan onto free space."""

    left: float  # the area of the scan and of the parts that still has no twin
    lone: Array  # for each part: the share of it that has no twin
    near: Array  # the area of the orphans near it
    claimed: Array  # and of those that lie on it, roughly
    exact: Array  # or as closely as the scan can tell


@dataclass(frozen=True, eq=False)
class Balance:
    built: Built
    candidates: Candidates
    _orphans: dict[bytes, tuple[Array, Array]] = field(default_factory=dict)

    def weighed(self, which: Array, poses: Array) -> tuple[float, list[dict[str, float]]]:
        """The whole's imbalance, as a cost; and each part's signs."""
        tallies = [
            min((self._tally(each, which, poses) for each in choices), key=lambda tally: tally.left)
            for choices in self._symmetries(which, poses)
        ]
        left, lone, near, claimed, exact = map(np.array, zip(*tallies, strict=True))
        shares = left / (self.built.scan.area + self.candidates.areas[which].sum())
        least, second = np.sort(shares)[:2]
        sound = np.exp(-((shares / 0.15) ** 2))[:, None]  # whether the product has that symmetry at all
        signs = {
            "claiming": (sound * claimed / (near + _SPECK) * (1 - lone) ** 2).max(axis=0),
            "twinned": (sound * (exact / (near + _SPECK)) ** 3 * (1 - lone) ** 4).max(axis=0),
            "lone": lone[shares.argmin()],
            "lopsided": np.full(len(which), np.log(least + 0.005)),
        }
        each = [{name: float(values[index]) for name, values in signs.items()} for index in range(len(which))]
        return float(1.1 * np.log(least + 0.005) + 0.45 * np.log(second + 0.01)), each

    def _symmetries(self, which: Array, poses: Array) -> list[list[Array]]:
        """The mirrors across x and y, each where the scan has it and in the middle of the whole; then any turns."""
        ends = [transform(pose, self.candidates.each[i].mesh.vertices) for i, pose in zip(which, poses, strict=True)]
        whole, found = np.vstack([self.built.bounds, *ends]), []
        middles = (whole.min(axis=0) + whole.max(axis=0)) / 2
        for axis, across in enumerate(np.eye(3)[:2]):
            offsets = [self.built.middle[axis]]
            if abs(middles[axis] - offsets[0]) > _STEP:
                offsets.append(_STEP * round(middles[axis] / _STEP))
            found.append([rigid(np.diag(1 - 2 * across), 2 * offset * across) for offset in offsets])
        return found + [[each.pose] for each in self.built.symmetries if each.mirror is None]

    def _tally(self, symmetry: Array, which: Array, poses: Array) -> _Tally:
        orphans, areas = self._orphans_of(symmetry)
        images = transform(symmetry, self.candidates.on(which, poses, _PART_POINTS).reshape(-1, 3))
        off = self._off_the_scan(images)
        asked = np.vstack([orphans, images[off > 0]])
        gaps = np.zeros((len(which), len(asked)))
        for row, (index, pose) in enumerate(zip(which, poses, strict=True)):
            gaps[row] = self.candidates.each[index].triangles.nearest(transform(inverse(pose), asked), _NEAR)[0]
        loose, own = self._off(gaps.min(axis=0, initial=np.inf)), gaps[:, : len(orphans)]
        off[off > 0] *= loose[len(orphans) :]
        lone = off.reshape(len(which), _PART_POINTS).mean(axis=1)
        left = areas @ loose[: len(orphans)] + lone @ self.candidates.areas[which]
        exact = np.clip(2 - own / (0.004 if self.built.scan.filmed else 0.002), 0, 1)
        return _Tally(left, lone, np.isfinite(own) @ areas, (1 - self._off(own)) @ areas, exact @ areas)

    def _orphans_of(self, symmetry: Array) -> tuple[Array, Array]:
        """Their places and areas."""
        if (key := symmetry.tobytes()) not in self._orphans:
            points = self.built.scan.points[:_SCAN_POINTS]
            images = transform(symmetry, points)
            images = images[self.built.nearness.at(images) < 2]
            off = self._off_the_scan(images)
            self._orphans[key] = images[off > 0], off[off > 0] * self.built.scan.area / len(points)
        return self._orphans[key]

    def _off_the_scan(self, points: Array) -> Array:
        scan = self.built.scan
        gaps, near = scan.tree.query(points, 3, distance_upper_bound=0.022)
        near = np.where(np.isfinite(gaps), near, 0)
        across = np.abs(((points[:, None] - scan.dense[near]) * scan.dense_normals[near]).sum(axis=2))
        return self._off(np.maximum(across, gaps - 0.008).min(axis=1)) * (scan.states(points, 0.006) == FREE)

    def _off(self, gaps: Array) -> Array:
        """From 0 on a surface to 1 plainly off it."""
        return np.clip((gaps - (0.008 if self.built.scan.filmed else 0.005)) / 0.008, 0, 1)
