"""Solves one part of a whole answer again, given the others and the view that they all fix."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from part_completion.assembly.picture.judge import Judge
from part_completion.assembly.picture.merit import merit
from part_completion.assembly.picture.placing import (
    Placed,
    assessed,
    contenders,
    displaced,
    distinct,
    each_at_its_best,
    expected,
    far_apart,
    polish,
    substitutes,
    unpacked,
)
from part_completion.assembly.picture.puzzle import Guess, Puzzle, without
from part_completion.assembly.picture.twins import twins

_TWIN_WORTH = 1.5  # what a twin in the scan says for a part, when their number is not known


def solved_again(puzzle: Puzzle, guess: Guess, index: int, thoroughly: bool = False) -> tuple[Guess, list[Guess]]:
    """With the best part in that one's stead, or without it if it is not needed; then the other, if both may be."""
    part, guess = guess.parts[index], puzzle.relit(guess.view, guess.parts, guess.light)
    others = without(guess, index)
    exact = puzzle.judge(others)
    judge = replace(exact, difference=replace(exact.difference, slack=0.5), roughness=0.02)
    known, spare = [part, *expected(judge)], list(puzzle.spare(others.parts))
    sought = any(rival.signs or not others.parts for rival, _ in part.rivals)  # with the others already in place
    if sought and guess.residual <= 1.5 * puzzle.reference.noise:
        found = polish(judge, [*known, *(each for each, _ in part.rivals if each.candidate in spare)])
    else:
        found = puzzle.best_places(judge, spare, known)
    beside = displaced(judge, found[0])[:3] + substitutes(judge, spare, found[0])[:2]
    beside += each_at_its_best(judge, spare) if thoroughly else []
    leaders = distinct([part, *contenders(found, 4), *beside])

    def heard(parts: list[Placed], holders: tuple[Placed, ...] = ()) -> dict[Placed, Guess]:
        aligned = puzzle.challengers(guess, [_replaced(guess, index, each).parts for each in parts], holders)
        kept = {each: result for each, result in zip(parts, aligned, strict=True) if result is not None}
        weighed = puzzle.each(lambda each: puzzle.balanced(afresh(puzzle, each, index, exact)), [*kept.values()])
        return dict(zip(kept, weighed, strict=True))

    contest = heard(leaders, guess.parts)
    if not _settled(max(contest.values(), key=merit).parts[index]):
        contest |= heard(twins(judge, spare, 4))
    contest |= heard(puzzle.variants.of(exact, spare, max(contest.values(), key=merit).parts[index]))
    best = max(contest.values(), key=merit)
    fewer = puzzle.aligned(guess, [others.parts] * (puzzle.missing is None))
    if fewer and fewer[0].score > best.score + _TWIN_WORTH * best.parts[index].signs["claiming"]:
        return puzzle.balanced(fewer[0]), [best]

    # The first rival is the part as it was.
    rivals = [(each.parts[index], merit(best) - merit(each)) for each in contest.values()]
    # Those not aligned tell only of other places: one that is near might have come to the same.
    # Their leads are reckoned through the first of them, which was aligned, or is much as the part was.
    first = merit(best) - merit(contest.get(found[0], contest[part])) + found[0].score
    unaligned = [each for each in found if each not in leaders and far_apart(each, best.parts[index])]
    rivals += [(each, first - each.score) for each in unaligned]
    return _replaced(best, index, replace(best.parts[index], rivals=tuple(rivals))), fewer


def afresh(puzzle: Puzzle, guess: Guess, index: int, judge: Judge) -> Guess:
    """With one part judged again, where alignment has brought it."""
    stale = guess.parts[index]
    fresh = replace(assessed(judge, *unpacked([stale]))[0], firm=stale.firm, signs=stale.signs)
    return replace(_replaced(guess, index, fresh), score=guess.score + puzzle.worth(fresh) - puzzle.worth(stale))


def _settled(part: Placed) -> bool:
    """The whole is all but symmetric with it, so that the scan holds no better twin."""
    fair = part.twinned or (part.convincing and part.signs["lone"] < 0.1)
    return fair and part.signs["lopsided"] < np.log(0.02)


def _replaced(guess: Guess, index: int, part: Placed) -> Guess:
    return replace(guess, parts=(*guess.parts[:index], part, *guess.parts[index + 1 :]))
