"""What the network expects of the next missing part, in the scan's frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.results import Array


@dataclass(frozen=True, eq=False)
class Expectation:
    which: Array  # (H,) candidates, the likeliest first
    poses: Array  # (H, 4, 4) T_scan_box
    chance: float  # that any part is missing
    boxes: Array  # (Q, 2, 3) the bounds that it expects parts to have
    heats: Array  # (Q,) how strongly, from 0 to 1
    occupancy: Array  # (N, N, N) how strongly it expects a missing part in each cell, from 0 to 1; 0 at the rim
    to_cells: Array  # (3, 4)

    def along(self, points: Array) -> Array:
        """(B,) the mean occupancy at (B, M, 3) points."""
        side = len(self.occupancy)
        cells = (
            (points.reshape(-1, 3) @ self.to_cells[:, :3].T + self.to_cells[:, 3]).clip(0, side - 1).astype(np.int32)
        )
        return (
            self.occupancy.take((cells[:, 0] * side + cells[:, 1]) * side + cells[:, 2])
            .reshape(len(points), -1)
            .mean(axis=1)
        )

    def agreement(self, low: Array, high: Array) -> Array:
        """(B,) from 0 to 1: how well each pair of (B, 3) bounds matches some that it expects."""
        widths = 0.04 + 0.12 * np.tile(self.boxes[:, 1] - self.boxes[:, 0], 2).clip(0)
        bounds, weights, wanted = np.hstack([low, high]), widths**-2.0, self.boxes.reshape(-1, 6)
        squares = bounds**2 @ weights.T - 2 * bounds @ (wanted * weights).T + (wanted**2 * weights).sum(axis=1)
        return (self.heats / (1 + squares / 3)).max(axis=1)
