"""Fits candidates, at any angle, onto what a symmetry of the assembly carries onto nothing."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.picture.candidates import Candidate, Candidates
from part_completion.assembly.picture.judge import Judge
from part_completion.assembly.picture.placing import Placed, distinct
from part_completion.assembly.picture.proposals import orphan_patches
from part_completion.geometry.kernel import on_all_cores
from part_completion.geometry.poses import inverse, rigid
from part_completion.geometry.symmetry import SQUARE_TURNS
from part_completion.results import Array

_POINTS, _STARTS = 40, 12
_WIDTHS = 0.05, 0.03, 0.02, 0.012, 0.008, 0.008  # how far off a point may be at each step


def twins(judge: Judge, allowed: Sequence[int], count: int) -> list[Placed]:
    """The candidates and poses that account for most of a patch of orphans, and of their own surface."""
    areas = judge.candidates.areas
    pairs = [(patch, i) for patch in orphan_patches(judge) for i in allowed if 0.1 < patch[:, 7].sum() / areas[i] < 3]
    found = chain(*on_all_cores(lambda pair: _on_patch(judge.candidates, *pair), pairs))
    return distinct([part for _, part in sorted(found, key=lambda each: -each[0])])[:count]


def _on_patch(candidates: Candidates, patch: Array, index: int) -> list[tuple[float, Placed]]:
    """A candidate's two best poses, and their worths. The second's is cut, so that other candidates come first."""
    candidate, area = candidates.each[index], patch[:, 7].sum()
    if len(starts := _starts(candidate, patch[:, :3])) == 0:
        return []
    poses, gaps = _fitted(candidate, patch[:_POINTS, :3], starts)
    shares, exact = (np.clip(1.5 - gaps / width, 0, 1).mean(axis=1) for width in (0.008, 0.003))
    covered = np.minimum(shares * area / candidates.areas[index], 0.6)
    worths = (shares + exact) * covered**0.25 * area**0.15
    return [
        (weight * worths[i], Placed(index, poses[i], firm=exact[i] > 0.85))
        for i, weight in zip(np.argsort(-worths), (1, 0.8), strict=False)
        if shares[i] > 0.6
    ]


def _principal(points: Array) -> tuple[Array, Array]:
    """The frame of their spread, in the middle of their box in it, and half of that box."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    axes *= np.linalg.det(axes)
    local = points @ axes
    return rigid(axes, axes @ (local.min(axis=0) + local.max(axis=0)) / 2), np.ptp(local, axis=0) / 2


def _starts(candidate: Candidate, points: Array) -> Array:
    """(S, 4, 4) T_box_scan. The orphans lack what lies close to the assembly, so the part may reach past either end."""
    (T_scan_patch, half), (T_box_own, own_half) = _principal(points), _principal(candidate.points[:400])
    spare = np.abs(SQUARE_TURNS) @ own_half - half
    fits = (spare > -0.02 - 0.35 * half).all(axis=1)
    turns, spare = SQUARE_TURNS[fits], spare[fits]
    shifts = spare[:, None] * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    rows, ways = np.nonzero((np.abs(shifts).max(axis=2) > 0.02) | (np.arange(7) == 0))
    return T_box_own @ inverse(T_scan_patch @ rigid(turns[rows], shifts[rows, ways]))


def _fitted(candidate: Candidate, points: Array, backs: Array) -> tuple[Array, Array]:
    """Closest-point steps from the likeliest starts. The poses, and how far each point is from each."""
    for step, width in enumerate((*_WIDTHS, 0)):
        local = points @ backs[:, :3, :3].swapaxes(1, 2) + backs[:, None, :3, 3]
        gaps, nearest, _ = candidate.triangles.nearest(local.reshape(-1, 3), 3 * max(width, 0.005))
        gaps, offsets = gaps.reshape(local.shape[:2]), local - nearest.reshape(local.shape)
        if not width:
            break
        weights = 1 / (1 + (gaps / width) ** 2) ** 2
        kept = np.argsort(-weights.sum(axis=1))[: max(2 * _STARTS >> step, 4)]
        backs, local, weights, gaps = backs[kept], local[kept], weights[kept], np.minimum(gaps[kept], 1)
        ways = offsets[kept] / (gaps[..., None] + 1e-9)
        rows = np.dstack([ways, np.cross(local, ways)])
        weighted = rows.swapaxes(1, 2) * weights[:, None]
        damping = np.diag(np.repeat([0.3, 0.003], 3))
        steps = -np.linalg.solve(weighted @ rows + damping, weighted @ gaps[..., None])[..., 0]
        backs = rigid(Rotation.from_rotvec(steps[:, 3:]).as_matrix(), steps[:, :3]) @ backs
    return inverse(backs), gaps
