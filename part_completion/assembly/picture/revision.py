"""A second look at whole answers: part by part, against the other answers, and with parts moved together."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, reduce

import numpy as np

from part_completion.assembly.picture.contest import afresh, solved_again
from part_completion.assembly.picture.merit import merit
from part_completion.assembly.picture.placing import Placed, distinct, moved
from part_completion.assembly.picture.puzzle import Guess, Puzzle, without
from part_completion.assembly.picture.regrouping import exchanged, shifted

_REHEARD = 4
_HOPELESS = 25  # a residual, in the picture's noise, that no small change will explain


@dataclass(eq=False)
class Revision:
    puzzle: Puzzle
    tried: list[Guess] = field(default_factory=list)

    def best_of(self, leading: list[Guess], answers: list[Guess]) -> Guess:
        """The best that can be made of the `leading` answers. All `answers` join `tried`, or are heard again."""
        puzzle, noise = self.puzzle, self.puzzle.reference.noise
        hopeful = [each for each in leading[1:] if each.residual < _HOPELESS * noise]
        best = reduce(self._better, map(self._revisited, [leading[0], *hopeful]))
        if best.residual > _HOPELESS * noise:
            return best
        best = self._challenged(best, self._reheard(best, answers), -0.2)
        if 1 < len(best.parts) < 5:
            best = self._challenged(best, [*map(puzzle.balanced, exchanged(puzzle, best))], 1.5)
            best = self._challenged(best, [*map(puzzle.balanced, shifted(puzzle, best))], 0.6)
        return self._second_look(best)

    def _challenged(self, best: Guess, others: list[Guess], within: float) -> Guess:
        """The best of the others is revisited, if its merit is `within` reach."""
        if not others or merit(challenger := max(others, key=merit)) < merit(best) - within:
            return best
        return self._better(best, self._revisited(challenger))

    def _better(self, guess: Guess, other: Guess) -> Guess:
        loser, winner = sorted((guess, other), key=merit)
        self.tried.append(loser)
        return winner

    def _reheard(self, best: Guess, answers: list[Guess]) -> list[Guess]:
        """The loop's answers in the same view, aligned as the best was: a raw score says little of a close contest."""
        puzzle = self.puzzle
        near = [each for each in answers if each.view.near(best.view) and len(each.parts) == len(best.parts)]
        self.tried += [each for each in answers if each not in near]
        unlike = [best]
        for each in near:
            if each.score > best.score - 1.5 and not any(_repeats(each, other) for other in unlike):
                unlike.append(each)
        judge, heard = cache(lambda others: puzzle.judge(replace(best, parts=others))), []
        for guess in puzzle.aligned(best, [each.parts for each in unlike[1 : 1 + _REHEARD]]):
            for index in range(len(guess.parts)):
                guess = afresh(puzzle, guess, index, judge(without(guess, index).parts))
            heard.append(puzzle.balanced(guess))
        self.tried += heard
        return heard

    def _revisited(self, guess: Guess) -> Guess:
        """Part by part, and round again while any changes: it may take what another explained, or free its place."""
        index = steady = 0
        for turn in range(2 * len(guess.parts) + 1):
            hopeless = guess.residual > _HOPELESS * self.puzzle.reference.noise
            if (turn if hopeless else steady) >= len(guess.parts):
                break
            index %= len(guess.parts)
            before, guess = guess, self._solved_again(guess, index)
            if len(guess.parts) < len(before.parts):
                steady = 0
                continue
            old, new = before.parts[index], guess.parts[index]
            stayed = (old.candidate == new.candidate and moved(old, new) < 0.012) or new.rivals[0][1] < 0.2
            index, steady = index + 1, steady * stayed + 1
        return guess if guess.parts else self.puzzle.balanced(self.puzzle.aligned(guess, [()])[0])

    def _second_look(self, guess: Guess) -> Guess:
        """The least convincing of the parts in doubt is sought again, among all candidates."""
        unexplained, parts = guess.residual > 2 * self.puzzle.reference.noise, guess.parts
        if not (doubted := [part for part in parts if _in_doubt(part, unexplained, len(parts))]):
            return guess
        again = self._solved_again(guess, parts.index(min(doubted, key=lambda part: part.score)), thoroughly=True)
        self.tried.append(guess)
        return self._revisited(again) if len(again.parts) > 1 and merit(again) > merit(guess) + 0.5 else again

    def _solved_again(self, guess: Guess, index: int, thoroughly: bool = False) -> Guess:
        winner, losers = solved_again(self.puzzle, guess, index, thoroughly)
        self.tried += losers
        return winner


def _repeats(guess: Guess, other: Guess) -> bool:
    return all(any(len(distinct([a, b])) == 1 for b in other.parts) for a in guess.parts)


def _in_doubt(part: Placed, unexplained: bool, count: int) -> bool:
    if unexplained and count == 1 and part.signs["lopsided"] > np.log(0.03):
        return True  # a part of another product may fill most of the place, and so convince
    contested = any(lead < 0.64 and moved(rival, part) > 0.02 for rival, lead in part.rivals)
    return not part.convincing and (unexplained or contested if count == 1 else unexplained and not part.twinned)
