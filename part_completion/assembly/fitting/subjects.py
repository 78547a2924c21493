"""The pieces of the scene in which a model is looked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from part_completion.assembly.fitting.voting import FACINGS
from part_completion.geometry.clouds import Surface, one_per_cell
from part_completion.geometry.components import pieces_of
from part_completion.geometry.symmetry import common_normals, frame_along
from part_completion.results import Array

MIN_POINTS = 20


def merged(surfaces: Sequence[Surface]) -> Surface:
    return Surface(*map(np.concatenate, zip(*(vars(each).values() for each in surfaces), strict=True)))


def span(points: Array) -> float:
    """About the greatest distance between two of the points."""
    end = points[np.linalg.norm(points - points[0], axis=1).argmax()]
    return float(np.linalg.norm(points - end, axis=1).max())


def evenly(surface: Surface, pitch: float) -> Surface:
    """Thinned to `pitch` where the map is finer, and in random order."""
    return surface[np.random.default_rng(0).permutation(one_per_cell(surface.points, pitch))]


def telling_first(surface: Surface) -> Surface:
    """Reordered so that the first points face many ways: a top's thousands of points fix less than a leg's few."""
    common = common_normals(surface.normals, 2, 0.2)
    if len(common) == 0:
        return surface
    facing = (surface.normals @ frame_along(common[0], common) @ FACINGS.T).argmax(axis=1)
    crowding = np.bincount(facing)[facing] ** 0.6
    return surface[np.argsort(np.random.default_rng(0).random(len(surface)) * crowding)]


def on_supports(surface: Surface, up: Array, spacing: float) -> Iterator[list[Surface]]:
    """The pieces that stand on each of the largest level faces of a thing, such as a pallet or a table."""
    heights, level = surface.points @ up, surface.normals @ up > 0.85
    for _ in range(2):
        if level.sum() < 0.08 * len(surface):
            return
        steps = np.sort(heights[level])
        band = np.searchsorted(steps, steps + 0.6 * spacing) - np.arange(len(steps))
        top = float(np.median(steps[band.argmax() :][: band.max()]))
        roughness = 1.5 * np.median(np.abs(steps[np.abs(steps - top) < spacing] - top))
        above = surface[heights > top + 4 * roughness + 0.002]
        if pieces := pieces_of(above.points, np.full(len(above), 2.7 * spacing), MIN_POINTS):
            yield [above[piece] for piece in pieces]
        level &= np.abs(heights - top) > spacing
