"""Views for when too little is built to find one: guess the rest from structure alone, and fit the view to that."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from part_completion.assembly.picture.placing import Placed, assessed, distinct, foreseen, unpacked
from part_completion.assembly.picture.puzzle import Guess, Puzzle, without
from part_completion.assembly.picture.views import YAW, View, ViewFitter
from part_completion.geometry.poses import transform

_GUESSES, _KEPT, _MOST_PARTS = 5, 3, 4


def foreseen_wholes(puzzle: Puzzle, view: View) -> list[Guess]:
    """The products that the network imagines, each in the view that suits it. Those that explain most come first."""
    assert puzzle.proposer is not None
    blind, wholes = replace(puzzle, proposer=replace(puzzle.proposer, withheld="picture")), []
    for parts in _imagined(blind, view):
        views = [replace(each, score=view.score) for each in _fitter(puzzle, parts).search((view.attitude,), 2)]
        wholes += puzzle.refitted([puzzle.relit(each, parts) for each in views], (2.0,))
    return [_reassessed(puzzle, each) for each in sorted(wholes, key=lambda guess: guess.residual)[:_KEPT]]


def _reassessed(puzzle: Puzzle, guess: Guess) -> Guess:
    parts = (assessed(puzzle.judge(without(guess, i)), *unpacked([part]))[0] for i, part in enumerate(guess.parts))
    return puzzle.scored(guess.view, tuple(parts), guess.light)


def _imagined(blind: Puzzle, view: View) -> list[tuple[Placed, ...]]:
    """The network is asked from two sides, since it expects the camera to face a product's front."""
    opposite = replace(view, numbers=view.numbers + np.pi * (np.arange(7) == YAW))
    firsts = [(each, part) for each in (view, opposite) for part in foreseen(blind.judge(Guess(each)))]
    firsts.sort(key=lambda first: -first[1].fitted)
    kept = distinct([part for _, part in firsts])[:_GUESSES]
    return [_continued(blind, side, (part,)) for side, part in firsts if part in kept]


def _continued(blind: Puzzle, side: View, parts: tuple[Placed, ...]) -> tuple[Placed, ...]:
    while len(parts) < min(blind.missing or 1, _MOST_PARTS) and blind.spare(parts):
        parts += (foreseen(blind.judge(Guess(side, parts)))[0],)
    return parts


def _fitter(puzzle: Puzzle, parts: tuple[Placed, ...]) -> ViewFitter:
    known, rng = puzzle.known, np.random.default_rng(0)
    points, normals = [known.points], [known.normals]
    for part in parts:
        mesh = puzzle.candidates.each[part.candidate].mesh
        own, faces = mesh.sample(int(min(25_000 * mesh.areas.sum(), 60_000)), rng)
        points.append(transform(part.pose, own))
        normals.append(mesh.normals[faces] @ part.pose[:3, :3].T)
    order = rng.permutation(sum(map(len, points)))
    all_points, all_normals = (np.vstack(each).astype(np.float32)[order] for each in (points, normals))
    return ViewFitter(puzzle.reference, replace(known, points=all_points, normals=all_normals))
