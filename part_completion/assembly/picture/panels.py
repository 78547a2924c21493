"""The debug image: the reference, the differential map and the answer, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.results import Array

_BUILT, _SURE, _UNSURE, _UNEXPLAINED = (225, 225, 225), (70, 215, 95), (245, 175, 50), (225, 45, 45)


def panels(puzzle: Puzzle, guess: Guess, sure: Sequence[bool]) -> Array:
    """(SIDE, 3 SIDE, 3) RGB."""
    reference, drawing = puzzle.reference, puzzle.drawing(guess.view, guess.parts)
    cost = puzzle.difference(replace(guess, parts=())).cost[..., None]
    difference = np.where(reference.mask[..., None], _BUILT, 255) * (1 - cost) + cost * _UNEXPLAINED
    paints = np.array([*(_SURE if each else _UNSURE for each in sure), _BUILT])[drawing.parts]
    shades = 0.45 + 0.5 * np.abs(drawing.normals @ (np.array([0.3, 0.7, 0.65]) @ guess.view.rotation))
    answer = np.where(drawing.nearness[..., None] > 0, paints * shades[..., None], 255)
    return np.hstack([reference.colour, difference, answer]).clip(0, 255).astype(np.uint8)
