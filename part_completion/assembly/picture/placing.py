"""The best places for one more part: propose widely, score roughly, then refine the few by rendering them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.picture import proposals
from part_completion.assembly.picture.climb import climb
from part_completion.assembly.picture.judge import Judge, weighed
from part_completion.assembly.picture.rendering import GAINED, WRONG
from part_completion.geometry.kernel import Kernel
from part_completion.geometry.poses import rigid, unit
from part_completion.results import Array
from part_completion.scene.sightings import FREE, OCCUPIED

Scored = tuple[Array, Array, Array]  # candidates, their poses, and their scores
_NUDGE, _REPEAT = 0.03, -1e9
# For each round of refinement: the places kept, the first step, the steps taken, and how coarsely they are scored.
_WIDE, _NARROW = ((48, 0.04, 5, 3), (20, 0.02, 6, 2)), ((10, 0.03, 6, 2),)
_ALONE = (20, 0.04, 5, 3), (8, 0.02, 6, 2)
_STANCES_IN_SIGHT, _HOPEFUL, _FINALISTS = 64, 3500, 12
_SOUGHT_ALONE = 12  # candidates


@dataclass(frozen=True, eq=False)
class Placed:
    candidate: int
    pose: Array  # T_scan_box
    pictured: float = 0.0  # its scores, given the other parts
    fitted: float = 0.0
    gain: float = 0.0  # pixels that it explains, less those that it gets wrong
    features: dict[str, float] = field(default_factory=dict)  # of which `fitted` is a weighted sum
    signs: dict[str, float] = field(default_factory=dict)  # of how well it is fixed, once it has been aligned
    firm: bool = False  # the scan fixes it better than the picture could
    rivals: tuple[tuple[Placed, float], ...] = ()  # what else was found for its turn, and its lead over each

    @property
    def score(self) -> float:
        return self.pictured + self.fitted

    @property
    def twinned(self) -> bool:
        """It lies exactly on the image of something in the scan."""
        return self.signs.get("twinned", 0) > 0.7

    @property
    def convincing(self) -> bool:
        """It fits well, and explains most of what was unexplained: a wider search all but never finds a better."""
        return self.fitted > 3.3 and self.pictured > 1.3


def propose(judge: Judge, allowed: Sequence[int], widely: bool = True) -> list[Placed]:
    """Rough places for the allowed candidates, best first. If not `widely`, those of the network and of symmetry."""
    found = _square_and_leaning(judge, allowed) if widely else []
    if not widely or judge.expectation is None:
        found.append(_drawn(judge, *proposals.on_orphans(judge, allowed)))
    if judge.expectation is not None:
        found.append(_drawn(judge, judge.expectation.which, judge.expectation.poses))
    return _refined(judge, found, _WIDE if widely else _NARROW)


def each_at_its_best(judge: Judge, allowed: Sequence[int]) -> list[Placed]:
    """A wide search for each candidate alone, so that neither the others nor the network crowd it out. Best first."""
    blind, found = replace(judge, expectation=None), []
    if len(allowed) > _SOUGHT_ALONE:
        which, _, scores = map(np.concatenate, zip(*_square_and_leaning(blind, allowed), strict=True))
        allowed = list(dict.fromkeys(which[np.argsort(-scores)]))[:_SOUGHT_ALONE]
    for index in allowed:
        rough = [*_square_and_leaning(blind, [index]), _drawn(blind, *proposals.on_orphans(blind, [index]))]
        found += polish(blind, _refined(blind, rough, _ALONE))[:2]
    return sorted(found, key=lambda part: -part.score)[:10]


def _refined(judge: Judge, found: list[Scored], stages: tuple[tuple[int, float, int, int], ...]) -> list[Placed]:
    which, poses, scores = map(np.concatenate, zip(*found, strict=True))
    for count, step, rounds, coarseness in stages:
        kept = _varied(which, poses, scores, count, 2 * step)
        which, poses = which[kept], poses[kept]
        scored = _roughly(judge, which, poses, coarseness)
        poses, scores = _climb(judge, poses, scored, step, rounds)
        rows, tries = proposals.settled(judge, which, poses)
        tidy = scored(rows, tries)
        best = _best_of_each(rows, tidy)
        better = tidy[best] > scores
        poses[better], scores[better] = tries[best[better]], tidy[best[better]]
    return [Placed(which[i], poses[i]) for i in _varied(which, poses, scores, _FINALISTS, 0.025)]


def _square_and_leaning(judge: Judge, allowed: Sequence[int]) -> list[Scored]:
    """Every stance, over the difference and against the assembly's planes; then the best, tilted to suit."""
    stances = [judge.candidates.each[index].stances for index in allowed]
    which, turns = np.repeat(allowed, [len(each) for each in stances]), np.concatenate(stances)
    reaches = (np.abs(turns) @ judge.candidates.halves[which, :, None])[..., 0]
    sprites, every = judge.sprites(which, rigid(turns), 32), np.arange(len(which))

    def best(rows: Array, centres: Array, count: int) -> tuple[Array, Array]:
        scores = judge.estimate_shifted(sprites, rows, turns, centres)
        order = np.argsort(-scores, axis=1)[:, :count]
        return np.take_along_axis(centres, order[..., None], axis=1), np.take_along_axis(scores, order, axis=1)

    seen, scores = best(every, proposals.over_difference(judge, turns, sprites, 80), 2)
    fit = np.argsort(-scores[:, 0])[:_STANCES_IN_SIGHT]
    seen = climb(
        lambda tries: judge.estimate_shifted(sprites, fit.repeat(2), turns, tries),
        seen[fit].reshape(-1, 3),
        np.full(3, 0.06),
        5,
        8,
    )[0]
    seen = proposals.along_sight(judge, seen.reshape(len(fit), -1, 3), 15)
    seen, seen_scores = best(fit, np.hstack([seen, proposals.snapped(judge, reaches[fit], seen, 0.06)]), 24)
    flush, flush_scores = best(every, proposals.against_planes(judge, reaches, 120), 24)
    rows, scores = np.append(fit, every).repeat(24), np.append(seen_scores, flush_scores)
    hopeful = np.argsort(-scores)[:_HOPEFUL]
    rows, scores = rows[hopeful], scores[hopeful]
    poses = rigid(turns[rows], np.vstack([seen, flush]).reshape(-1, 3)[hopeful])

    firsts = np.sort(np.unique(rows, return_index=True)[1])[:24].repeat(2)
    tilted = rows[firsts]
    leaning = _climb(judge, poses[firsts], lambda i, tries: judge.estimate(sprites, tilted[i], tries), 0.06, 10)[0]
    leaning, tilted, slides = (
        leaning.repeat(7, axis=0),
        tilted.repeat(7),
        np.tile(np.linspace(-0.3, 0.3, 7), len(firsts)),
    )
    leaning[:, :3, 3] += unit(leaning[:, :3, 3] - judge.view.eye) * slides[:, None]
    return [
        (which[rows], poses, scores + judge.fitted(which[rows], poses, 3)),
        (which[tilted], leaning, judge.estimate(sprites, tilted, leaning) + judge.fitted(which[tilted], leaning, 3)),
    ]


def _drawn(judge: Judge, which: Array, poses: Array) -> Scored:
    """Those that fit best, scored pixel by pixel: each has a turn of its own, and so no sprite."""
    if len(which) == 0:
        return which, poses, np.zeros(0)
    fitted = judge.fitted(which, poses, 3)
    kept = _varied(which, poses, fitted, 24, 0.02)
    return which[kept], poses[kept], fitted[kept] + judge.pictured(judge.effects(which[kept], poses[kept]), 0.08)


def polish(judge: Judge, rough: Sequence[Placed]) -> list[Placed]:
    """Refine the leaders, and add their flips and their tidiest neighbours. Best first."""
    leaders = assessed(judge, *unpacked(rough))
    count = min(sum(each.score > leaders[0].score - 1.0 for each in leaders), 4)
    which, poses = unpacked(leaders[:count])
    if len(flips := proposals.flipped(judge, which[0], poses[0])[1:]):
        flips = np.array([each.pose for each in assessed(judge, np.full(len(flips), which[0]), flips)[:3]])
        which, poses = np.append(which, [which[0]] * len(flips)), np.vstack([poses, flips])
    poses, scores = _climb(judge, poses, _roughly(judge, which, poses, 1), 0.014, 3)
    which, poses = which[np.argsort(-scores)], poses[np.argsort(-scores)]

    # The view is not refitted to each, and was bent towards the part as it was: so the picture counts for less.
    rows, nearby = proposals.settled(judge, which[:3], poses[:3])
    pictured = judge.estimate(judge.sprites(which[:3], poses[:3], 192), rows, nearby)
    fitted = judge.fitted(which[rows], nearby)
    tidy = (nearby[_best_of_each(rows, weight * pictured + fitted)] for weight in (0.4, 0.12))
    found = assessed(judge, np.concatenate([which, which[:3], which[:3]]), np.vstack([poses, *tidy])) + leaders[count:]
    which, poses = unpacked(found)
    return [found[i] for i in _varied(which, poses, np.array([each.score for each in found]), 99, 0.006, 2.997)]


def expected(judge: Judge) -> list[Placed]:
    """The tidiest of the network's first choices, if there is a network, with little regard to the picture."""
    if judge.expectation is None:
        return []
    which, poses = judge.expectation.which[:6], judge.expectation.poses[:6]
    rows, nearby = proposals.settled(judge, which, poses)
    poses = nearby[_best_of_each(rows, judge.fitted(which[rows], nearby, 2))]
    return [max(assessed(judge, which, poses), key=lambda each: each.fitted + 0.1 * each.pictured)]


def foreseen(judge: Judge) -> list[Placed]:
    """The network's first choices for its first few places, at their tidiest. Best first, by structure alone."""
    assert judge.expectation is not None
    which, poses = judge.expectation.which[:12], judge.expectation.poses[:12]
    rows, nearby = proposals.settled(judge, which, poses)
    poses = nearby[_best_of_each(rows, judge.fitted(which[rows], nearby, 2))]
    scores = judge.fitted(which, poses) + 0.5 * np.log(judge.candidates.areas[which])
    return [Placed(which[i], poses[i], fitted=scores[i]) for i in _varied(which, poses, scores, 4, 0.06)]


def displaced(judge: Judge, part: Placed) -> list[Placed]:
    """The best places a little way off, such as by a board's thickness. Only a refitted view tells them apart."""
    ways = np.vstack([np.eye(3), unit(part.pose[:3, 3] - judge.view.eye)])
    nudged = rigid(translation=_NUDGE * np.vstack([ways, -ways])) @ part.pose
    poses = np.vstack([nudged, proposals.settled(judge, *unpacked([part]))[1]])
    distances = np.linalg.norm(poses[:, :3, 3] - part.pose[:3, 3], axis=1)
    poses = poses[(distances > 0.6 * _NUDGE) & (distances < 2.5 * _NUDGE)]
    found = assessed(judge, np.full(len(poses), part.candidate), poses)
    scores = np.array([each.fitted + 0.2 * each.pictured for each in found])
    return [found[i] for i in _varied(*unpacked(found), scores, 8, 0.6 * _NUDGE)]


def substitutes(judge: Judge, allowed: Sequence[int], part: Placed) -> list[Placed]:
    """The look-alikes of a part, each at its tidiest in the part's place. Best first."""
    which = np.array([index for index in allowed if judge.candidates.lookalikes[part.candidate, index]], int)
    if len(which) == 0:
        return []
    poses = part.pose @ rigid([judge.candidates.turn_onto(index, part.candidate) for index in which])
    rows, nearby = proposals.settled(judge, which, poses)
    pictured = judge.estimate(judge.sprites(which, poses, 96), rows, nearby)
    return assessed(judge, which, nearby[_best_of_each(rows, 0.4 * pictured + judge.fitted(which[rows], nearby, 2))])


def assessed(judge: Judge, which: Array, poses: Array) -> list[Placed]:
    """Scored in full. Best first."""
    effects = judge.effects(which, poses)
    gains = effects[:, GAINED] - effects[:, WRONG]
    features = judge.features(which, poses) | _sighted(judge, which, poses)
    features["evident"] = np.clip(gains / (2 * judge.reference.noise + 0.2 * judge.difference.residual), 0, 1)
    fitted = weighed(features)
    each = [dict(zip(features, row, strict=True)) for row in np.column_stack(list(features.values())).tolist()]
    return sorted(map(Placed, which, poses, judge.pictured(effects), fitted, gains, each), key=lambda part: -part.score)


def contenders(found: list[Placed], count: int) -> list[Placed]:
    """The first few, and the two tidiest of the rest, unless no change of view could save them."""
    tidiest = sorted(found[count:], key=lambda part: -part.fitted - 0.3 * part.pictured)[:2]
    least = found[0].fitted + 0.5 * found[0].pictured - 0.7
    return [part for part in found[:count] + tidiest if part.fitted + 0.5 * part.pictured > least]


def moved(a: Placed, b: Placed) -> float:
    return float(np.abs(a.pose - b.pose)[:3, 3].max())


def far_apart(a: Placed, b: Placed) -> bool:
    return moved(a, b) > 0.05


def distinct(parts: Sequence[Placed]) -> list[Placed]:
    """Without those that lie so near an earlier one that alignment would bring them to the same place."""
    return [parts[i] for i in _varied(*unpacked(parts), -10.0 * np.arange(len(parts)), len(parts), 0.01, 2.997)]


def unpacked(parts: Sequence[Placed]) -> tuple[Array, Array]:
    return np.array([each.candidate for each in parts], int), np.reshape([each.pose for each in parts], (-1, 4, 4))


def _best_of_each(rows: Array, scores: Array) -> Array:
    """The index of the best score for each value in the sorted `rows`."""
    return np.lexsort((-scores, rows))[np.flatnonzero(np.diff(rows, prepend=-1))]


def _sighted(judge: Judge, which: Array, poses: Array) -> dict[str, Array]:
    """A part is missing only where the camera saw through its place."""
    built, points = judge.built, judge.candidates.on(which, poses)
    states = built.scan.states(points.reshape(-1, 3), 0.006).reshape(len(which), -1)
    # Depth cannot see through the place of a thin board that would lie on the floor: there, bare floor was seen.
    states[(points[..., 2] < built.scan.floor + 0.02) & (states == OCCUPIED) & (built.nearness.at(points) == 0)] = FREE
    free, taken = (states == FREE).mean(axis=1), (states == OCCUPIED).mean(axis=1)
    overlaid = np.maximum(taken / (taken + free + 0.01) - 0.55, 0)
    return {"unseen": np.maximum(1 - free / 0.22, 0), "obscured": 1 - free, "taken": overlaid}


def _roughly(judge: Judge, which: Array, poses: Array, coarseness: int) -> Callable[[Array, Array], Array]:
    sprites = judge.sprites(which, poses, 192 // coarseness)
    return lambda rows, tries: judge.estimate(sprites, rows, tries) + judge.fitted(which[rows], tries, coarseness)


def _climb(
    judge: Judge, poses: Array, scored: Callable[[Array, Array], Array], step: float, rounds: int, turning: int = 3
) -> tuple[Array, Array]:
    """Slide along the axes and the line of sight, and turn about the axes."""
    sight = unit(poses[:, :3, 3] - judge.view.eye)

    def moved(rows: Array, moves: Array) -> Array:
        turns = Rotation.from_rotvec(moves[:, 4:]).as_matrix() @ poses[rows, :3, :3] if turning else poses[rows, :3, :3]
        return rigid(turns, poses[rows, :3, 3] + moves[:, :3] + moves[:, 3:4] * sight[rows])

    def score(moves: Array) -> Array:
        rows = np.repeat(np.arange(len(poses)), moves.shape[1])
        return scored(rows, moved(rows, moves.reshape(len(rows), -1))).reshape(moves.shape[:2])

    steps = step * np.array([1, 1, 1, 2.5] + [3.5] * turning)
    moves, scores = climb(score, np.zeros((len(poses), len(steps))), steps, rounds)
    return moved(np.arange(len(poses)), moves), scores


def _varied(which: Array, poses: Array, scores: Array, count: int, apart: float, trace: float = 2.9) -> list[int]:
    """The best, without near repeats, and with a place for every candidate before many for one."""
    order, kept = np.argsort(-scores)[:1500], np.full(count, -1)
    _vary("cpu", 1, which[order], poses[order], apart, trace, out=(scores[order].astype(float), kept))
    return order[kept[kept >= 0]].tolist()


@Kernel
def _vary(_: int, which: Array, poses: Array, apart: float, trace: float, scores: Array, kept: Array) -> None:
    for turn in range(kept.shape[0] if scores.shape[0] else 0):
        best = scores.argmax()
        if scores[best] <= _REPEAT:
            return
        kept[turn] = best
        for other in range(scores.shape[0]):
            if which[other] == which[best]:
                turned = moved = 0.0
                for row in range(3):
                    moved = max(moved, abs(poses[other, row, 3] - poses[best, row, 3]))
                    for column in range(3):
                        turned += poses[other, row, column] * poses[best, row, column]
                scores[other] = _REPEAT if turned >= trace and moved < apart else scores[other] - 2 / kept.shape[0]
