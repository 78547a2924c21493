"""Finds the nearest point on a face that is about parallel, whichever way it looks.

Alignment asks this of new points at every turn. A sweep through sorted blocks is several times as quick as a k-d tree.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.geometry.kernel import Kernel, inlined
from part_completion.results import Array

_TILT_WORTH = 0.12  # the distance that counts as much as a radian between two normals
_BLOCK, _OWNER = 64, 6
_UNITS = 2**30  # in a squared distance of 1
_ASKEW = Rotation.from_rotvec([0.3, 0.7, -0.9]).as_matrix()  # so that no board lies square to the sweep


def face_keys(points: Array, normals: Array, owners: Array | int = -1) -> Array:
    """(N, 7). Two keys with one owner are never paired."""
    keys = np.empty((len(points), 7), np.float32)
    keys[:, :3], keys[:, 3:_OWNER], keys[:, _OWNER] = points @ _ASKEW, _TILT_WORTH * np.abs(normals), owners
    return keys


@dataclass(frozen=True, eq=False)
class Faces:
    blocks: Array  # (B, 7, _BLOCK) keys, sorted by their first number
    rows: Array  # of the keys as they were given

    @classmethod
    def of(cls, keys: Array) -> Faces:
        order = keys[:, 0].argsort()
        rows = np.append(order, order[-1:].repeat(-len(order) % _BLOCK))
        return cls(np.ascontiguousarray(keys.take(rows, axis=0).reshape(-1, _BLOCK, 7).swapaxes(1, 2)), rows)

    def nearest(self, keys: Array, limits: Array) -> tuple[Array, Array]:
        """For each key, the distance and the row; or its limit and -1, if none is nearer than that."""
        distances, found = limits.astype(np.float64), np.full(len(keys), -1)
        starts = self.blocks[:, 0, -1].searchsorted(keys[:, 0])
        _sweep("cpu", len(keys), self.blocks, self.rows, keys, starts, out=(distances, found))
        return distances, found


@inlined
def _ranked(blocks: Array, b: int, j: int, keys: Array, i: int) -> np.int32:
    """The squared distance, with `j` in its last bits: a least integer is found many at once, and an argmin is not."""
    total = np.float32(blocks[b, _OWNER, j] == keys[i, _OWNER])
    for k in range(_OWNER):
        total += (blocks[b, k, j] - keys[i, k]) * (blocks[b, k, j] - keys[i, k])
    return np.int32(np.int32(min(total, np.float32(1)) * np.float32(_UNITS)) & -_BLOCK | j)


@Kernel.light(10_000)
def _sweep(i: int, blocks: Array, rows: Array, keys: Array, starts: Array, distances: Array, found: Array) -> None:
    best, chosen, x = np.int32(_UNITS * distances[i] ** 2), -1, keys[i, 0]
    for way in (1, -1):
        b = starts[i] + min(way, 0)
        while (
            0 <= b < blocks.shape[0]
            and max(blocks[b, 0, 0] - x, x - blocks[b, 0, _BLOCK - 1], 0.0) ** 2 < best / _UNITS
        ):
            least = np.int32(_UNITS)
            for j in range(blocks.shape[2]):
                least = min(least, _ranked(blocks, b, j, keys, i))
            if least < best:
                best, chosen = least, b * _BLOCK + least % _BLOCK
            b += way
    if chosen >= 0:
        distances[i], found[i] = (best / _UNITS) ** 0.5, rows[chosen]
