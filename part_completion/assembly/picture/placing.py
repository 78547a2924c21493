"""The best places for one more part: propose widely, score roughly, then refine the few by rendering them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.picture import proposals
from part_completion.assembly.picture.climb import climb
from part_completion.assembly.picture.judge import Judge
from part_completion.geometry.poses import rigid, transform, unit
from part_completion.results import Array
from part_completion.scene.sightings import FREE, OCCUPIED

_FINALISTS = 12


@dataclass(frozen=True, eq=False)
class Placed:
    candidate: int
    pose: Array  # T_scan_box
    pictured: float = 0.0  # its scores, given the other parts
    fitted: float = 0.0
    free: float = 1.0  # the share of its place that the camera saw through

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
    mirrored = proposals.on_orphans(judge, which, turns, 6)
    centres = np.hstack([seen, flush, mirrored, proposals.snapped(judge, reaches, mirrored, 0.04)])

    rows = np.repeat(np.arange(len(which)), centres.shape[1])
    poses, scores = rigid(turns[rows], centres.reshape(-1, 3)), pictured(centres).ravel()
    hopeful = np.argsort(-scores)[: len(scores) * 2 // 3]
    which, poses = which[rows[hopeful]], poses[hopeful]
    scores = scores[hopeful] + judge.fitted(which, poses)
    for count, step, rounds in ((96, 0.04, 8), (32, 0.02, 10)):
        kept = _varied(judge, which, poses, scores, count, 2 * step)
        which, poses = which[kept], poses[kept]
        poses, scores = _climb(judge, which, poses, _roughly(judge, which, poses), step, rounds)
    return [Placed(which[i], poses[i]) for i in _varied(judge, which, poses, scores, _FINALISTS, 0.025)]


def polish(judge: Judge, rough: Sequence[Placed], rounds: int = 10) -> list[Placed]:
    """Refine by drawing every pixel. Best first."""
    which, poses = np.array([each.candidate for each in rough]), np.array([each.pose for each in rough])
    poses = _climb(
        judge, which, poses, lambda rows, tries: judge.pictured(judge.effects(which[rows], tries)), 0.012, rounds
    )[0]
    points = np.array(
        [transform(pose, judge.candidates.each[i].points[:150]) for i, pose in zip(which, poses, strict=True)]
    )
    states = judge.built.scan.states(points.reshape(-1, 3), 0.006).reshape(len(which), -1)
    free, taken = (states == FREE).mean(axis=1), (states == OCCUPIED).mean(axis=1)
    # A part is missing only where the camera saw through its place.
    fitted = (
        judge.fitted(which, poses)
        - 2 * np.maximum(1 - free / 0.2, 0)
        - 2 * np.maximum(taken / (taken + free + 0.01) - 0.4, 0)
    )
    found = map(Placed, which, poses, judge.pictured(judge.effects(which, poses)), fitted, free)
    return sorted(found, key=lambda each: -each.score)


def _roughly(judge: Judge, which: Array, poses: Array) -> Callable[[Array, Array], Array]:
    sprites = judge.sprites(which, poses)
    return lambda rows, tries: judge.estimate(sprites, rows, tries)


def _climb(
    judge: Judge, which: Array, poses: Array, pictured: Callable[[Array, Array], Array], step: float, rounds: int
) -> tuple[Array, Array]:
    """Slide along the axes and the line of sight, and turn about the axes."""
    sight = unit(poses[:, :3, 3] - judge.view.eye)

    def moved(rows: Array, moves: Array) -> Array:
        turns = Rotation.from_rotvec(moves[:, 4:]).as_matrix() @ poses[rows, :3, :3]
        return rigid(turns, poses[rows, :3, 3] + moves[:, :3] + moves[:, 3:4] * sight[rows])

    def score(moves: Array) -> Array:
        rows = np.repeat(np.arange(len(which)), moves.shape[1])
        tries = moved(rows, moves.reshape(-1, 7))
        return (pictured(rows, tries) + judge.fitted(which[rows], tries)).reshape(moves.shape[:2])

    moves, scores = climb(score, np.zeros((len(which), 7)), step * np.array([1, 1, 1, 2.5, 3.5, 3.5, 3.5]), rounds)
    return moved(np.arange(len(which)), moves), scores


def _varied(judge: Judge, which: Array, poses: Array, scores: Array, count: int, apart: float) -> list[int]:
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
