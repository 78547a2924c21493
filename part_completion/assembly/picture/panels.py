"""The debug image: the reference, the differential map and the answer, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from part_completion.assembly.picture.pixels import as_image
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.results import Array

_BUILT, _SURE, _UNSURE, _UNEXPLAINED = (225, 225, 225), (70, 215, 95), (245, 175, 50), (225, 45, 45)


def panels(puzzle: Puzzle, guess: Guess, sure: Sequence[bool]) -> Array:
    """(SIDE, 3 SIDE, 3) RGB."""
    reference, drawing = puzzle.reference, puzzle.drawing(guess.view, guess.parts)
    nearness, normals, parts = map(as_image, (drawing.nearness, drawing.normals, drawing.parts))
    cost = 255 * as_image(puzzle.difference(replace(guess, parts=())).cost).clip(0, 1)
    ramp = np.linspace([(255, 255, 255), _BUILT], [_UNEXPLAINED] * 2, 256).astype(np.uint8).reshape(-1, 3)
    difference = ramp.take(2 * cost.astype(int) + reference.mask, axis=0)
    paints = np.array([*(_SURE if each else _UNSURE for each in sure), _BUILT], np.float32).take(parts, axis=0)
    shades = 0.45 + 0.5 * np.abs(normals @ (np.array([0.3, 0.7, 0.65]) @ guess.view.rotation).astype(np.float32))
    answer = (paints * shades[..., None]).astype(np.uint8)
    answer[nearness == 0] = 255
    return np.hstack([reference.colour, difference, answer])
