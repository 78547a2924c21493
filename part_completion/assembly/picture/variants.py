"""Answers that differ by a detail: a part the other way round, with a notch at its other end; or its near twin.

The search takes these for one shape, and so finds any one of them. Only an aligned drawing tells them apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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
_TRIED = 24  # turns, in each kind of frame
_Posed = tuple[int, Array]  # a candidate, and its pose in another's box


@dataclass(frozen=True, eq=False)
class Variants:
    candidates: Candidates
    _known: dict[int, list[_Posed]] = field(default_factory=dict)

    def of(self, judge: Judge, allowed: Sequence[int], part: Placed) -> list[Placed]:
        """In the part's place, and not plainly worse there. Best first."""
        spare = {self.candidates.kinds[index]: index for index in allowed}
        found = [Placed(spare[i], part.pose @ pose) for i, pose in self._shapes(part.candidate) if i in spare]
        least = 0.5 * part.gain - judge.reference.noise
        kept = [part]
        for each in assessed(judge, *unpacked(found)) if found else ():
            if each.fitted > part.fitted - 1 and each.gain > least and not any(_alignable(each, old) for old in kept):
                kept.append(each)
        return kept[1:]

    def _shapes(self, index: int) -> list[_Posed]:
        if index not in self._known:
            found = [(index, np.eye(4))]
            for new in self._overlaid(index):
                found += [new] * all(self._differ(new, old) for old in found)
            self._known[index] = found[1:]
        return self._known[index]

    def _overlaid(self, index: int) -> Iterator[_Posed]:
        """Each way to lay a shape of the same size on it."""
        for frames, halves in self._frames:
            misfits = np.abs(np.abs(SQUARE_TURNS) @ halves.T - halves[index, :, None]).max(axis=1)
            misfits[:, self.candidates.kinds != np.arange(len(halves))] = np.inf
            turns, others = np.nonzero(misfits < _MISFIT)
            for i in misfits[turns, others].argsort()[:_TRIED]:
                yield int(others[i]), frames[index] @ rigid(SQUARE_TURNS[turns[i]]) @ inverse(frames[others[i]])

    @cached_property
    def _frames(self) -> list[tuple[Array, Array]]:
        """Each candidate's box, then its principal axes: the box of a splayed frame leans with one of its legs."""
        frames, halves = zip(*(_principal(each.mesh) for each in self.candidates.each), strict=True)
        return [(np.tile(np.eye(4), (len(frames), 1, 1)), self.candidates.halves), (np.array(frames), np.array(halves))]

    def _differ(self, a: _Posed, b: _Posed) -> bool:
        return self.candidates.gap(*a, *b, _DETAIL) > _DETAIL or self.candidates.gap(*b, *a, _DETAIL) > _DETAIL


def _alignable(a: Placed, b: Placed) -> bool:
    """Whether alignment would bring them to one place."""
    return a.candidate == b.candidate and bool(turn_between(a.pose[:3, :3], b.pose[:3, :3]) < 0.15)


def _principal(mesh: Mesh) -> tuple[Array, Array]:
    """The frame of a surface's inertia, and the half sides of a solid box that spreads as far."""
    corners, shares = mesh.vertices[mesh.faces], np.repeat(mesh.areas, 3)
    middles = (corners + np.roll(corners, 1, axis=1)).reshape(-1, 3) / 2  # of the edges: these give it exactly
    variances, axes = np.linalg.eigh(np.cov(middles.T, aweights=shares, bias=True))
    return rigid(axes * np.linalg.det(axes), shares @ middles / shares.sum()), np.sqrt(3 * variances.clip(0))
