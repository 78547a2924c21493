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
    for kind in np.unique(types):
        members, label = np.flatnonzero(types == kind), PART_TYPES[kind][1]
        mask = np.zeros(voxels.SHAPE, bool)
        mask.flat[cells[members]] = True
        pieces = ndimage.label(mask, np.ones((3, 3, 3)))[0] if label in COUNTED else mask.astype(int)
        sizes = np.bincount(pieces[mask])
        for piece in np.flatnonzero(sizes >= max(_SPECK if label in COUNTED else _LONE_SPECK, _FRAGMENT * sizes.max())):
            owners[members[pieces.flat[cells[members]] == piece]] = len(labels)
            labels.append(label)
    if not labels:
        owners[:], labels = 0, [PART_TYPES[np.bincount(types).argmax()][1]]
    specks = owners < 0
    if specks.any():
        anchors = np.flatnonzero(~specks)[np.unique(cells[~specks], return_index=True)[1]]
        owners[specks] = owners[anchors[cKDTree(coordinates[anchors]).query(coordinates[specks])[1]]]
    return ((label, np.flatnonzero(owners == index)) for index, label in enumerate(labels))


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
