"""The best places for one more part: propose widely, score roughly, then refine the few by rendering them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.picture import proposals
from part_completion.assembly.picture.climb import climb
from part_completion.assembly.picture.judge import Judge
from part_completion.assembly.picture.rendering import GAINED, WRONG
from part_completion.geometry.poses import rigid, transform, unit
from part_completion.results import Array
from part_completion.scene.sightings import FREE, OCCUPIED

_FINALISTS = 12
_EVIDENT = 0.6  # for explaining a patch that is plainly not noise, however much else is unexplained


@dataclass(frozen=True, eq=False)
class Placed:
    candidate: int
    pose: Array  # T_scan_box
    pictured: float = 0.0  # its scores, given the other parts
    fitted: float = 0.0
    gain: float = 0.0  # pixels that it explains, less those that it gets wrong

    @property
    def score(self) -> float:
        return self.pictured + self.fitted


def propose(judge: Judge, allowed: Sequence[int]) -> list[Placed]:
    """Rough places for the allowed candidates, best first."""
    stances = [judge.candidates.each[index].stances for index in allowed]
    which, turns = np.repeat(allowed, [len(each) for each in stances]), np.concatenate(stances)
    reaches = (np.abs(turns) @ judge.candidates.halves[which, :, None])[..., 0]
    sprites = judge.sprites(which, rigid(turns))

    def pictured(centres: Array) -> Array:
        rows = np.repeat(np.arange(len(which)), centres.shape[1])
        return judge.estimate(sprites, rows, rigid(turns[rows], centres.reshape(-1, 3))).reshape(centres.shape[:2])

    def best(centres: Array, count: int) -> Array:
        return np.take_along_axis(centres, np.argsort(-pictured(centres), axis=1)[:, :count, None], axis=1)

    seen = best(proposals.over_difference(judge, turns, sprites, 100), 2).reshape(-1, 3)
    seen = climb(
        lambda tries: pictured(tries.reshape(len(which), -1, 3)).reshape(tries.shape[:2]), seen, np.full(3, 0.06), 5, 8
    )[0]
    seen = proposals.along_sight(judge, seen.reshape(len(which), -1, 3), 15)
    seen = best(np.hstack([seen, proposals.snapped(judge, reaches, seen, 0.06)]), 24)
    flush = best(proposals.against_planes(judge, reaches, 160), 24)
    centres = np.hstack([seen, flush])
    rows = np.repeat(np.arange(len(which)), centres.shape[1])
    poses, scores = rigid(turns[rows], centres.reshape(-1, 3)), pictured(centres).ravel()
    hopeful = np.argsort(-scores)[: len(scores) * 2 // 3]
    rows, poses, scores = rows[hopeful], poses[hopeful], scores[hopeful]

    # Parts at odd angles: those that the picture likes best may turn to suit it, and orphans have their own angles.
    tilted = np.unique(rows, return_index=True)[1]
    tilted = np.repeat(np.sort(tilted)[:32], 2)
    leaning = _climb(judge, poses[tilted], lambda i, tries: judge.estimate(sprites, rows[tilted][i], tries), 0.06, 12)[
        0
    ]
    leaning = np.repeat(leaning, 7, axis=0)
    leaning[:, :3, 3] += (
        unit(leaning[:, :3, 3] - judge.view.eye) * np.tile(np.linspace(-0.3, 0.3, 7), len(tilted))[:, None]
    )
    twins, twin_poses = proposals.on_orphans(judge, allowed)
    odd, odd_poses = np.append(np.repeat(which[rows[tilted]], 7), twins), np.vstack([leaning, twin_poses])

    which, poses = np.append(which[rows], odd), np.vstack([poses, odd_poses])
    scores = np.append(scores, judge.pictured(judge.effects(odd, odd_poses))) + judge.fitted(which, poses, 3)
    for count, step, rounds, coarseness in ((64, 0.04, 7, 2), (24, 0.02, 9, 1)):
        kept = _varied(which, poses, scores, count, 2 * step)
        which, poses = which[kept], poses[kept]
        poses, scores = _climb(judge, poses, _roughly(judge, which, poses, coarseness), step, rounds)
    return [Placed(which[i], poses[i]) for i in _varied(which, poses, scores, _FINALISTS, 0.025)]


def polish(judge: Judge, rough: Sequence[Placed], rounds: int = 10) -> list[Placed]:
    """Refine by drawing every pixel. Best first."""
    which, poses = np.array([each.candidate for each in rough]), np.array([each.pose for each in rough])
    unseen = _unseen(judge, which, poses)
    scores = judge.exactly(which, poses) - unseen
    near = scores >= max(scores.max() - 1.5, np.sort(scores)[-6:][0])
    poses[near] = _climb(
        judge, poses[near], lambda rows, tries: judge.exactly(which[near][rows], tries), 0.012, rounds
    )[0]
    effects = judge.effects(which, poses)
    gains = effects[:, GAINED] - effects[:, WRONG]
    fitted = (
        judge.fitted(which, poses)
        - _unseen(judge, which, poses)
        + _EVIDENT * np.clip(gains / (3 * judge.reference.noise), 0, 1)
    )
    return sorted(map(Placed, which, poses, judge.pictured(effects), fitted, gains), key=lambda each: -each.score)


def _unseen(judge: Judge, which: Array, poses: Array) -> Array:
    """A penalty, for a part is missing only where the camera saw through its place."""
    points = [transform(pose, judge.candidates.each[i].points[:150]) for i, pose in zip(which, poses, strict=True)]
    states = judge.built.scan.states(np.vstack(points), 0.006).reshape(len(which), -1)
    free, taken = (states == FREE).mean(axis=1), (states == OCCUPIED).mean(axis=1)
    return 3 * np.maximum(1 - free / 0.12, 0) + 8 * np.maximum(taken / (taken + free + 0.01) - 0.55, 0)


def _roughly(judge: Judge, which: Array, poses: Array, coarseness: int) -> Callable[[Array, Array], Array]:
    sprites = judge.sprites(which, poses)
    return lambda rows, tries: judge.estimate(sprites, rows, tries) + judge.fitted(which[rows], tries, coarseness)


def _climb(
    judge: Judge, poses: Array, scored: Callable[[Array, Array], Array], step: float, rounds: int
) -> tuple[Array, Array]:
    """Slide along the axes and the line of sight, and turn about the axes."""
    sight = unit(poses[:, :3, 3] - judge.view.eye)

    def moved(rows: Array, moves: Array) -> Array:
        turns = Rotation.from_rotvec(moves[:, 4:]).as_matrix() @ poses[rows, :3, :3]
        return rigid(turns, poses[rows, :3, 3] + moves[:, :3] + moves[:, 3:4] * sight[rows])

    def score(moves: Array) -> Array:
        rows = np.repeat(np.arange(len(poses)), moves.shape[1])
        return scored(rows, moved(rows, moves.reshape(-1, 7))).reshape(moves.shape[:2])

    moves, scores = climb(score, np.zeros((len(poses), 7)), step * np.array([1, 1, 1, 2.5, 3.5, 3.5, 3.5]), rounds)
    return moved(np.arange(len(poses)), moves), scores


def _varied(which: Array, poses: Array, scores: Array, count: int, apart: float) -> list[int]:
    """The best, without near repeats, and with a place for every candidate before many for one."""
    order = np.argsort(-scores)[:1500]
    which, poses, scores = which[order], poses[order], scores[order].copy()
    kept = []
    while len(kept) < count and np.isfinite(scores.max()):
        best = scores.argmax()
        kept.append(order[best])
        same = np.flatnonzero(which == which[best])
        turned = (poses[same, :3, :3] * poses[best, :3, :3]).sum(axis=(1, 2)) < 2.9
        scores[same] -= 2 / count
        scores[same[~turned & (np.abs(poses[same, :3, 3] - poses[best, :3, 3]).max(axis=1) < apart)]] = -np.inf
    return kept
