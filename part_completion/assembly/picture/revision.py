"""A second look at whole answers: each part is solved again, given the others and the view that they all fix."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from part_completion.assembly.picture.placing import (
    Placed,
    assessed,
    contenders,
    displaced,
    distinct,
    expected,
    far_apart,
    polish,
    substitutes,
    unpacked,
)
from part_completion.assembly.picture.puzzle import Guess, Puzzle, without
from part_completion.geometry.poses import rigid

# The weight of each sign in a part's merit, and its usual value in a right part.
_TELLING = {
    "spanned": (0.35, 0.7),
    "centred": (0.25, 0.5),
    "mirrored": (0.45, 0.35),
    "boxed": (0.5, 0.55),
    "retrieved": (0.5, 0.6),
    "joined": (0.2, 2.5),
    "carried": (1.0, 0.6),
    "spread": (-0.4, -5.2),
    "matched": (0.4, 0.4),
}


@dataclass(eq=False)
class Revision:
    puzzle: Puzzle
    tried: list[Guess] = field(default_factory=list)

    def best_of(self, answers: list[Guess]) -> Guess:
        finalists, noise = [self._revisited(each) for each in answers], self.puzzle.reference.noise
        best = max(finalists, key=_merit)
        if 1 < len(best.parts) < 5 and best.residual < 20 * noise:
            finalists += map(self._revisited, self._exchanged(best))
        self.tried += finalists
        return max(finalists, key=_merit)

    def _revisited(self, guess: Guess) -> Guess:
        """Part by part, and round again while any changes: it may take what another explained, or free its place."""
        index = steady = 0
        for _ in range(2 * len(guess.parts) + 1):
            if steady >= len(guess.parts):
                break
            index %= len(guess.parts)
            before, guess = guess, self._solved_again(guess, index)
            if len(guess.parts) < len(before.parts):
                steady = 0
                continue
            old, new = before.parts[index], guess.parts[index]
            stayed = old.candidate == new.candidate and np.abs(old.pose - new.pose)[:, 3].max() < 0.012
            index, steady = index + 1, steady * stayed + 1
        return guess

    def _solved_again(self, guess: Guess, index: int) -> Guess:
        """With the best part in that one's stead; or without it, if it is not needed."""
        puzzle, part = self.puzzle, guess.parts[index]
        guess = puzzle.relit(guess.view, guess.parts, guess.light)
        others = without(guess, index)
        exact = puzzle.judge(others)
        judge = replace(exact, difference=replace(exact.difference, slack=0.5), roughness=0.02)
        known, spare = [part, *expected(judge)], list(puzzle.spare(others.parts))
        if not others.parts and guess.residual <= 1.5 * puzzle.reference.noise and part.rivals:
            found = polish(judge, [*known, *(each for each, _ in part.rivals)])
        else:
            found = puzzle.best_places(judge, spare, known)
        beside = displaced(judge, found[0])[:3] + substitutes(judge, spare, found[0])[:2]
        leaders = distinct([part, *contenders(found, 4), *beside])

        contest = []
        for each in puzzle.aligned(guess, [_joined(others, index, leader) for leader in leaders]):
            moved = each.parts[index]
            fresh = replace(assessed(exact, *unpacked([moved]))[0], signs=moved.signs)
            score = each.score + puzzle.worth(fresh) - puzzle.worth(moved)
            contest.append(replace(each, parts=_joined(without(each, index), index, fresh), score=score))
        worths = np.array([_merit(each) for each in contest])
        best, leads = contest[worths.argmax()], worths.max() - worths
        rivals = [(each.parts[index], lead) for each, lead in zip(contest, leads, strict=True)]
        # Those not aligned tell only of other places: one that is near might have come to the same.
        rivals += [(each, found[0].score - each.score) for each in found if far_apart(each, best.parts[index])]
        if puzzle.missing is None:
            fewer = puzzle.aligned(guess, [others.parts])[0]
            if fewer.score > best.score:
                self.tried.append(best)
                return fewer
            self.tried.append(fewer)
        winner = replace(best.parts[index], rivals=tuple(rivals))
        return replace(best, parts=_joined(without(best, index), index, winner))

    def _exchanged(self, guess: Guess) -> list[Guess]:
        """With two parts of about one size in each other's places: neither could get there while the other stayed."""
        candidates, choices = self.puzzle.candidates, []
        for i, j in combinations(range(len(guess.parts)), 2):
            parts, a, b = list(guess.parts), guess.parts[i], guess.parts[j]
            if candidates.lookalikes[a.candidate, b.candidate]:
                turn = rigid(candidates.turn_onto(b.candidate, a.candidate))
                parts[i] = replace(a, candidate=b.candidate, pose=a.pose @ turn)
                parts[j] = replace(b, candidate=a.candidate, pose=b.pose @ turn.T)
                choices.append(tuple(parts))
        return self.puzzle.aligned(guess, choices[:2]) if choices else []


def _merit(guess: Guess) -> float:
    """Its score, and what tells between answers that have been aligned, and so all suit the picture about as well."""
    parts = [part.features | part.signs for part in guess.parts]
    fit = sum(weight * (each[name] - usual) for each in parts for name, (weight, usual) in _TELLING.items())
    return guess.score + guess.agreement + fit


def _joined(others: Guess, index: int, part: Placed) -> tuple[Placed, ...]:
    return (*others.parts[:index], part, *others.parts[index:])
