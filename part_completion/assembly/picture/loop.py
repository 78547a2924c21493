"""The autoregressive loop: place the part that best explains the differential map, add it, and look again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from part_completion.assembly.picture.foresight import foreseen_wholes
from part_completion.assembly.picture.placing import (
    Placed,
    assessed,
    contenders,
    expected,
    far_apart,
    propose,
    unpacked,
)
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.assembly.picture.revision import Revision
from part_completion.assembly.picture.views import View

_VIEWS, _BEAM = 3, 2
_NEAR_BEST = 0.22  # a view that scores so much less than the best is only fallen back on
_MUCH, _TIE = 0.2, 0.04  # with this share of the picture missing, views that score so alike both get every chance
_EXPLAINED = 5.0  # a residual, in the picture's noise, above which further views are tried
_WHOLE = 2.5  # and one below which a view that suits the scan less is not worth trying
_UNKNOWN_LIMIT = 12  # parts sought when the kit does not say how many are missing


def network_alone(puzzle: Puzzle, view: View) -> Guess:
    """The paper's Algorithm 1: each step takes the network's first choice, unchecked."""
    guess = puzzle.scored(view, ())
    while len(guess.parts) < _most(puzzle) and (next_part := puzzle.judge(guess).expectation):
        if puzzle.missing is None and next_part.chance < 0.5:
            break
        guess = puzzle.scored(view, (*guess.parts, Placed(next_part.which[0], next_part.poses[0])))
    return guess


@dataclass(frozen=True, eq=False)
class Loop:
    """The same loop with every step checked by rendering, several guesses kept, and early choices revisited."""

    puzzle: Puzzle
    imaginative: bool = False  # if no view suits, seek one for what the network imagines

    def run(self, views: list[View]) -> tuple[Guess, list[Guess]]:
        """The answer, and all the whole answers that were tried."""
        puzzle = self.puzzle
        puzzle.tolerate(Guess(views[0]))
        first = self._starts(views, _NEAR_BEST)[0]
        answers = self._completed(first)
        if answers[0].residual > _EXPLAINED * puzzle.reference.noise:
            tried = [guess.view for guess in first]
            later = [guess for guess in chain(*self._starts(views, np.inf)) if guess.view not in tried][:4]
            answers += self._completed(later) if later else []
        if self.imaginative and _leading(answers, 1, 0)[0].residual > _EXPLAINED * puzzle.reference.noise:
            answers += self._imagined(views[0])
        answers += self._in_its_light(max(answers, key=lambda guess: guess.score), first, answers)
        answers = _leading(answers, 10, 3)
        puzzle.tolerate(answers[0])
        answers = _leading([puzzle.scored(each.view, each.parts, each.light) for each in answers], 10, 3)
        apart = [each for each in answers if not puzzle.alike(each.view, answers[0].view)]
        tied = bool(apart) and puzzle.covered(answers[0]) > _MUCH and apart[0].view.score > answers[0].view.score - _TIE
        revision = Revision(puzzle)
        best = revision.best_of(_leading(answers[:1] + apart, 2, 3 if tied else 0.6), answers)
        return best, revision.tried

    def _imagined(self, view: View) -> list[Guess]:
        """Answers that structure alone suggests, and those that the loop then finds in their views."""
        puzzle, wholes = self.puzzle, foreseen_wholes(self.puzzle, view)
        unlike = [a for i, a in enumerate(wholes) if not any(puzzle.alike(a.view, b.view) for b in wholes[:i])]
        puzzle.patience = max(puzzle.patience, 3)
        return wholes + self._completed([puzzle.scored(each.view, (), each.light) for each in unlike])

    def _in_its_light(self, best: Guess, starts: list[Guess], answers: list[Guess]) -> list[Guess]:
        """Answers in a view that suits the scan as well, but failed: a large missing part may have misled its light."""
        puzzle = self.puzzle
        if puzzle.covered(best) < _MUCH or best.residual > 3 * _EXPLAINED * puzzle.reference.noise:
            return []
        close = [each.view for each in answers if each.score > best.score - 1.5]
        views = [each.view for each in starts if each.view.score > best.view.score - _TIE]
        views = [view for view in views if not any(puzzle.alike(view, other, 0.3) for other in close)][:2]
        if not views:
            return []
        light = puzzle.drawing(best.view, best.parts).light(puzzle.reference, best.view)
        return self._completed([puzzle.scored(v, (), light.turned(v.rotation.T @ best.view.rotation)) for v in views])

    def _starts(self, views: list[View], within: float) -> tuple[list[Guess], list[Guess]]:
        """Guesses with no parts: in the views to try, and in those to fall back on."""
        puzzle = self.puzzle
        views = [view for view in views if view.score > views[0].score - within]
        views = [view for i, view in enumerate(views) if not any(puzzle.alike(view, other) for other in views[:i])]
        # The view's own score tells whether the parts that are there agree; the guess's, how much is left over.
        worth = {guess: guess.score + 8 * guess.view.score for guess in (puzzle.relit(view, ()) for view in views)}
        starts = sorted(worth, key=lambda guess: -worth[guess])
        # The more of the picture is missing, the less a view can be judged before the parts are placed.
        unknown = min(4 * starts[0].residual / np.count_nonzero(puzzle.reference.mask), 1)
        count = sum(worth[each] > worth[starts[0]] - 2.5 - unknown for each in starts[: _VIEWS + round(2 * unknown)])
        return starts[:count], starts[count:]

    def _completed(self, beam: list[Guess]) -> list[Guess]:
        """Whole answers, best first."""
        puzzle = self.puzzle
        finished = [] if puzzle.missing else list(beam)
        grown = beam
        for _ in range(_most(puzzle)):
            fair, grown = max(guess.view.score for guess in beam) - 0.1, []
            for guess in beam:
                ahead = [each for each in grown if each.parts[-1].convincing and self._outviews(each, guess)]
                if not any(each.residual < _WHOLE * puzzle.reference.noise for each in ahead):
                    grown += self._grown(guess, guess.view.score > fair, beaten=bool(ahead))
            grown = _leading(grown, 12, 3)
            # Whole answers in one view are all aligned later, when they are heard again.
            last = len(grown[0].parts) == puzzle.missing
            firsts = [a for i, a in enumerate(grown[:3]) if not (last and any(a.view.near(b.view) for b in grown[:i]))]
            aligned = puzzle.each(lambda each: puzzle.aligned(each, [each.parts])[0], firsts)
            grown = _leading(aligned + [each for each in grown if each not in firsts], 12, 3)
            beam = _unlike(grown)
            if puzzle.missing is None:
                best = max(guess.score for guess in finished)
                finished += grown
                # One of several missing parts explains too little to pay for itself, until the others are placed.
                evident = 3 * puzzle.reference.noise
                beam = [each for each in beam if each.score > best - 1.2 * (each.parts[-1].gain > evident)]
                if not beam:
                    break
            beam = list(dict.fromkeys(_leading(beam, _BEAM, 0.7) + _in_the_best_views(beam)))
        return _leading(finished or grown, 99, np.inf)

    def _outviews(self, guess: Guess, other: Guess) -> bool:
        """Whether its view plainly suits the scan better. The more that its parts cover, the less that can be told."""
        return guess.view.score > other.view.score + 0.03 + 0.25 * self.puzzle.covered(guess)

    def _grown(self, guess: Guess, promising: bool, beaten: bool) -> list[Guess]:
        puzzle, judge, spare = self.puzzle, self.puzzle.judge(guess), list(self.puzzle.spare(guess.parts))
        # The view was fitted to less than the whole product: the more is unexplained, the farther out it may be.
        slack = float(np.clip(25 * guess.residual / np.count_nonzero(judge.reference.mask), 0.3, 2.5))
        judge = replace(judge, difference=replace(judge.difference, slack=slack), roughness=0.04)
        believed = expected(judge)
        found = puzzle.best_places(judge, spare, believed, brief=beaten)
        leaders = [replace(part, rivals=tuple((each, 0.0) for each in found)) for part in contenders(found, 2)]
        grown = self._contest(guess, leaders, (2.0,))

        # A large missing part misleads the light, which may then speak against it. These two ways need no light.
        unlit = [part for part in believed if slack > 1 or part.fitted > leaders[0].fitted + 0.7]
        left = min(each.residual for each in grown)
        worthwhile = promising and not beaten and not guess.parts and puzzle.patience > 0
        if worthwhile and slack > 2 and left > _EXPLAINED * puzzle.reference.noise:
            blind = replace(judge, difference=replace(judge.difference, unlit=True))
            unlit.append(assessed(blind, *unpacked(propose(blind, spare)))[0])
        for part in unlit:
            if all(far_apart(part, other) for other in leaders):
                grown += self._contest(guess, [part], (2.5, 1.5))
        return grown

    def _contest(self, others: Guess, parts: list[Placed], reaches: tuple[float, ...]) -> list[Guess]:
        """Each of the parts with the `others`, in the view that suits it."""
        # What was missing misled the light: fit it again with the leader in place.
        light = self.puzzle.relit(others.view, (*others.parts, parts[0]), others.light).light
        return self.puzzle.refitted([Guess(others.view, (*others.parts, part), light=light) for part in parts], reaches)


def _most(puzzle: Puzzle) -> int:
    stock = sum(candidate.part.count for candidate in puzzle.candidates.each)
    return min(stock, _UNKNOWN_LIMIT if puzzle.missing is None else puzzle.missing)


def _leading(guesses: list[Guess], count: int, within: float) -> list[Guess]:
    ranked = sorted(guesses, key=lambda guess: -guess.score)[:count]
    return [guess for guess in ranked if guess.score >= ranked[0].score - within]


def _in_the_best_views(guesses: list[Guess]) -> list[Guess]:
    """The best in each of the two views that best suit what is built. A wrong view may well explain more at first."""
    leaders = {guess.view.score: guess for guess in sorted(guesses, key=lambda guess: guess.score)}
    return [leaders[score] for score in sorted(leaders)[-2:] if score > max(leaders) - 0.05]


def _unlike(guesses: list[Guess]) -> list[Guess]:
    """Without those that an earlier one all but repeats, in its view and in its parts' places."""
    kept: list[Guess] = []
    for guess in guesses:
        if not any(_same(guess, other) for other in kept):
            kept.append(guess)
    return kept


def _same(a: Guess, b: Guess) -> bool:
    centres, others = (np.array([part.pose[:3, 3] for part in each.parts]) for each in (a, b))
    near = np.abs(centres[:, None] - others).max(axis=2).min(axis=1) < 0.06
    return bool(near.all() and np.trace(a.view.rotation @ b.view.rotation.T) > 2.9)
