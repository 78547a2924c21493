"""Changes to several parts at once: solving each alone cannot reach them, since the others hold it where it is."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from part_completion.assembly.picture.placing import moved
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.geometry.poses import rigid

_SHIFTS = rigid(translation=0.035 * np.vstack([np.eye(3), -np.eye(3)]))
_MOVED = 0.018  # alignment brings most shifts back to within this


def exchanged(puzzle: Puzzle, guess: Guess) -> list[Guess]:
    """With two parts of about one size in each other's places."""
    candidates, choices = puzzle.candidates, []
    for i, j in combinations(range(len(guess.parts)), 2):
        parts, a, b = list(guess.parts), guess.parts[i], guess.parts[j]
        if candidates.lookalikes[a.candidate, b.candidate] and not (a.twinned or b.twinned):
            turn = rigid(candidates.turn_onto(b.candidate, a.candidate))
            parts[i] = replace(a, candidate=b.candidate, pose=a.pose @ turn, firm=False)
            parts[j] = replace(b, candidate=a.candidate, pose=b.pose @ turn.T, firm=False)
            choices.append(tuple(parts))
    return puzzle.aligned(guess, choices[:2])


def shifted(puzzle: Puzzle, guess: Guess) -> list[Guess]:
    """With all its parts, or two of three, moved together along an axis. The view follows them."""
    count = len(guess.parts)
    choices = [
        tuple(replace(p, pose=shift @ p.pose, firm=False) if i in group else p for i, p in enumerate(guess.parts))
        for group in [range(count), *(combinations(range(count), 2) if count == 3 else ())]
        if not any(guess.parts[i].twinned for i in group)
        for shift in _SHIFTS
    ]
    return [each for each in puzzle.aligned(guess, choices) if max(map(moved, each.parts, guess.parts)) > _MOVED]
