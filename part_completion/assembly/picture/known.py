"""All that may be drawn of the assembly."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.scan import Scan
from part_completion.assembly.picture.symmetries import Symmetry
from part_completion.geometry.kernel import Device, Resident, resident
from part_completion.geometry.poses import transform
from part_completion.results import Array
from part_completion.scene.sightings import UNKNOWN


@dataclass(frozen=True, eq=False)
class Known:
    points: Array  # (N, 3) float32, in random order: what was seen, and its mirror image where nothing could be
    normals: Array  # facing out, if it was filmed
    unseen: Array  # (M, 3) float32: space within its bounds that the camera did not see
    filmed: bool = False
    device: Device = "cpu"

    @classmethod
    def of(cls, scan: Scan, symmetries: list[Symmetry], bounds: Array) -> Known:
        points, normals, device = scan.dense, scan.dense_normals, scan.sightings.device
        if not scan.filmed:
            return cls(points, normals, points[:0], False, device)
        for symmetry in symmetries[:2]:
            if symmetry.share > 0.8 and symmetry.mirror != 2:
                images = transform(symmetry.pose, scan.dense).astype(np.float32)
                added = (scan.states(images, 0.008) == UNKNOWN) & (images[:, 2] > scan.floor)
                points = np.vstack([points, images[added]])
                normals = np.vstack([normals, scan.dense_normals[added] @ symmetry.pose[:3, :3].T.astype(np.float32)])
        order = np.random.default_rng(0).permutation(len(points))
        grid = np.stack(np.meshgrid(*(np.arange(low, high, 0.02) for low, high in bounds.T)), -1).reshape(-1, 3)
        unseen = grid[scan.states(grid, 0.004) == UNKNOWN].astype(np.float32)
        return cls(points[order], normals[order], unseen, True, device)

    @cached_property
    def on_device(self) -> list[Resident]:
        return [resident(self.device, each) for each in (self.points, self.normals, self.unseen)]
