"""Tells between whole answers that have been aligned and balanced, and so all suit the picture about as well."""

from __future__ import annotations

from part_completion.assembly.picture.puzzle import Guess

# The weight of each sign in a part's merit, and its usual value in a right part.
_TELLING = {
    "spanned": (0.05, 0.7),
    "flush": (-0.04, 2.5),
    "square": (-0.25, 0.9),
    "claiming": (0.6, 0.3),
    "twinned": (0.6, 0.2),
    "centred": (0.25, 0.5),
    "mirrored": (0.45, 0.35),
    "boxed": (0.5, 0.55),
    "retrieved": (0.5, 0.6),
    "joined": (0.2, 2.5),
    "carried": (1.0, 0.6),
    "spread": (-0.4, -5.2),
    "matched": (0.4, 0.4),
}


def merit(guess: Guess) -> float:
    assert guess.imbalance is not None
    parts = [part.features | part.signs for part in guess.parts]
    fit = sum(weight * (each[name] - usual) for each in parts for name, (weight, usual) in _TELLING.items())
    return guess.score + guess.agreement + fit - guess.imbalance


def lead(guess: Guess, rival: Guess) -> float:
    """In merit, if both have one and they have as many parts; else in score."""
    if guess.imbalance is None or rival.imbalance is None or len(guess.parts) != len(rival.parts):
        return guess.score - rival.score
    return merit(guess) - merit(rival)
