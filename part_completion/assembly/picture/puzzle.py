"""A picture, candidates and what is built; and how well a guess at the missing parts accounts for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from part_completion.assembly.picture.alignment import Aligner
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.difference import Difference, Drawing, Known
from part_completion.assembly.picture.edges import Backdrop
from part_completion.assembly.picture.judge import PICTURE_WEIGHT, Judge
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.placing import Placed, unpacked
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.symmetries import equal_turns
from part_completion.assembly.picture.views import View, ViewFitter, refitted
from part_completion.geometry.kernel import Device
from part_completion.geometry.symmetry import turn_between
from part_completion.results import Array

if TYPE_CHECKING:
    from part_completion.assembly.network.proposer import Proposer

_PART_COST = 2.2  # what a part must score to be called missing, when their number is not known
_BLUR_COST = 1.5


@dataclass(frozen=True, eq=False)
class Guess:
    """A view, and the parts that complete the assembly in it."""

    view: View
    parts: tuple[Placed, ...] = ()
    score: float = 0.0
    residual: float = 0.0  # pixels of the picture that it leaves unexplained
    blur: float = 0.0
    light: Light | None = None
    agreement: float = 0.0  # of its parts' edges with the picture's, once it has been aligned


@dataclass(eq=False)
class Puzzle:
    reference: Reference
    candidates: Candidates
    built: Built
    missing: int | None
    proposer: Proposer | None
    tolerance: float = field(init=False, default=0.1)  # of shades. One for all guesses, so that they compare
    _drawings: dict[View, Drawing] = field(init=False, default_factory=dict)

    @property
    def device(self) -> Device:
        return self.built.scan.sightings.device

    @cached_property
    def known(self) -> Known:
        return Known.of(self.built)

    @cached_property
    def fitter(self) -> ViewFitter:
        return ViewFitter(self.reference, self.known.points, self.known.normals, self.device)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.reference, self.candidates, self.built)

    @cached_property
    def turns(self) -> Array:
        return equal_turns(self.built.scan, self.built.nearness)

    def alike(self, a: View, b: View, angle: float = 0.1) -> bool:
        """Whether two views agree to within `angle`, or differ by a symmetry of what is built."""
        return bool(turn_between(a.rotation @ self.turns[:, :3, :3], b.rotation).min() < angle)

    def spare(self, parts: Sequence[Placed]) -> list[int]:
        used = [part.candidate for part in parts]
        return [i for i, candidate in enumerate(self.candidates.each) if used.count(i) < candidate.part.count]

    def drawing(self, view: View, parts: Sequence[Placed]) -> Drawing:
        if view not in self._drawings:
            self._drawings = dict([*self._drawings.items()][-30:]) | {view: Drawing.of(self.known, view, self.device)}
        which, poses = [part.candidate for part in parts], np.reshape([part.pose for part in parts], (-1, 4, 4))
        return self._drawings[view].including(view, self.candidates, which, poses, self.device)

    def difference(self, guess: Guess) -> Difference:
        drawing = self.drawing(guess.view, guess.parts)
        light = guess.light or drawing.light(self.reference, guess.view)
        return Difference.of(self.reference, drawing, light, self.tolerance)

    def judge(self, guess: Guess) -> Judge:
        """Of one more part."""
        built, difference, expectation = self.built, self.difference(guess), None
        for part in guess.parts:
            built = built.including(self.candidates.each[part.candidate], part.pose)
        if self.proposer is not None:
            surface = built.surface[np.random.default_rng(0).permutation(len(built.surface)), :6]
            seen = self.reference, guess.view, difference, surface, built.middle
            expectation = self.proposer.expect(*seen, self.candidates, self.spare(guess.parts))
        return Judge(self.reference, self.candidates, built, guess.view, difference, expectation)

    def worth(self, part: Placed) -> float:
        """What it adds to a guess's score, apart from the picture."""
        # Where nothing says how many are missing, only the network can speak for one that the picture hides.
        hidden = part.features.get("expected", 0) * (1 - part.features.get("evident", 0))
        return part.fitted - _PART_COST + 0.9 * hidden * (self.missing is None)

    def scored(self, view: View, parts: tuple[Placed, ...], light: Light | None = None) -> Guess:
        difference = self.difference(Guess(view, parts, light=light))
        score = sum(map(self.worth, parts)) - PICTURE_WEIGHT * np.log(difference.residual + self.reference.noise)
        score -= _BLUR_COST * difference.blur
        return Guess(view, parts, score, difference.residual, difference.blur, difference.light)

    def refitted(self, guesses: Sequence[Guess], reaches: Sequence[float]) -> list[Guess]:
        """Each in the view that its own parts call for: drawn and fitted once for each reach, in pixels."""
        views = [guess.view for guess in guesses]
        for reach in reaches:
            drawn = [self.drawing(view, guess.parts).nearness for view, guess in zip(views, guesses, strict=True)]
            views = refitted(self.reference, views, np.array(drawn), reach)
        return [self.scored(view, guess.parts, guess.light) for view, guess in zip(views, guesses, strict=True)]

    def aligned(self, start: Guess, choices: Sequence[tuple[Placed, ...]]) -> list[Guess]:
        """Each choice of parts, fitted together with the view, in the light of `start` and from its view."""
        assert start.light is not None
        backdrop = Backdrop.of(self.drawing(start.view, ()), start.view, start.light, self.built.scan.filmed)
        guesses = []
        for parts in choices:
            fit = self.aligner.aligned(backdrop, start.view, *unpacked(parts))
            moved = zip(parts, fit.poses, fit.signs, strict=True)
            parts = tuple(replace(part, pose=pose, signs=signs) for part, pose, signs in moved)
            guesses.append(replace(self.scored(fit.view, parts, start.light), agreement=fit.agreement))
        return guesses

    def relit(self, view: View, parts: tuple[Placed, ...], light: Light | None = None) -> Guess:
        """In the best light: that given, one fitted with the parts in place, or one that suits what that leaves."""
        guesses = [self.scored(view, parts, each) for each in dict.fromkeys([light, None])]
        best = min(guesses, key=lambda guess: guess.residual)
        if best.residual > 2 * self.reference.noise:
            other = self.drawing(view, parts).light(self.reference, view, self.difference(best).cost > 0.5)
            guess = self.scored(view, parts, other)
            # A missing part's pixels would bend the light too: so it must explain nearly all, not merely more.
            if guess.residual < min(0.4 * best.residual, 3 * self.reference.noise):
                return guess
        return best

    def tolerate(self, guess: Guess) -> None:
        """Widen the tolerance where parts differ in colour, or the scan's normals are noisy."""
        spread = self.drawing(guess.view, guess.parts).light(self.reference, guess.view).spread
        self.tolerance = float(np.clip(0.05 + 1.3 * spread, 0.07, 0.3))


def without(guess: Guess, index: int) -> Guess:
    return replace(guess, parts=guess.parts[:index] + guess.parts[index + 1 :])
