"""What is remembered of a tracked object, so that its name, its front and its parts' names hold steady."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from part_completion.geometry.clouds import cell_keys
from part_completion.results import Array, SceneObject
from part_completion.scene.sightings import FREE, Sightings
from part_completion.scene.tracks import Track
from part_completion.semantic.axes import spread
from part_completion.semantic.instances import Names
from part_completion.semantic.reading import Reading, name_scores
from part_completion.semantic.taxonomy import CATEGORIES, OTHER
from part_completion.semantic.tree import YAW_BINS

_NEW_EVIDENCE = 0.6  # the weight of the newest reading, which saw the most
_NAMED = 0.35  # the least score of a named object
_LOYALTY = 0.15  # by how much a rival must beat the standing name
_KEEP_FRONT = 0.15  # the probability, beside the likeliest front's, at which the standing front is kept
_CHANGED = 0.03  # share of an object's cells, or of its completed points
_CELLS = 20  # along an object


@dataclass(eq=False)
class Memory:
    names: Names = field(default_factory=Names)
    categories: Array | None = None
    result: SceneObject | None = None
    points: Array = field(default_factory=lambda: np.empty((0, 3)))  # from which `result` was made

    def category(self, reading: Reading) -> tuple[str, float]:
        """Take in a reading. The score is the best named category's, even where that loses to `other`."""
        earlier = reading.categories if self.categories is None else self.categories
        self.categories = earlier + _NEW_EVIDENCE * (reading.categories - earlier)
        scores, other = name_scores(self.categories), CATEGORIES.index(OTHER)
        votes = scores.copy()
        votes[other] = max(self.categories[other], _NAMED)
        if self.result is not None:
            votes[CATEGORIES.index(self.result.category)] += _LOYALTY
        best = int(votes.argmax())
        return CATEGORIES[best], float(scores.max() if best == other else scores[best])

    def front(self, reading: Reading) -> int:
        """The yaw bin. Of a table's equally good fronts, it is the one that it had."""
        if self.result is None:
            return int(reading.fronts.argmax())
        agreement = np.array([reading.axes(each)[:, 0] for each in range(YAW_BINS)]) @ self.result.T_world_object[:3, 0]
        return int(np.where(reading.fronts >= _KEEP_FRONT * reading.fronts.max(), agreement, -2).argmax())

    def still_valid(self, track: Track, sightings: Sightings) -> SceneObject | None:
        """The last result, less what has since been seen through; None if the object has changed."""
        if self.result is None:
            return None
        now, pitch = track.cluster.surface.points, self.result.box.size.max() / _CELLS + 1e-6
        for these, those in (now, self.points), (self.points, now):
            if np.isin(cell_keys(these[spread(len(these))], pitch), cell_keys(those, pitch)).mean() < 1 - _CHANGED:
                return None
        parts = []
        for part in self.result.parts:
            kept = part.observed.copy()
            kept[~kept] = sightings.states(part.points[~kept], 0.0) != FREE
            if kept.mean() < 1 - 3 * _CHANGED:
                return None
            parts.append(
                replace(part, points=part.points[kept], observed=part.observed[kept], colours=part.colours[kept])
            )
        return replace(self.result, parts=tuple(parts), stamp=track.stamp)
