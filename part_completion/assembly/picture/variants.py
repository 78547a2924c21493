"""Answers that differ by a detail: a part the other way round, with a notch at its other end; or its near twin.

The search takes these for one shape, and so finds any one of them. Only an aligned drawing tells them apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.judge import Judge
from part_completion.assembly.picture.placing import Placed, assessed, unpacked
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, rigid
from part_completion.geometry.symmetry import SQUARE_TURNS, turn_between
from part_completion.results import Array

_DETAIL = 0.009  # in the scan's length: shapes that are nearer than this all over are one answer
_MISFIT = 0.015  # between half sides
_TRIED, _KEPT = 12, 3  # turns in each kind of frame, and variants


@dataclass(frozen=True, eq=False)
class Variants:
    candidates: Candidates

    def of(self, judge: Judge, allowed: Sequence[int], part: Placed) -> list[Placed]:
        """In the part's place, and not plainly worse there. Best first."""
        kept, least = [part], 0.5 * part.gain - judge.reference.noise
        for each in assessed(judge, *unpacked([*self._overlaid(part, allowed)])):
            fair = each.fitted > part.fitted - 1 and each.gain > least
            if fair and len(kept) <= _KEPT and all(self._differ(each, other) for other in kept):
                kept.append(each)
        return kept[1:]

    def _overlaid(self, part: Placed, allowed: Sequence[int]) -> Iterator[Placed]:
        """Each way to lay a shape of the same size on it."""
        for frames, halves in self._frames:
            misfits = np.abs(np.abs(SQUARE_TURNS) @ halves[allowed].T - halves[part.candidate, :, None]).max(axis=1)
            turns, others = np.nonzero(misfits < _MISFIT)
            for i in misfits[turns, others].argsort()[:_TRIED]:
                other, turn = allowed[others[i]], rigid(SQUARE_TURNS[turns[i]])
                yield Placed(other, part.pose @ frames[part.candidate] @ turn @ inverse(frames[other]))

    @cached_property
    def _frames(self) -> list[tuple[Array, Array]]:
        """Each candidate's box, then its principal axes: the box of a splayed frame leans with one of its legs."""
        frames, halves = zip(*(_principal(each.mesh) for each in self.candidates.each), strict=True)
        return [(np.tile(np.eye(4), (len(frames), 1, 1)), self.candidates.halves), (np.array(frames), np.array(halves))]

    def _differ(self, a: Placed, b: Placed) -> bool:
        """Unless they have one shape, or alignment would bring them to one place."""
        if a.candidate == b.candidate and turn_between(a.pose[:3, :3], b.pose[:3, :3]) < 0.15:
            return False
        pairs = (a, b), (b, a)
        return any(self.candidates.gap(x.candidate, x.pose, y.candidate, y.pose, _DETAIL) > _DETAIL for x, y in pairs)


def _principal(mesh: Mesh) -> tuple[Array, Array]:
    """The frame of a surface's inertia, and the half sides of a solid box that spreads as far."""
    corners, shares = mesh.vertices[mesh.faces], np.repeat(mesh.areas, 3)
    middles = (corners + np.roll(corners, 1, axis=1)).reshape(-1, 3) / 2  # of the edges: these give it exactly
    variances, axes = np.linalg.eigh(np.cov(middles.T, aweights=shares, bias=True))
    return rigid(axes * np.linalg.det(axes), shares @ middles / shares.sum()), np.sqrt(3 * variances.clip(0))
