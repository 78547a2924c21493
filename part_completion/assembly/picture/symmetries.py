"""Mirrors and turns that carry most of what is built onto itself. What they carry onto nothing may be missing."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from part_completion.assembly.picture.scan import Scan
from part_completion.geometry.poses import about_z, rigid, transform
from part_completion.results import Array
from part_completion.scene.sightings import FREE

MAX_SYMMETRIES = 4
_PITCH, _CELLS = 0.011, 160
_AROUND = np.array(list(product((-1, 0, 1), repeat=3))) @ [_CELLS**2, _CELLS, 1]


@dataclass(frozen=True, eq=False)
class Nearness:
    """A grid that is 2 on a surface, 1 beside it and 0 elsewhere."""

    cells: Array

    @classmethod
    def of(cls, points: Array) -> Nearness:
        return cls(np.zeros(_CELLS**3, np.uint8)).including(points)

    def including(self, points: Array) -> Nearness:
        cells, on = self.cells.copy(), _keys(points)
        for offset in _AROUND:
            cells[on + offset] = 1
        cells[on] = 2
        return Nearness(np.maximum(cells, self.cells))

    def at(self, points: Array) -> Array:
        return self.cells[_keys(points)]


@dataclass(frozen=True, eq=False)
class Symmetry:
    pose: Array  # (4, 4), which may mirror
    share: float  # of the built surface that it carries onto itself, of all that can be judged

    @property
    def mirror(self) -> int | None:
        """The axis that it reverses, if it is a mirror."""
        return int(self.pose.diagonal().argmin()) if np.linalg.det(self.pose) < 0 else None


def find_symmetries(scan: Scan, nearness: Nearness) -> list[Symmetry]:
    """The best few, of the three mirrors and of turns about z by a third, a quarter and a fifth."""
    line, found = np.linspace(-1, 1, 41)[:, None], []
    square = np.array(list(product(np.linspace(-1, 1, 9), np.linspace(-1, 1, 9), [0])))
    trials = [(np.diag(1 - 2 * axis), line * axis) for axis in np.eye(3)]
    trials += [(about_z(2 * np.pi / order), square) for order in (3, 4, 5)]
    for turn, offsets in trials:
        centre = np.zeros(3)
        for reach, count in ((0.12, 200), (0.02, 500)):
            centres = centre + reach * offsets
            fits = nearness.at((scan.points[:count] - centres[:, None]) @ turn.T + centres[:, None]).mean(axis=1)
            centre = centres[fits >= 0.99 * fits.max()].mean(axis=0)
        pose = rigid(turn, centre - turn @ centre)
        images = transform(pose, scan.points[:1500])
        on = nearness.at(images) > 0
        share = on.sum() / max((on | (scan.states(images, 0.015) == FREE)).sum(), 1)
        if on.mean() > 0.25 and share > (0.5 if np.linalg.det(turn) < 0 else 0.65):
            found.append(Symmetry(pose, float(share)))
    return sorted(found, key=lambda symmetry: -symmetry.share)[:MAX_SYMMETRIES]


def _keys(points: Array) -> Array:
    cells = np.clip(points / _PITCH + _CELLS / 2, 1, _CELLS - 2).astype(np.int32)
    return (cells[..., 0] * _CELLS + cells[..., 1]) * _CELLS + cells[..., 2]
