"""A picture, candidates and what is built; and how well a guess at the missing parts accounts for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from part_completion.assembly.picture.alignment import Aligner
from part_completion.assembly.picture.balance import Balance
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.difference import Difference
from part_completion.assembly.picture.drawing import Drawing
from part_completion.assembly.picture.edges import Backdrop
from part_completion.assembly.picture.expectation import Expectation
from part_completion.assembly.picture.judge import PICTURE_WEIGHT, Judge
from part_completion.assembly.picture.known import Known
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.placing import Placed, polish, propose, unpacked
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.variants import Variants
from part_completion.assembly.picture.views import View, ViewFitter, refitted
from part_completion.geometry.kernel import Answer, Device, Item, on_all_cores
from part_completion.geometry.symmetry import turn_between
from part_completion.results import Array

if TYPE_CHECKING:
    from part_completion.assembly.network.proposer import Proposer

_PART_COST = 3.1  # what a part must score to be called missing, when their number is not known
_BLUR_COST = 1.5
_Asked = tuple[Array, Array, Expectation]  # the pixels of some points, the parts' centres, and the answer


@dataclass(frozen=True, eq=False)
class Guess:
    """A view, and the parts that complete the assembly in it."""

    view: View
    parts: tuple[Placed, ...] = ()
    score: float = 0.0
    residual: float = 0.0  # pixels of the picture that it leaves unexplained
    blur: float = 0.0
    light: Light | None = None
    agreement: float = 0.0  # of its edges with the picture's, once it has been aligned
    imbalance: float | None = None  # of the whole product, once it has been balanced


@dataclass(eq=False)
class Puzzle:
    reference: Reference
    candidates: Candidates
    built: Built
    missing: int | None
    proposer: Proposer | None
    patience: int = 8  # wide searches still to be spent on guesses that leave much unexplained
    tolerance: float = field(init=False, default=0.1)  # of shades. One for all guesses, so that they compare
    _drawings: dict[View, Drawing] = field(init=False, default_factory=dict)
    _expectations: dict[tuple[int, ...], list[_Asked]] = field(init=False, default_factory=dict)  # by the parts placed

    @property
    def device(self) -> Device:
        return self.built.scan.sightings.device

    @cached_property
    def known(self) -> Known:
        return Known.of(self.built.scan, self.built.symmetries, self.built.bounds)

    @cached_property
    def fitter(self) -> ViewFitter:
        return ViewFitter(self.reference, self.known)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.reference, self.candidates, self.built)

    @cached_property
    def balance(self) -> Balance:
        return Balance(self.built, self.candidates)

    @cached_property
    def variants(self) -> Variants:
        return Variants(self.candidates)

    def alike(self, a: View, b: View, angle: float = 0.1) -> bool:
        """Whether two views agree to within `angle`, or differ by a symmetry of what is built."""
        return bool(turn_between(a.rotation @ self.built.turns[:, :3, :3], b.rotation).min() < angle)

    def covered(self, guess: Guess) -> float:
        """The share of the picture that its parts explain."""
        return sum(part.gain for part in guess.parts) / np.count_nonzero(self.reference.mask)

    def spare(self, parts: Sequence[Placed]) -> dict[int, int]:
        """One unused candidate of each shape, and how many there are of that shape."""
        left = np.array([candidate.part.count for candidate in self.candidates.each])
        left -= np.bincount(unpacked(parts)[0], minlength=len(left))
        unused, kinds = np.flatnonzero(left > 0), self.candidates.kinds
        firsts = unused[np.unique(kinds[unused], return_index=True)[1]]
        return dict(zip(firsts.tolist(), np.bincount(kinds, left)[kinds[firsts]].astype(int).tolist(), strict=True))

    def drawing(self, view: View, parts: Sequence[Placed]) -> Drawing:
        if (drawn := self._drawings.get(view)) is None:
            drawn = Drawing.of(self.known, view)
            self._drawings = dict([*self._drawings.items()][-30:]) | {view: drawn}  # replaced whole: threads share it
        return drawn.including(view, self.candidates, *unpacked(parts))

    def difference(self, guess: Guess) -> Difference:
        drawing = self.drawing(guess.view, guess.parts)
        light = guess.light or drawing.light(self.reference, guess.view)
        return Difference.of(self.reference, drawing, light, self.tolerance)

    def judge(self, guess: Guess) -> Judge:
        """Of one more part."""
        built, difference = self.built, self.difference(guess)
        for part in guess.parts:
            built = built.including(self.candidates.each[part.candidate], part.pose)
        expectation = self._expectation(guess, built, difference)
        return Judge(self.reference, self.candidates, built, guess.view, difference, expectation)

    def _expectation(self, guess: Guess, built: Built, difference: Difference) -> Expectation | None:
        """The network is not asked again about what it could not tell apart."""
        if self.proposer is None:
            return None
        which, poses = unpacked(guess.parts)
        shown = guess.view.project(np.vstack([self.built.surface[:16, :3], *self.candidates.on(which, poses, 8)]))[0]
        earlier = self._expectations.setdefault(tuple(which), [])
        for pixels, centres, expectation in earlier:
            if np.abs(pixels - shown).max() < 2.5 and np.allclose(centres, poses[:, :3, 3], atol=0.02):
                return expectation
        surface = built.surface[np.random.default_rng(0).permutation(len(built.surface)), :6]
        seen = self.reference, guess.view, difference, surface, built.middle
        earlier.append((shown, poses[:, :3, 3], self.proposer.expect(*seen, self.candidates, self.spare(guess.parts))))
        return earlier[-1][2]

    def best_places(
        self, judge: Judge, allowed: Sequence[int], known: Sequence[Placed], brief: bool = False
    ) -> list[Placed]:
        """Best first. The wide search is spared if the network has a convincing place, or if it is to be `brief`."""
        if judge.expectation is not None:
            known = polish(judge, [*propose(judge, allowed, widely=False), *known])
            # Only an answer that is all but whole is worth more of it than there is patience for.
            hopeless = self.patience <= 0 and judge.difference.residual - known[0].gain > 5 * self.reference.noise
            if brief or hopeless or known[0].convincing:
                return known
        self.patience -= 1
        return polish(judge, [*propose(judge, allowed), *known])

    def worth(self, part: Placed) -> float:
        """What it adds to a guess's score, apart from the picture."""
        if self.missing is not None:
            return part.fitted - _PART_COST
        # Where nothing says how many are missing, a patch of the picture speaks for one, or else the network must.
        evident, expected = part.features.get("evident", 0), part.features.get("expected", 0)
        return part.fitted - _PART_COST + 0.4 * evident + 1.5 * expected * (1 - evident)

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
            views = refitted(self.reference, views, drawn, reach, self.device)
        return self.each(lambda i: self.scored(views[i], guesses[i].parts, guesses[i].light), range(len(views)))

    def aligned(self, start: Guess, choices: Sequence[tuple[Placed, ...]]) -> list[Guess]:
        """Each choice of parts, fitted together with the view, in the light of `start` and from its view."""
        return [guess for guess in self.challengers(start, choices, ()) if guess is not None]

    def challengers(
        self, start: Guess, choices: Sequence[tuple[Placed, ...]], holders: tuple[Placed, ...]
    ) -> list[Guess | None]:
        """The same, but None for each other choice that slides into the places of the `holders`."""
        assert start.light is not None
        if not choices:
            return []
        backdrop = Backdrop.of(self.drawing(start.view, ()), start.view, start.light, self.built.scan.filmed)
        held, places = unpacked(holders)

        def fitted(parts: tuple[Placed, ...]) -> Guess | None:
            which, poses = unpacked(parts)
            known = places if parts != holders and np.array_equal(which, held) else None
            fit = self.aligner.aligned(backdrop, start.view, which, poses, [part.firm for part in parts], known)
            if fit is None:
                return None
            moved = zip(parts, fit.poses, fit.signs, strict=True)
            parts = tuple(replace(part, pose=pose, signs=signs) for part, pose, signs in moved)
            return replace(self.scored(fit.view, parts, start.light), agreement=fit.agreement)

        return self.each(fitted, choices)

    def each(self, work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
        return on_all_cores(work, items) if self.device == "cpu" else [*map(work, items)]

    def balanced(self, guess: Guess) -> Guess:
        """With what the symmetry of the whole says of it, and of each part."""
        imbalance, signs = self.balance.weighed(*unpacked(guess.parts))
        parts = tuple(replace(part, signs=part.signs | own) for part, own in zip(guess.parts, signs, strict=True))
        return replace(guess, parts=parts, imbalance=imbalance)

    def relit(self, view: View, parts: tuple[Placed, ...], light: Light | None = None) -> Guess:
        """In the best light: that given, one fitted with the parts in place, or one that suits what that leaves."""
        guesses = [self.scored(view, parts, each) for each in dict.fromkeys([light, None])]
        best = min(guesses, key=lambda guess: guess.residual)
        if best.residual > 2 * self.reference.noise:
            other = self.drawing(view, parts).light(self.reference, view, self.difference(best).cost)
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
