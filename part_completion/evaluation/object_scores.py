"""Holds an answer's completed objects against the truth. docs/evaluation.md defines each figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_fill_holes

from part_completion.evaluation.assembly_scores import Samples
from part_completion.evaluation.truth import TrueObject
from part_completion.geometry.clouds import one_per_cell
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array, SceneObject

_CELLS, _FILL, _HIT = 32, 0.95, 0.25
_KINDS = {"cabinet": "storage", "bookshelf": "storage"}  # a door is all that tells them apart


class Detection(NamedTuple):
    kind: str
    score: float
    hit: bool


def kind_of(category: str) -> str:
    return _KINDS.get(category, category)


def score_objects(objects: Sequence[SceneObject], truths: Sequence[TrueObject]) -> tuple[Samples, list[Detection]]:
    ranked = sorted(objects, key=lambda whole: -whole.score)
    samples: Samples = {"IoU": [], "category": []}
    hits: set[int] = set()
    for true in truths:
        overlaps = _overlaps(true, [whole.points for whole in ranked])
        named = [kind_of(whole.category) == kind_of(true.category) for whole in ranked]
        hits.update([i for i, overlap in enumerate(overlaps) if overlap >= _HIT and named[i] and i not in hits][:1])
        samples["IoU"].append(100 * max(overlaps, default=0.0))
        samples["category"].append(100.0 * (any(overlaps) and named[int(np.argmax(overlaps))]))
    detections = [Detection(kind_of(whole.category), float(whole.score), i in hits) for i, whole in enumerate(ranked)]
    samples["object_precision"] = [100.0 * each.hit for each in detections if each.score >= 0.5]
    return samples, detections


def mean_average_precision(detections: Sequence[Detection], true_kinds: Sequence[str]) -> float:
    ranked, areas = sorted(detections, key=lambda each: -each.score), []
    for kind in set(true_kinds):
        ranks = 1 + np.flatnonzero([each.hit for each in ranked if each.kind == kind])
        areas.append(np.sum(np.arange(1, len(ranks) + 1) / ranks) / true_kinds.count(kind))
    return 100 * float(np.mean(areas))


def _overlaps(true: TrueObject, clouds: list[Array]) -> list[float]:
    """IoU on the true object's grid. Cells that its surface encloses count neither way."""
    T_object_world = inverse(true.T_world_object)
    local = transform(T_object_world, true.points)
    centre, pitch = (local.min(axis=0) + local.max(axis=0)) / 2, np.ptp(local, axis=0).max() / _FILL / _CELLS

    def occupied(points: Array) -> tuple[Array, int]:
        """The grid, and how many cells are filled outside it."""
        places = (transform(T_object_world, points) - centre) / pitch + _CELLS / 2
        cells = np.floor(places[one_per_cell(places, 1.0)]).astype(int)
        within = ((cells >= 0) & (cells < _CELLS)).all(axis=1)
        grid = np.zeros((_CELLS,) * 3, bool)
        grid[tuple(cells[within].T)] = True
        return grid, int(np.sum(~within))

    shell = occupied(true.points)[0]
    solid = binary_fill_holes(shell)
    grids = map(occupied, clouds)
    return [float(np.sum(grid & shell) / (shell.sum() + np.sum(grid & ~solid) + beyond)) for grid, beyond in grids]
