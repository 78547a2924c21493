"""Mirrors and turns that carry most of what is built onto itself. What they carry onto nothing may be missing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from part_completion.assembly.picture.nearness import Nearness
from part_completion.assembly.picture.scan import Scan
from part_completion.geometry.poses import about_z, rigid, transform
from part_completion.geometry.symmetry import SQUARE_TURNS, turns_about
from part_completion.results import Array
from part_completion.scene.sightings import FREE

MAX_SYMMETRIES = 4
_SPINS = [about_z(2 * np.pi * step / steps) for steps in (24, 5) for step in range(1, steps) if step * 4 % steps]
_TURNS = np.array([turn for turn in (*SQUARE_TURNS, *_SPINS) if np.trace(turn) < 2.999])


@dataclass(frozen=True, eq=False)
class Symmetry:
    pose: Array  # (4, 4), which may mirror
    share: float  # of the built surface that it carries onto itself, of all that can be judged

    @cached_property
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
            fits = nearness.under(rigid(turn, centres - centres @ turn.T), scan.points[:count]).mean(axis=1)
            centre = centres[fits >= 0.99 * fits.max()].mean(axis=0)
        pose = rigid(turn, centre - turn @ centre)
        images = transform(pose, scan.points[:1500])
        on = nearness.at(images) > 0
        share = on.sum() / max((on | (scan.states(images, 0.015) == FREE)).sum(), 1)
        if on.mean() > 0.25 and share > (0.5 if np.linalg.det(turn) < 0 else 0.65):
            found.append(Symmetry(pose, float(share)))
    return sorted(found, key=lambda symmetry: -symmetry.share)[:MAX_SYMMETRIES]


def equal_turns(scan: Scan, nearness: Nearness) -> Array:
    """(T, 4, 4) the turns that lay all that is built on itself, so that each gives as right a completion."""
    points, found = scan.points[:1500], [np.eye(4)]
    # About its box's middle, or for a thing with three legs, its surface's.
    poses = np.stack([turns_about(centre, _TURNS) for centre in (np.zeros(3), scan.points.mean(axis=0))], axis=1)
    near = nearness.under(poses, points[:300]) > 0
    for either, likely in zip(poses, near.mean(axis=2) >= (0.75 if scan.filmed else 0.97), strict=True):
        for pose in either[likely]:
            images = transform(pose, points)
            off = images[_off_the_surface(images, scan.normals[: len(points)] @ pose[:3, :3].T, scan)]
            # A few unseen places do not tell two ways round apart; whole unseen sides might.
            if len(off) < 0.2 * len(points) and np.sum(scan.states(off, 0.006) == FREE) < 0.006 * len(points):
                found.append(pose)
                break
    return np.array(found)


def _off_the_surface(points: Array, normals: Array, scan: Scan) -> Array:
    """A cloud has gaps along its surface, so that only across it can a small step be told."""
    gaps, near = scan.tree.query(points, 5, distance_upper_bound=0.02)
    near = np.where(np.isfinite(gaps), near, 0)
    steps = points[:, None] - scan.dense[near]
    # At an edge, the neighbours' normals may be another face's.
    across = np.minimum(*(np.abs((steps * each).sum(axis=2)) for each in (scan.dense_normals[near], normals[:, None])))
    return np.where(np.isfinite(gaps), across, 1).min(axis=1) > (0.009 if scan.filmed else 0.004)
