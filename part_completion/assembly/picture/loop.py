"""The autoregressive loop: place the part that best explains the differential map, add it, and look again."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from part_completion.assembly.picture.placing import Placed, displaced, expected, polish, propose
from part_completion.assembly.picture.puzzle import Guess, Puzzle, without
from part_completion.assembly.picture.views import View

_VIEWS, _BEAM = 3, 2
_EXPLAINED = 5.0  # a residual, in the picture's noise, above which further views are tried
_UNKNOWN_LIMIT = 12  # parts sought when the kit does not say how many are missing


def network_alone(puzzle: Puzzle, view: View) -> Guess:
    """The paper's Algorithm 1: each step takes the network's first choice, unchecked."""
    guess = puzzle.scored(view, ())
    while len(guess.parts) < _most(puzzle) and (next_part := puzzle.judge(guess).expectation):
        if puzzle.missing is None and next_part.chance < 0.5:
            break
        guess = puzzle.scored(view, (*guess.parts, Placed(next_part.which[0], next_part.poses[0])))
    return guess


@dataclass(eq=False)
class Loop:
    """The same loop with every step checked by rendering, several guesses kept, and early choices revisited."""

    puzzle: Puzzle
    tried: list[Guess] = field(default_factory=list)  # whole answers, the one given among them
    _options: dict[Placed, list[Placed]] = field(default_factory=dict)  # what else was found when each part was

    def run(self, views: list[View]) -> Guess:
        puzzle = self.puzzle
        puzzle.tolerate(Guess(views[0]))
        first, later = self._starts(views)
        answers = self._completed(first)
        if later and answers[0].residual > _EXPLAINED * puzzle.reference.noise:
            answers += self._completed(later)
        answers = _leading(answers, 10, 3)
        puzzle.tolerate(answers[0])
        answers = _leading([puzzle.scored(each.view, each.parts, each.light) for each in answers], 10, 3)
        self.tried = list(answers)
        apart = [each for each in answers if not puzzle.alike(each.view, answers[0].view)]
        best = max(map(self._revisited, _leading(answers[:1] + apart, 2, 0.6)), key=lambda guess: guess.score)
        # One part put right can free the candidate, or the place, that an earlier one needed.
        unsettled = 2 < best.residual / puzzle.reference.noise < 20 and 1 < len(best.parts) < 5
        return self._revisited(best) if unsettled else best

    def _starts(self, views: list[View]) -> tuple[list[Guess], list[Guess]]:
        """Guesses with no parts: in the views to try, and in those to fall back on."""
        puzzle = self.puzzle
        views = [view for i, view in enumerate(views) if not any(puzzle.alike(view, other) for other in views[:i])]
        # The view's own score tells whether the parts that are there agree; the guess's, how much is left over.
        worth = {guess: guess.score + 8 * guess.view.score for guess in (puzzle.relit(view, ()) for view in views)}
        starts = sorted(worth, key=lambda guess: -worth[guess])
        # The more of the picture is missing, the less a view can be judged before the parts are placed.
        unknown = min(4 * starts[0].residual / np.count_nonzero(puzzle.reference.mask), 1)
        count = sum(worth[each] > worth[starts[0]] - 2.5 - unknown for each in starts[: _VIEWS + round(2 * unknown)])
        return starts[:count], starts[count:][:4]

    def _completed(self, beam: list[Guess]) -> list[Guess]:
        """Whole answers, best first."""
        puzzle = self.puzzle
        finished = [] if puzzle.missing else list(beam)
        grown = beam
        for _ in range(_most(puzzle)):
            grown = _leading([longer for guess in beam for longer in self._grown(guess)], 12, 3)
            grown = _leading([*puzzle.refitted(grown[:4], (1.2,)), *grown[4:]], 12, 3)
            beam = _unlike(grown)
            if puzzle.missing is None:
                best = max(guess.score for guess in finished)
                finished += grown
                # One of several missing parts explains too little to pay for itself, until the others are placed.
                evident = 3 * puzzle.reference.noise
                beam = [each for each in beam if each.score > best - 1.2 * (each.parts[-1].gain > evident)]
                if not beam:
                    break
            beam = _leading(beam, _BEAM, 0.7)
        return _leading(finished or grown, 99, np.inf)

    def _grown(self, guess: Guess) -> list[Guess]:
        judge = self.puzzle.judge(guess)
        # The view was fitted to less than the whole product: the more is unexplained, the farther out it may be.
        slack = float(np.clip(25 * guess.residual / np.count_nonzero(judge.reference.mask), 0.3, 2.5))
        judge = replace(judge, difference=judge.difference.slackened(slack), roughness=0.04)
        found = polish(judge, propose(judge, self.puzzle.spare(guess.parts)), 3)
        leaders = _contenders(found, 2)
        grown = self._contest(guess, len(guess.parts), leaders, (2.0,))
        # A large missing part misleads the light, which may then speak against it: the network needs no light.
        believed = [part for part in expected(judge) if all(_apart(part, other) for other in leaders)]
        if believed and slack > 1:
            grown += self._contest(guess, len(guess.parts), believed, (2.5, 1.5))
        self._options |= dict.fromkeys(leaders + believed, found)
        return grown

    def _revisited(self, guess: Guess) -> Guess:
        """Solve each part again, given the others and the view that they all fix."""
        puzzle, index = self.puzzle, 0
        while index < len(guess.parts):
            others, part = without(guess, index), guess.parts[index]
            judge = puzzle.judge(others)
            judge = replace(judge, difference=judge.difference.slackened(0.5), roughness=0.02)
            settled = not others.parts and guess.residual <= 1.5 * puzzle.reference.noise and part in self._options
            rough = self._options[part] if settled else propose(judge, puzzle.spare(others.parts))
            found = polish(judge, [part, *rough], 6)
            nearby = displaced(judge, found[0])
            leaders = _contenders(found, 4) + nearby[:3]
            contest = self._contest(others, index, leaders, (1.8, 1.0))
            # For the sake of the margins, the rest are scored in the leader's view.
            lead, rest = contest[0].score - found[0].score, [each for each in found + nearby if each not in leaders]
            self.tried += [
                replace(contest[0], parts=_joined(others, index, each), score=lead + each.score) for each in rest
            ]
            if puzzle.missing is None:
                contest += puzzle.refitted([others], (1.8, 1.0))
            self.tried += contest
            before, guess = guess, max(contest, key=lambda each: each.score)
            index += len(guess.parts) == len(before.parts)
        return guess

    def _contest(self, others: Guess, index: int, parts: list[Placed], reaches: tuple[float, ...]) -> list[Guess]:
        """Each of the parts with the `others`, in the view that suits it."""
        # What was missing misled the light: fit it again with the leader in place.
        light = self.puzzle.relit(others.view, _joined(others, index, parts[0]), others.light).light
        guesses = [Guess(others.view, _joined(others, index, part), light=light) for part in parts]
        return self.puzzle.refitted(guesses, reaches)


def _contenders(found: list[Placed], count: int) -> list[Placed]:
    """The first few, and the two tidiest of the rest, unless no change of view could save them."""
    tidiest = sorted(found[count:], key=lambda part: -part.fitted - 0.3 * part.pictured)[:2]
    least = found[0].fitted + 0.5 * found[0].pictured - 0.7
    return [part for part in found[:count] + tidiest if part.fitted + 0.5 * part.pictured > least]


def _apart(a: Placed, b: Placed) -> bool:
    return bool(np.abs(a.pose[:3, 3] - b.pose[:3, 3]).max() > 0.05)


def _joined(others: Guess, index: int, part: Placed) -> tuple[Placed, ...]:
    return (*others.parts[:index], part, *others.parts[index:])


def _most(puzzle: Puzzle) -> int:
    stock = sum(candidate.part.count for candidate in puzzle.candidates.each)
    return min(stock, _UNKNOWN_LIMIT if puzzle.missing is None else puzzle.missing)


def _leading(guesses: list[Guess], count: int, within: float) -> list[Guess]:
    ranked = sorted(guesses, key=lambda guess: -guess.score)[:count]
    return [guess for guess in ranked if guess.score >= ranked[0].score - within]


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
