"""The play that faces leave in a pose, as along a tube or about a disc, and how outlines take it up."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from part_completion.assembly.fitting.refinement import Estimate, nudged
from part_completion.assembly.fitting.rivals import Hypothesis, duel
from part_completion.assembly.model import Model
from part_completion.results import Array

_TIGHT = 0.0012  # metres: a smaller deviation needs no closer look


def without_play(model: Model, guess: Hypothesis) -> Hypothesis:
    """The same pose, with the information that is found by pushing it both ways along each loose direction."""
    points, information = model.samples.of(guess.evidence.present).points[:500], guess.estimate.information
    if len(points) == 0:
        return guess
    motions = np.concatenate([np.tile(np.eye(3), (len(points), 1, 1)), np.cross(np.eye(3), points[:, None])], axis=1)
    metric = np.einsum("nai,nbi->ab", motions, motions) / len(points) + 1e-12 * np.eye(6)
    strengths, directions = eigh(information, metric)  # each direction moves the surface by a metre
    for strength, direction in zip(strengths, directions.T, strict=True):
        if strength > _TIGHT**-2:
            break
        extra = _deviation(model, guess, direction, strength**-0.5) ** -2 - strength
        information = information + extra * np.outer(metric @ direction, metric @ direction)
    return replace(guess, estimate=Estimate(guess.pose, information))


def _deviation(model: Model, guess: Hypothesis, direction: Array, known: float) -> float:
    def pushed(by: float) -> Hypothesis:
        return replace(guess, estimate=replace(guess.estimate, T_world_model=nudged(guess.pose, by * direction)))

    far = duel(model, guess, pushed(0.04 * model.diameter), guess.views)
    if far.same:
        return _TIGHT / 2  # a round thing's turn: every angle is right
    push = 3 * _TIGHT
    while push < 3 * known:
        if all(duel(model, guess, pushed(sign * push), guess.views, finely=True).lead > 1.5 for sign in (1, -1)):
            return push / 3
        push *= 1.5
    return known
