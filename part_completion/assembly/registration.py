"""Finds the partly built product in the scene, and says how far the answer can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from part_completion.assembly.evidence import buried
from part_completion.assembly.fitting.finder import Finder, Fit
from part_completion.assembly.fitting.play import without_play
from part_completion.assembly.fitting.rivals import Hypothesis, disputed, explained, is_symmetry
from part_completion.assembly.fitting.subjects import merged, on_supports, span
from part_completion.assembly.model import Model
from part_completion.assembly.views import Views
from part_completion.geometry.clouds import Surface
from part_completion.geometry.components import pieces_of
from part_completion.geometry.poses import inverse, transform
from part_completion.geometry.symmetry import turn_between
from part_completion.results import Array
from part_completion.scene.detection import Layout

_MAX_THINGS = 8
_MAX_CONFLICT = 0.05  # share of the built parts that may be seen through
_MAX_FOREIGN = 0.15  # share of the scan, within the product's bounds, that may be something else


@dataclass(frozen=True, eq=False)
class Registration:
    best: Hypothesis
    disputed: Array  # (P,) missing parts that another pose, as good, would not put there
    ambiguous: bool  # whether there is such a pose
    doubt: str  # why this may not be the product; empty if it is
    scan: Surface  # what it explains


@dataclass(frozen=True, eq=False)
class Earlier:
    """How the assembly was last known."""

    pose: Array
    missing: Array


@dataclass(frozen=True, eq=False)
class _Candidate:
    fit: Fit
    scan: Surface
    foreign: float

    @property
    def parts(self) -> int:
        return int(self.fit.best.evidence.present.sum())

    @property
    def sound(self) -> bool:
        return self.foreign <= _MAX_FOREIGN and self.fit.best.evidence.conflict <= _MAX_CONFLICT


def register(
    finder: Finder, layout: Layout, views: Views, spacing: float, earlier: Earlier | None
) -> Registration | None:
    model, found = finder.model, list[_Candidate]()
    things = [each.surface for each in layout.clusters if span(each.surface.points) > 0.04 * model.diameter]
    things = sorted(things, key=lambda thing: _distance(thing.points, views, earlier))[:_MAX_THINGS]
    for thorough in (False, True):
        for thing in sorted(things, key=len, reverse=True)[: 2 if thorough else None]:
            found += _candidates(finder, thing, things, layout.up, views, spacing, earlier, found, thorough)
        if any(each.sound for each in found):
            break
    if not found:
        return None
    chosen = _choose(found, views, earlier)
    fit = chosen.fit
    best = _preferred(model, fit, views, earlier)
    others = [each for each in (fit.best, *fit.equals) if each is not best]
    best = best if best is fit.best else without_play(model, finder.polish(best, views))
    contested = _contested(model, best, others, fit.rivals)
    return Registration(best, contested, bool(contested.any()), _doubt(chosen, found), chosen.scan)


def _contested(model: Model, best: Hypothesis, equals: list[Hypothesis], rivals: tuple[Hypothesis, ...]) -> Array:
    """A symmetry of what is built gives an equal completion. Other parts that only look the same do not."""
    differing = {each: parts for each in (*equals, *rivals) if (parts := disputed(model, best, each)).any()}
    symmetric = [each for each in differing if each in equals and is_symmetry(model, best, each)]
    contested = np.zeros(model.count, bool)
    for each, parts in differing.items():
        if each not in symmetric and all(disputed(model, equal, each).any() for equal in symmetric):
            contested |= parts
    return contested


def _candidates(
    finder: Finder,
    thing: Surface,
    things: list[Surface],
    up: Array,
    views: Views,
    spacing: float,
    earlier: Earlier | None,
    found: list[_Candidate],
    thorough: bool,
) -> Iterator[_Candidate]:
    model, hints = finder.model, [] if earlier is None else [earlier.pose]
    for subject, around in _subjects(thing, things, up, model.diameter, spacing):
        sample = subject.points[:: len(subject) // 200 + 1]
        if any(each.sound and explained(model, each.fit.best, sample).mean() > 0.7 for each in found):
            return
        poses, scores = finder.rough(subject, around, up, views, hints, thorough)
        fit = finder.fit(poses, scores, views) if scores[0] * len(around) > 0.25 * len(subject) else None
        if fit is not None:
            candidate = _Candidate(fit, *_accounted(model, fit.best, things, up, spacing))
            yield candidate
            if candidate.sound and candidate.parts > 1 and span(thing.points) < 2 * model.diameter:
                return


def _subjects(
    thing: Surface, things: list[Surface], up: Array, diameter: float, spacing: float
) -> Iterator[tuple[Surface, Surface]]:
    """What may be the assembly, and with it what is near enough to be more of it."""
    if span(thing.points) < 1.3 * diameter:
        centre = thing.points.mean(axis=0)
        near = [each for each in things if np.linalg.norm(each.points - centre, axis=1).max() < 0.9 * diameter]
        around = merged([thing, *(each for each in near if each is not thing)])
        yield thing, around
        if len(thing) == max(map(len, [thing, *near])) < 0.7 * len(around):
            yield around, around
    for standing in on_supports(thing, up, spacing):
        for subject in [merged(standing)] * (len(standing) > 1) + standing[:_MAX_THINGS]:
            if 0.1 * diameter < span(subject.points) < 1.3 * diameter:
                yield subject, subject


def _accounted(
    model: Model, guess: Hypothesis, things: list[Surface], up: Array, spacing: float
) -> tuple[Surface, float]:
    """The scan that a pose explains, and the share of the scan about it that it does not."""
    several, own, foreign = guess.evidence.present.sum() >= 3, [], 0
    heights = transform(guess.pose, model.samples.points) @ up
    # What is beneath is a support. The fewer parts there are to go by, the less else may pass for clutter.
    lowest = (heights[guess.built[model.samples.parts]] if several else heights).min() + 0.01 * model.diameter
    for thing in things:
        thing = thing[np.arange(0, len(thing), stride := len(thing) // 3000 + 1)]
        fits = explained(model, guess, thing.points)
        above = np.flatnonzero(thing.points @ up > lowest)
        local = transform(inverse(guess.pose), thing.points[above])
        counted = (np.abs(local) - model.half).max(axis=1) < 0.04 * model.diameter
        if not several and fits.mean() > 0.1:
            # All that is joined to it counts, unless only the support joins them.
            for piece in pieces_of(local, np.full(len(local), 2.7 * spacing), 1):
                counted[piece] |= fits[above[piece]].any()
        foreign += stride * int((counted & ~fits[above]).sum())
        own.append((thing[fits], stride))
    return merged([each for each, _ in own]), foreign / max(foreign + sum(len(each) * n for each, n in own), 1)


def _distance(points: Array, views: Views, earlier: Earlier | None) -> float:
    """From where the assembly was, or else from the cameras."""
    anchor = earlier.pose[:3, 3] if earlier else views.eyes.mean(axis=0) if len(views) else points[0]
    return float(np.linalg.norm(points[:: len(points) // 200 + 1] - anchor, axis=1).min())


def _choose(found: list[_Candidate], views: Views, earlier: Earlier | None) -> _Candidate:
    """The nearest of those that are well along. A part on its own is a loose part, unless nothing more is built."""
    sound = [each for each in found if each.sound]
    if not sound:
        return max(found, key=lambda each: len(each.scan) * (1 - each.foreign))
    most = max(each.parts for each in sound)
    if most == 1 and earlier is None:
        return max(sound, key=lambda each: len(each.scan))
    along = [each for each in sound if each.parts > most / 2]
    return min(along, key=lambda each: _distance(each.scan.points, views, earlier))


def _preferred(model: Model, fit: Fit, views: Views, earlier: Earlier | None) -> Hypothesis:
    """Of equal completions, one that is above the floor; and then the one that keeps names and frames as they were."""

    def cost(each: Hypothesis) -> tuple[float, ...]:
        sunk = round(float(buried(model, each.pose, views).max()), 1)
        if earlier is None:
            return (sunk,)
        return sunk, int((each.evidence.missing != earlier.missing).sum()), float(turn_between(each.pose, earlier.pose))

    return min((fit.best, *fit.equals), key=cost)


def _doubt(chosen: _Candidate, found: list[_Candidate]) -> str:
    conflict = chosen.fit.best.evidence.conflict
    if chosen.foreign > _MAX_FOREIGN:
        return (
            f"nothing in view matches the kit: its best fit leaves {chosen.foreign:.0%} of the scan there unexplained"
        )
    if conflict > _MAX_CONFLICT:
        return f"nothing in view matches the kit: the camera sees through {conflict:.0%} of its best fit"
    if chosen.parts == 1 and any(each.parts > 1 and each.foreign < 2.5 * _MAX_FOREIGN for each in found):
        return "one part was recognised, but it may be lying loose beside an assembly that was not"
    return ""
