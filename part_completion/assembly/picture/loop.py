"""The autoregressive loop: place the part that best explains the differential map, add it, and look again."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.difference import Difference, Drawing, Known
from part_completion.assembly.picture.judge import PICTURE_WEIGHT, Judge
from part_completion.assembly.picture.placing import Placed, polish, propose
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.views import View, ViewFitter
from part_completion.geometry.kernel import Device
from part_completion.geometry.poses import transform

PART_COST = 1.3  # what a part must score to be called missing, when their number is not known
_VIEWS, _BEAM = 4, 2


@dataclass(frozen=True, eq=False)
class Guess:
    """A view, and the parts that complete the assembly in it."""

    view: View
    parts: tuple[Placed, ...] = ()
    rivals: tuple[tuple[Placed, ...], ...] = ()  # for each part, what else was tried in its stead, itself first
    score: float = 0.0


@dataclass(eq=False)
class Loop:
    reference: Reference
    candidates: Candidates
    built: Built
    missing: int | None
    tolerance: float = field(init=False, default=0.1)

    def run(self, views: list[View]) -> list[Guess]:
        """Whole answers, best first."""
        self._set_tolerance(Guess(views[0]))
        beam = _leading([self._scored(Guess(view)) for view in views if view.score > views[0].score - 0.2], _VIEWS, 2.5)
        finished = [] if self.missing else list(beam)
        stock = sum(candidate.part.count for candidate in self.candidates.each)
        for _ in range(stock if self.missing is None else min(stock, self.missing)):
            grown = _leading([longer for guess in beam for longer in self._grown(guess)], _BEAM + 1, 1.5)
            grown = _leading([self._refitted(guess) for guess in grown], _BEAM + 1, 1.5)
            if self.missing is None:
                best = max(guess.score for guess in finished)
                finished += grown
                # One of several missing parts explains too little to pay for itself, until the others are placed.
                grown = [
                    guess
                    for guess in grown
                    if guess.score > best or (guess.score > best - 1.2 and self._evident(guess))
                ]
                if not grown:
                    break
            beam = _leading(grown, _BEAM, 0.7)
        answers = _leading(finished or beam + grown[len(beam) :], 4, 2.0)
        self._set_tolerance(answers[0])
        close = _leading(answers, _BEAM, 0.7)
        return _leading(
            [self._revisited(guess) if guess in close else self._scored(guess) for guess in answers], 4, np.inf
        )

    def judge(self, view: View, parts: tuple[Placed, ...], lit_by: Drawing | None = None) -> Judge:
        built = self.built
        for part in parts:
            built = built.including(self.candidates.each[part.candidate], part.pose)
        return Judge(self.reference, self.candidates, built, view, self.difference(view, parts, lit_by))

    def difference(self, view: View, parts: tuple[Placed, ...], lit_by: Drawing | None = None) -> Difference:
        drawing = self.drawing(view, parts)
        return Difference.of(self.reference, drawing, (lit_by or drawing).light(self.reference, view), self.tolerance)

    def drawing(self, view: View, parts: tuple[Placed, ...]) -> Drawing:
        which, poses = [part.candidate for part in parts], np.reshape([part.pose for part in parts], (-1, 4, 4))
        return Drawing.of(self.known, view, self.device).including(view, self.candidates, which, poses, self.device)

    @property
    def device(self) -> Device:
        return self.built.scan.sightings.device

    @cached_property
    def known(self) -> Known:
        return Known.of(self.built)

    def fitter(self, parts: tuple[Placed, ...] = ()) -> ViewFitter:
        points, normals, rng = [self.known.points], [self.known.normals], np.random.default_rng(0)
        for part in parts:
            mesh = self.candidates.each[part.candidate].mesh
            added, faces = mesh.sample(int(min(mesh.areas.sum() * 25_000, 60_000)) + 100, rng)
            points.append(transform(part.pose, added).astype(np.float32))
            normals.append((mesh.normals[faces] @ part.pose[:3, :3].T).astype(np.float32))
        order = rng.permutation(sum(map(len, points))) if parts else slice(None)
        return ViewFitter(
            self.reference, np.vstack(points)[order], np.vstack(normals)[order], self.built.scan.sightings.device
        )

    def _set_tolerance(self, guess: Guess) -> None:
        """Wider where parts differ in colour, or the scan's normals are noisy. One for all views, so that they compare."""
        spread = self.drawing(guess.view, guess.parts).light(self.reference, guess.view).spread
        self.tolerance = float(np.clip(0.05 + 1.3 * spread, 0.07, 0.3))

    def _evident(self, guess: Guess) -> bool:
        return guess.parts[-1].gain > 3 * self.reference.noise

    def _spare(self, parts: tuple[Placed, ...]) -> list[int]:
        used = [part.candidate for part in parts]
        return [i for i, candidate in enumerate(self.candidates.each) if used.count(i) < candidate.part.count]

    def _grown(self, guess: Guess) -> list[Guess]:
        judge = self.judge(guess.view, guess.parts)
        found = polish(judge, propose(judge, self._spare(guess.parts)), rounds=6)
        return [
            Guess(guess.view, (*guess.parts, part), (*guess.rivals, tuple(found)), guess.score + part.score - PART_COST)
            for part in found[:2]
        ]

    def _refitted(self, guess: Guess) -> Guess:
        return self._scored(replace(guess, view=self.fitter(guess.parts).refine([guess.view])[0]))

    def _revisited(self, guess: Guess) -> Guess:
        """Solve each part again, given the others and the view that they all fix."""
        parts, rivals = list(guess.parts), list(guess.rivals)
        for index in range(len(parts)):
            others = (*parts[:index], *parts[index + 1 :])
            judge, spare = self.judge(guess.view, others, self.drawing(guess.view, tuple(parts))), self._spare(others)
            tried = propose(judge, spare) if others else rivals[index]
            found = polish(judge, [parts[index], *tried])
            parts[index], rivals[index] = found[0], tuple(found)
        return self._scored(Guess(guess.view, tuple(parts), tuple(rivals)))

    def _scored(self, guess: Guess) -> Guess:
        residual = self.difference(guess.view, guess.parts).residual
        fitted = sum(part.fitted - PART_COST for part in guess.parts)
        return replace(guess, score=fitted - PICTURE_WEIGHT * np.log(residual + self.reference.noise))


def _leading(guesses: list[Guess], count: int, within: float) -> list[Guess]:
    ranked = sorted(guesses, key=lambda guess: -guess.score)[:count]
    return [guess for guess in ranked if guess.score >= ranked[0].score - within]
