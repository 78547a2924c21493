"""What the network expects of the next missing part, in the scan's frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.assembly.picture.candidates import Candidates
from part_completion.geometry.kernel import Kernel, Resident, fetched, zeros
from part_completion.results import Array


@dataclass(frozen=True, eq=False)
class Expectation:
    which: Array  # (H,) candidates, the likeliest first
    poses: Array  # (H, 4, 4) T_scan_box
    chance: float  # that any part is missing
    boxes: Array  # (Q, 2, 3) the bounds that it expects parts to have
    heats: Array  # (Q,) how strongly, from 0 to 1
    choices: Array  # (Q, C) how likely each candidate is there, as a share of the likeliest
    occupancy: Resident  # (N, N, N) how strongly it expects a missing part in each cell, from 0 to 1; 0 at the rim
    to_cells: Array  # (3, 4)

    def met(self, candidates: Candidates, which: Array, poses: Array, count: int) -> Array:
        """(B, 3) from 0 to 1: the mean occupancy at `count` points; how well its bounds are expected; and it there."""
        met, shapes = zeros(candidates.device, (len(which), 3)), (candidates.points_on_device, candidates.halves, count)
        expected = self.occupancy, self.to_cells @ poses, self.boxes, self.heats, self.choices
        _meet(candidates.device, len(which), which, np.ascontiguousarray(poses), *shapes, *expected, out=(met,))
        return fetched(met)


@Kernel.light(3000)
def _meet(
    i: int,
    which: Array,
    poses: Array,
    points: Array,
    halves: Array,
    count: int,
    occupancy: Array,
    to_cells: Array,
    boxes: Array,
    heats: Array,
    choices: Array,
    met: Array,
) -> None:
    own, half, c, last, total = points[which[i]], halves[which[i]], to_cells[i], occupancy.shape[0] - 1.0, 0.0
    for j in range(count):
        x, y, z = own[j, 0], own[j, 1], own[j, 2]
        total += occupancy[
            np.uint32(min(max(c[0, 0] * x + c[0, 1] * y + c[0, 2] * z + c[0, 3], 0.0), last)),
            np.uint32(min(max(c[1, 0] * x + c[1, 1] * y + c[1, 2] * z + c[1, 3], 0.0), last)),
            np.uint32(min(max(c[2, 0] * x + c[2, 1] * y + c[2, 2] * z + c[2, 3], 0.0), last)),
        ]
    met[i, 0] = total / count
    for k in range(boxes.shape[0]):
        squares = 0.0
        for axis in range(3):
            row, low, high = poses[i, axis], boxes[k, 0, axis], boxes[k, 1, axis]
            reach = abs(row[0]) * half[0] + abs(row[1]) * half[1] + abs(row[2]) * half[2]
            squares += ((row[3] - reach - low) ** 2 + (row[3] + reach - high) ** 2) / (0.04 + 0.12 * (high - low)) ** 2
        met[i, 1] = max(met[i, 1], heats[k] / (1 + squares / 3))
        met[i, 2] = max(met[i, 2], heats[k] * choices[k, which[i]] / (1 + squares / 12))
