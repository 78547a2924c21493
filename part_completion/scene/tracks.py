"""Gives each object an id that stays with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from part_completion.geometry.clouds import cell_keys
from part_completion.results import Array
from part_completion.scene.detection import Cluster
from part_completion.scene.map import Scene

_CELL = 3  # voxels: coarse enough for two scans of one surface to share their cells
_MIN_OVERLAP = 0.2  # of the smaller of two clusters
_SAME_SHAPE = 0.25  # relative difference in spread


@dataclass(frozen=True, eq=False)
class Track:
    id: int
    cluster: Cluster
    stamp: int  # when it was last seen


class Tracks:
    """The map remembers what is out of sight, so a track lasts as long as its cluster, or `max_age` seconds unseen."""

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._ids = count(1)
        self._tracks: list[Track] = []
        self._epoch: int | None = None

    def follow(self, scene: Scene, clusters: Sequence[Cluster]) -> list[Track]:
        """The tracks of `clusters`, by rising id."""
        earlier = self._tracks if scene.epoch == self._epoch else []
        recent = [each for each in clusters if scene.stamp - _last_seen(each) <= self._max_age * 1e9]
        likeness = _likeness([track.cluster for track in earlier], recent, _CELL * scene.voxel)
        pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        ids = {new: earlier[old].id for old, new in pairs if likeness[old, new] > 0}
        tracks = [Track(ids.get(i) or next(self._ids), each, _last_seen(each)) for i, each in enumerate(recent)]
        self._tracks, self._epoch = sorted(tracks, key=lambda track: track.id), scene.epoch
        return list(self._tracks)


def _last_seen(cluster: Cluster) -> int:
    return int(cluster.surface.stamps.max())


def _likeness(before: Sequence[Cluster], now: Sequence[Cluster], pitch: float) -> Array:
    """(before, now): above 0 where two clusters may be one object, and the higher the likelier."""
    old, new = ([np.unique(cell_keys(each.surface.points, pitch)) for each in side] for side in (before, now))
    likeness = np.zeros((len(old), len(new)))
    for i, j in np.ndindex(*likeness.shape):
        shared = len(np.intersect1d(old[i], new[j], assume_unique=True))
        if shared >= _MIN_OVERLAP * min(len(old[i]), len(new[j])):
            likeness[i, j] = 1 + shared / (len(old[i]) + len(new[j]) - shared)
    vanished, appeared = np.flatnonzero(~likeness.any(axis=1)), np.flatnonzero(~likeness.any(axis=0))
    for i in vanished.tolist():
        for j in appeared.tolist():
            likeness[i, j] = _moved(before[i].surface.points, now[j].surface.points)
    return likeness


def _moved(before: Array, now: Array) -> float:
    """Above 0 for the same shape, within about twice its length of where it was."""
    old, new = (np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(points.T)))) for points in (before, now))
    if np.linalg.norm(old - new) >= _SAME_SHAPE * np.linalg.norm(old):
        return 0.0
    return max(0.0, 1 - float(np.linalg.norm(before.mean(axis=0) - now.mean(axis=0)) / (8 * old[-1])))
