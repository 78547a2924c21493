"""Connected components of a cloud."""

from __future__ import annotations

import numba
import numpy as np

from part_completion.geometry.clouds import cell_keys
from part_completion.results import Array


def pieces_of(points: Array, reach: Array, least: int = 1) -> list[Array]:
    """The indices of each connected piece of `least` points or more, the largest first.

    Two points are connected if they are nearer than the lesser of their (N,) `reach`.
    """
    if len(points) == 0:
        return []
    pitch = float(reach.max())
    keys = cell_keys(points - [axis.min() for axis in points.T] + 1.5 * pitch, pitch)
    order = np.argsort(keys)
    roots = _roots(keys[order], np.asarray(points[order], np.float64), np.asarray(reach[order], np.float64))
    order, counts = order[np.argsort(roots, kind="stable")], np.bincount(roots)
    ends, large = np.cumsum(counts), np.flatnonzero(counts >= least)
    return [order[ends[root] - counts[root] : ends[root]] for root in large[np.argsort(-counts[large], kind="stable")]]


@numba.njit(nogil=True, cache=True, fastmath=True)
def _roots(keys: Array, points: Array, reach: Array) -> Array:
    """Union-find over points sorted by cell. It is sequential by nature, so it is no `Kernel`."""
    parents = np.arange(len(keys))
    for step in (0, 1 << 21, (1 << 42) - (1 << 21), 1 << 42, (1 << 42) + (1 << 21)):  # columns of three cells, ahead
        start = 0
        for i in range(len(keys)):
            while start < len(keys) and keys[start] < keys[i] + step - 1:
                start += 1
            for j in range(max(start, i + 1), len(keys)):
                if keys[j] > keys[i] + step + 1:
                    break
                if parents[j] == parents[i]:
                    continue
                dx, dy, dz = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
                if dx * dx + dy * dy + dz * dz < min(reach[i], reach[j]) ** 2:
                    a, b = i, j
                    while parents[a] != a:
                        a = parents[a]
                    while parents[b] != b:
                        b = parents[b]
                    parents[a] = parents[b] = parents[i] = parents[j] = min(a, b)
    for i in range(len(keys)):
        parents[i] = parents[parents[i]]
    return parents
