"""In which order the missing parts can be fitted, and from which side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from part_completion.assembly.model import Model
from part_completion.geometry.poses import unit
from part_completion.geometry.symmetry import common_normals, distinct_directions, exact_axes
from part_completion.results import Array

_IN_THE_WAY = 0.03  # share of either part that the other would run into; CAD parts overlap a little
_OBSTACLE_SAMPLES = 60


@dataclass(frozen=True, eq=False)
class _Exits:
    """The straight ways out of a part's place."""

    directions: Array  # (D, 3)
    blockers: Array  # (D, P) bool


class Planner:
    """Parts are indices and masks, and all is in the model's frame."""

    def __init__(self, model: Model, first: Sequence[int] = ()) -> None:
        self._model, self._first = model, first
        self._exits, self._order = cache(self._find_exits), lru_cache(4)(self._find_order)

    @cached_property
    def _touches(self) -> list[tuple[Array, Array]]:
        """For each part, the parts that it touches, and its own normals where it does."""
        model, found = self._model, []
        for part, mesh in enumerate(model.meshes):
            own, corners = model.samples.of(model.only(part)), mesh.vertices[:: len(mesh.vertices) // 100 + 1]
            distance, _, faces = model.triangles.nearest(
                np.vstack([own.points, corners]), 8 * model.tolerance, ~model.only(part)
            )
            # CAD often leaves a gap at each joint, so that a part's nearest neighbour counts at some distance.
            touching = (faces >= 0) & (distance < distance.min() + 2 * model.tolerance)
            found.append((model.triangles.owners[faces[touching]], own.normals[touching[: len(own)]]))
        return found

    @cached_property
    def contacts(self) -> Array:
        """(P, P) bool."""
        touching = np.array([np.bincount(others, minlength=self._model.count) > 0 for others, _ in self._touches])
        return touching | touching.T

    def may_start_with(self, part: int) -> bool:
        """Whether it is the first that was named; or else, about the largest."""
        areas = self._model.areas
        return bool(part == self._first[0] if self._first else areas[part] > 0.9 * areas.max())

    def order(self, built: Array, missing: Array) -> list[int]:
        """`first` as given; then always a part that touches what is built and shuts no other out, large ones first."""
        return self._order(built.tobytes(), missing.tobytes())

    def _find_order(self, built_bytes: bytes, missing_bytes: bytes) -> list[int]:
        built, left = (np.frombuffer(each, bool).copy() for each in (built_bytes, missing_bytes))
        order = list[int]()
        while left.any():
            told = [part for part in self._first if left[part]]
            part = told[0] if told else self._choose(built, left)
            order.append(part)
            built[part], left[part] = True, False
        return order

    def shut_out(self, order: Sequence[int]) -> list[int]:
        """The parts that have no straight way in once those before them are fitted."""
        return [
            part for step, part in enumerate(order) if self._exits(part).blockers[:, order[:step]].any(axis=1).all()
        ]

    def next_step(
        self, order: Sequence[int], present: Array, missing: Array, up: Array, height: float
    ) -> tuple[int, Array] | None:
        """The first part in `order` that can be fitted now, and the shift from its place to its approach.

        Parts that are unknown are obstacles. The model's origin is `height` above the floor.
        """
        told, stuck = [part for part in self._first if missing[part]][:1], self._stuck(present, missing)
        for part in order:
            allowed = part in told if told else self._harm(part, present, missing, stuck) == (0, 0, 0)
            if allowed and (shift := self._approach(part, ~missing, up, height)) is not None:
                return part, shift
        return None

    def _approach(self, part: int, built: Array, up: Array, height: float) -> Array | None:
        model, exits = self._model, self._exits(part)
        free = exits.directions[~(exits.blockers & built).any(axis=1)]
        away = -unit(self._touches[part][1].sum(axis=0))
        # From below comes last: the pallet or the fixture is not in the model.
        merits = free @ away + 0.5 * free @ up - 3 * (free @ up < -0.3)
        points = model.witnesses.of(model.only(part)).points
        margin = float(np.clip(0.04 * model.diameter, 0.01, 0.04))
        for direction in free[np.argsort(-merits, kind="stable")]:
            for distance in 1.5 * margin * 1.4 ** np.arange(12):
                moved = points + distance * direction
                if (moved @ up).min() + height < -3 * model.tolerance:
                    break
                if np.isinf(model.triangles.nearest(moved, margin, built)[0]).all():
                    return distance * direction
        return None

    def _choose(self, built: Array, left: Array) -> int:
        stuck, harms = self._stuck(built, left), {}
        for part in sorted(np.flatnonzero(left).tolist(), key=lambda part: -round(np.log(self._model.areas[part]), 2)):
            touches = self.contacts[part, built].any() or not built.any()
            harms[part] = self._harm(part, built, left, stuck) if touches else (1, 1, len(left))
            if harms[part] == (0, 0, 0):
                break
        return int(min(harms, key=harms.__getitem__))

    def _harm(self, part: int, built: Array, left: Array, stuck: int) -> tuple[int, int, int]:
        """Whether it would hang in the air, whether it is shut out, and how many more parts it would shut out."""
        own = self._model.only(part)
        afloat = built.any() and not self.contacts[part, built].any()
        shut_out = (self._exits(part).blockers & built).any(axis=1).all()
        return int(afloat), int(shut_out), max(self._stuck(built | own, left & ~own) - stuck, 0)

    def _stuck(self, built: Array, left: Array) -> int:
        """How many parts no order can fit. Taking a product apart never blocks a way, so that greed is exact."""
        left, freed = left.copy(), True
        while freed:
            freed = False
            for part in np.flatnonzero(left):
                if not (self._exits(part).blockers @ (built | left)).all():
                    left[part], freed = False, True
        return int(left.sum())

    def _find_exits(self, part: int) -> _Exits:
        model, own = self._model, self._model.only(part)
        samples = model.samples.of(own)
        axes = [np.eye(3), common_normals(samples.normals, 4, 0.02), exact_axes(model.meshes[part]), model.directions]
        directions = distinct_directions(np.vstack([*axes, -np.vstack(axes)]), 0.03)
        witnesses, inside = model.witnesses, model.witnesses.inset(model.tolerance)
        rank = np.arange(len(witnesses)) - model.starts[witnesses.parts]
        others = np.flatnonzero(rank < _OBSTACLE_SAMPLES)

        def hits(points: Array, sign: int, among: Array) -> Array:
            rays = np.tile(points, (len(directions), 1)), np.repeat(sign * directions, len(points), axis=0)
            found = model.triangles.cast_each(*rays, among).reshape(len(directions), len(points), -1)
            # Where two parts overlap, points hit every way. If most do, the one part is shut inside the other.
            always = found.all(axis=0)
            return found & ~(always & (always.mean(axis=0) < 0.8))

        forward = np.zeros((len(directions), model.count))
        forward[:, ~own] = hits(inside[witnesses.parts == part], 1, ~own).mean(axis=1)
        counts = np.bincount(witnesses.parts[others])
        backward = (
            np.add.reduceat(hits(inside[others], -1, own)[..., 0] * 1.0, counts.cumsum() - counts, axis=1) / counts
        )
        return _Exits(directions, (np.maximum(forward, backward) > _IN_THE_WAY) & ~own)
