"""Groups points into things: by touch, and then by what hides the link between two pieces."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry.clouds import cell_keys
from part_completion.geometry.components import touching
from part_completion.results import Array
from part_completion.scene.sightings import FREE, Sightings

_MIN_POINTS = 6
_MAX_PIECES = 400
_MAX_SIZE = 2.8  # metres: anything wider is no single product, and takes in no fragments


def connected(points: Array, reach: Array) -> list[Array]:
    """The indices of each piece whose points are within their `reach` of each other, the largest first."""
    labels = touching(points, reach)
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    ends, largest = np.cumsum(counts), np.argsort(-counts, kind="stable")[:_MAX_PIECES]
    return [order[ends[label] - counts[label] : ends[label]] for label in largest if counts[label] >= _MIN_POINTS]


def joined(
    pieces: list[Array], points: Array, reach: Array, axes: Array, base: float | None, sightings: Sightings
) -> list[Array]:
    """Give each fragment to the thing that it is part of, as a leg whose upper half is hidden by its table's top.

    The last column of `axes` is up.
    """
    local = points @ axes
    if len(pieces) < 2:
        return pieces
    tops = np.array([piece[local[piece, 2].argmax()] for piece in pieces])
    cut_off = sightings.states(points[tops] + 1.5 * reach[tops, None] * axes[:, 2], 0.0) != FREE
    things: list[list[Array]] = []
    boxes, trees = np.empty((0, 2, 3)), {}
    for piece, hidden_above in zip(pieces, cut_off, strict=True):
        own, link = local[piece], reach[piece].max()
        box = np.array([own.min(axis=0), own.max(axis=0)])
        afloat = base is None or box[0, 2] - base > link
        sizes = (boxes[:, 1] - boxes[:, 0]).max(axis=1)
        apart = np.linalg.norm(np.maximum(boxes[:, 0] - box[1], box[0] - boxes[:, 1]).clip(0), axis=1)
        claims = {}
        for i in np.flatnonzero((apart < 0.6 * sizes) & (sizes < _MAX_SIZE)):
            host = local[things[i][0]]
            small = len(piece) < 0.2 * len(host) and (afloat or hidden_above)
            stacked = apart[i] < 0.6 * sizes[i] and (afloat or hidden_above or host[:, 2].min() > box[1, 2] - link)
            stacked = stacked and _overlap(own, host, link) > 0.6
            if stacked or small:
                if i not in trees:
                    trees[i] = cKDTree(host[:: len(host) // 2000 + 1], balanced_tree=False, compact_nodes=False)
                gap = trees[i].query(own[:: len(own) // 30 + 1])[0].min()
                if gap < (0.6 if stacked else 0.35) * sizes[i]:
                    claims[i] = gap * (0.3 if stacked else 1)
        if claims:
            things[min(claims, key=claims.__getitem__)].append(piece)
        else:
            things.append([piece])
            boxes = np.concatenate([boxes, box[None]])
    return [np.concatenate(thing) for thing in things]


def _overlap(piece: Array, host: Array, pitch: float) -> float:
    """The share of a piece that lies over or under the host."""
    flat = np.array([1.0, 1.0, 0.0])
    return float(np.isin(cell_keys(piece * flat, 2 * pitch), cell_keys(host * flat, 2 * pitch)).mean())
