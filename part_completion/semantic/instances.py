"""Splits each type of part into its instances, and gives them names that last."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree

from part_completion.geometry import voxels
from part_completion.results import Array
from part_completion.semantic.taxonomy import PART_TYPES

# Labels of which an object may have several. These are always numbered, and the others never.
COUNTED = frozenset(("leg", "stretcher", "shelf", "door", "drawer", "side_panel", "caster", "frame_base"))
_SPECK, _LONE_SPECK = 5, 12  # voxels: of a counted part, which may be a short leg, and of any other
_FRAGMENT = 0.2  # of the largest instance
_SAME_PLACE = 0.2  # of the object's size


def split(coordinates: Array, types: Array) -> Iterator[tuple[str, Array]]:
    """The label of each instance, and the indices of its points. Specks go to the instance nearest to them."""
    cells, owners = voxels.flat_cells(coordinates), np.full(len(types), -1)
    labels: list[str] = []
    for kind in np.flatnonzero(np.bincount(types)):
        members, label = np.flatnonzero(types == kind), PART_TYPES[kind][1]
        pieces, sizes = _pieces(cells[members], label in COUNTED)
        kept = sizes >= max(_SPECK if label in COUNTED else _LONE_SPECK, _FRAGMENT * sizes.max())
        owners[members] = np.where(kept, len(labels) + kept.cumsum() - 1, -1)[pieces]
        labels += [label] * kept.sum()
    if not labels:
        owners[:], labels = 0, [PART_TYPES[np.bincount(types).argmax()][1]]
    specks = np.flatnonzero(owners < 0)
    if len(specks):
        owners[specks] = _nearest_owners(coordinates, cells, owners, specks)
    return ((label, np.flatnonzero(owners == index)) for index, label in enumerate(labels))


def _pieces(cells: Array, divided: bool) -> tuple[Array, Array]:
    """The connected piece that each of (N,) flat voxel indices is in, and how many voxels each piece has."""
    mask = np.zeros(voxels.SIDE**3, bool)
    mask[cells] = True
    if not divided:
        return np.zeros(len(cells), np.intp), np.array([np.count_nonzero(mask)])
    pieces = ndimage.label(mask.reshape(voxels.SHAPE), np.ones((3, 3, 3)))[0].ravel()
    return pieces[cells], np.bincount(pieces[mask])


def _nearest_owners(coordinates: Array, cells: Array, owners: Array, specks: Array) -> Array:
    anchors, owned = np.full(voxels.SIDE**3, -1), np.flatnonzero(owners >= 0)
    anchors[cells[owned]] = owned  # one point of each voxel
    anchors = anchors[anchors >= 0]
    tree = cKDTree(coordinates.take(anchors, 0), 32, compact_nodes=False, balanced_tree=False)
    return owners[anchors[tree.query(coordinates[specks])[1]]]


class Names:
    """One object's part names. A number stays with its place in the object, even while nothing is found there."""

    def __init__(self) -> None:
        self._places: dict[str, list[Array]] = {}

    def give(self, labels: list[str], places: Array) -> list[str]:
        """`places` are (P, 3) in the object's frame, in units of its size."""
        names = list(labels)
        for label in COUNTED.intersection(labels):
            # New ones are numbered from the floor up, and then anticlockwise from the front.
            found = sorted(
                (i for i, each in enumerate(labels) if each == label),
                key=lambda i: (label != "leg" and round(8 * places[i, 2]), np.arctan2(-places[i, 1], -places[i, 0])),
            )
            known = self._places.setdefault(label, [])
            gaps = np.linalg.norm(places[found, None] - np.reshape(known, (1, -1, 3)), axis=2)
            pairs = zip(*linear_sum_assignment(np.minimum(gaps, _SAME_PLACE)), strict=True)
            numbers = {found[row]: column for row, column in pairs if gaps[row, column] < _SAME_PLACE}
            for i in found:
                if i not in numbers:
                    numbers[i] = len(known)
                    known.append(places[i])
                known[numbers[i]], names[i] = places[i], f"{label}_{numbers[i] + 1}"
        return names
