"""From a piece of the scan to the pose of a model in it, with the poses that fit as well."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from part_completion.assembly.evidence import flush, judge
from part_completion.assembly.fitting.play import without_play
from part_completion.assembly.fitting.refinement import Estimate, refine
from part_completion.assembly.fitting.rivals import Duel, Hypothesis, disputed, duel
from part_completion.assembly.fitting.settling import Table
from part_completion.assembly.fitting.subjects import evenly, telling_first
from part_completion.assembly.fitting.voting import Ballot, attitudes
from part_completion.assembly.model import Model
from part_completion.assembly.views import Views
from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import transform
from part_completion.geometry.symmetry import SQUARE_TURNS, turns_about
from part_completion.results import Array
from part_completion.scene.sightings import FREE

_ROUGH, _SETTLED, _RIVALS, _FINALISTS = 200, 40, 10, 4  # poses kept at each stage
_ROUGH_VIEWS = 7
_CLOSE = 0.8  # of the best rough score: a pose below it is no rival


@dataclass(frozen=True, eq=False)
class Fit:
    best: Hypothesis
    equals: tuple[Hypothesis, ...]  # they have built the same shape, so that any of them is right
    rivals: tuple[Hypothesis, ...]  # they differ, but only where the views cannot tell


class Finder:
    def __init__(self, model: Model) -> None:
        self.model, self._ballot, self._table = model, Ballot(model), Table(model)
        self._probes = model.samples[: min(300 + 10 * model.count, 1500)]
        parts = self._probes.parts
        self._probe_areas = np.eye(model.count)[parts] * (model.areas / np.bincount(parts, None, model.count).clip(1))

    def rough(
        self, subject: Surface, around: Surface, up: Array, views: Views, hints: Sequence[Array], thorough: bool
    ) -> tuple[Array, Array]:
        """Distinct poses for `subject`, the best first, and the share of `around` that each accounts for."""
        pitch = self._table.cell / 2
        subject, around = telling_first(evenly(subject, pitch)), evenly(around, pitch)
        poses = self._ballot.vote(subject, attitudes(self.model, subject, up, thorough), _ROUGH * (1 + 2 * thorough))
        poses = self._table.settle(poses, subject[np.arange(min(len(subject), 120))], (2, 1.5, 1, 0.7, 0.5))
        few = views.among(np.arange(len(views))[::-1] % (len(views) // _ROUGH_VIEWS + 1) == 0)
        poses = self._ranked(poses, around, few, 3 * _SETTLED)[0][:_SETTLED]

        # Furniture is nearly symmetric, so the best pose's flips are its likeliest rivals.
        best, inside = poses[0], (subject.points - poses[0, :3, 3]) @ poses[0, :3, :3]
        flips = best @ turns_about(np.quantile(inside, [0.01, 0.99], axis=0).mean(axis=0), SQUARE_TURNS)
        poses = np.concatenate([np.reshape(hints, (-1, 4, 4)), poses, flips])
        telling = telling_first(around)[np.arange(min(len(around), 400))]
        return self._ranked(self._table.settle(poses, telling, (1, 0.7, 0.5, 0.3, 0.3)), around, views, _SETTLED)

    def _ranked(self, poses: Array, scan: Surface, views: Views, count: int) -> tuple[Array, Array]:
        """Seen surface counts for a pose and seen-through space against, but a part may be left out instead."""
        model, cell, sample = self.model, self._table.cell, scan[np.arange(min(len(scan), 800))]
        explained = self._table.explained(poses, sample, np.full(len(sample), 1 / len(sample)), 0.003 + 0.35 * cell)
        order = np.argsort(-explained.sum(axis=1), kind="stable")
        order = order[self._distinct(poses[order])][:count]
        poses, explained = poses[order], explained[order]

        probes = self._probes.inset(cell / 2) @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
        free = views.sightings.states(probes.reshape(-1, 3), cell / 4).reshape(len(poses), -1) == FREE
        free |= views.heights(probes) < -cell / 2
        through = free @ self._probe_areas / model.areas
        kept = np.maximum(explained * (1 - 2 * through), 0)
        scores = kept.sum(axis=1)
        order = np.argsort(-scores, kind="stable")
        return poses[order], scores[order]

    def _distinct(self, poses: Array) -> Array:
        corners = np.column_stack([np.vstack([np.diag(self.model.half), -self.model.half]), np.ones(4)])
        marks = (poses[:, :3] @ corners.T - poses[:1, :3, 3:]).reshape(len(poses), -1)
        squares = (marks**2).sum(axis=1)
        alike = squares[:, None] + squares - 2 * marks @ marks.T < 4 * (0.7 * self._table.cell) ** 2
        return ~np.tril(alike, -1).any(axis=1)

    def fit(self, poses: Array, scores: Array, views: Views) -> Fit | None:
        """Refine the best rough poses, and let the views choose among them."""
        contenders = [self.examine(pose, views) for pose in poses[scores >= _CLOSE * scores[0]][:_RIVALS]]
        left = [each for each in contenders if each.evidence.present.any()]
        if not left:
            return None
        best, duels = self._tournament(left, finely=False)
        # A flush part that is taken for present shifts a pose, which then loses. The favourite gets a second hearing.
        others = [each for each in duels if not duels[each].won or each is left[0]]
        best, duels = self._finals(self.polish(best, views), {each: duels[each] for each in others}, views)
        return Fit(
            without_play(self.model, best),
            *(tuple(each for each in duels if duels[each].same == same) for same in (True, False)),
        )

    def _finals(
        self, best: Hypothesis, heats: dict[Hypothesis, Duel], views: Views
    ) -> tuple[Hypothesis, dict[Hypothesis, Duel]]:
        """A closer look at the rivals that would move a missing part. Returns the winner, and all it does not beat."""
        model, finals = self.model, dict[Hypothesis, Duel]()

        def matters(each: Hypothesis) -> bool:
            return bool(disputed(model, best, each, finely=True).any()) if model.count > 1 else not heats[each].same

        # A new winner may be at odds with rivals that did not matter to the last.
        while close := list(islice(filter(matters, heats), _FINALISTS)):
            heats = {each: result for each, result in heats.items() if each not in close}
            entrants = [best, *finals, *(self.polish(each, views) for each in close)]
            best, finals = self._tournament(entrants, finely=True)
            finals = {each: result for each, result in finals.items() if not result.won}
            if best is entrants[0] and (len(close) < _FINALISTS or len(finals) >= _FINALISTS):
                break
        return best, finals | {each: result for each, result in heats.items() if not result.won}

    def _tournament(self, entrants: list[Hypothesis], *, finely: bool) -> tuple[Hypothesis, dict[Hypothesis, Duel]]:
        """The winner, and how it fares against each of the others."""
        best, duels = entrants[0], dict[Hypothesis, Duel]()
        for each in entrants[1:]:
            duels[each] = duel(self.model, best, each, best.views, finely=finely)
            if duels[each].lead < 0:
                best, duels = each, {}
        late = [each for each in entrants if each is not best and each not in duels]
        return best, duels | {each: duel(self.model, best, each, best.views, finely=finely) for each in late}

    def examine(self, pose: Array, views: Views) -> Hypothesis:
        model, cell = self.model, self._table.cell
        probes = transform(pose, self._probes.inset(cell / 2))
        through = (views.sightings.states(probes, cell / 4) == FREE) @ self._probe_areas / model.areas
        built = through <= max(0.4, through.min())
        estimate = refine(model, pose, views, built, (0.4 * cell, 0.25 * cell, model.tolerance, model.tolerance), 1200)
        return self._judged(estimate, views, closely=False)

    def polish(self, guess: Hypothesis, views: Views, *, again: bool = True) -> Hypothesis:
        """Refine with many rays, and `again` if it rested on a part that a close look finds missing."""
        model, estimate, present = self.model, guess.estimate, guess.evidence.present
        firm = present & ~flush(model, guess.pose, views)
        firm = firm if guess.evidence.on[firm].sum() > 0.3 * guess.evidence.on[present].sum() else present
        for _ in range(3):
            before = estimate.T_world_model
            estimate = refine(model, before, guess.views, present, (model.tolerance,) * 2, 6000, firm)
            if model.apart(before, estimate.T_world_model) < model.tolerance / 2:
                break
        judged = self._judged(estimate, views, closely=True)
        dropped = again and (present & judged.evidence.missing).any() and judged.evidence.present.any()
        return self.polish(judged, views, again=False) if dropped else judged

    def _judged(self, estimate: Estimate, views: Views, *, closely: bool) -> Hypothesis:
        evidence, since = judge(self.model, estimate.T_world_model, views, closely=closely)
        return Hypothesis(estimate, evidence, views.since(since), since)
