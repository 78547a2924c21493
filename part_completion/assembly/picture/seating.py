"""How a posed candidate sits on what is built: its contacts, its lines, and the symmetries that it would complete."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.built import BIN, COINCIDENT, GAP, ORPHANS, OVERLAP, REACH, SIDES, Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.geometry.kernel import Kernel, Resident, fetched, inlined, resident, zeros
from part_completion.results import Array

# The columns that `Seating.measure` gives.
MEASURES = (
    *("gap", "overlap", "pierced", "twin"),
    *("sides", "held", "seated"),
    *("flush", "spanned", "square", "protruding", "sunk"),
    *("centred", "mirrored"),
)
_CONTACT, _SIDES, _LINES, _SYMMETRY = 0, 4, 7, 12


@dataclass(frozen=True, eq=False)
class Seating:
    built: Built
    candidates: Candidates
    trust: Array  # in each of the symmetries of what is built

    def measure(self, which: Array, poses: Array, coarseness: int) -> Array:
        """(B, MEASURES), each about 0 to 1."""
        scan, measures = self.built.scan, zeros(self.candidates.device, (len(which), len(MEASURES)))
        touches = self.built.touch(self.candidates, which, poses, coarseness)
        posed = which, np.ascontiguousarray(poses), touches
        floor = max(scan.floor, -99.0)
        _measure(scan.sightings.device, len(which), *posed, *self._tables, floor, float(scan.filmed), out=(measures,))
        return fetched(measures)

    @cached_property
    def _tables(self) -> list[Resident]:
        built, candidates = self.built, self.candidates
        shapes = np.column_stack([candidates.halves, candidates.areas, candidates.flatness])
        poses = np.reshape([symmetry.pose for symmetry in built.symmetries], (-1, 4, 4))
        # A part is centred on an upright mirror, or on the axis of a turn.
        axes = [{None: 2, 2: -1}.get(symmetry.mirror, symmetry.mirror) for symmetry in built.symmetries]
        facts = np.array([self.trust, axes, [rows[:, 7].sum() for rows in built.orphans]], float).T
        tables = shapes, candidates.seconds, built.profiles, self._bounds, poses, facts
        return [resident(built.scan.sightings.device, each) for each in tables]

    @property
    def _bounds(self) -> Array:
        """Of what is built, and of what its trusted symmetries call for."""
        called = [
            rows for rows, trust in zip(self.built.orphans, self.trust, strict=True) if trust > 0.5 and len(rows) > 20
        ]
        corners = np.vstack([self.built.bounds, *(np.quantile(rows[:, :3], [0.01, 0.99], axis=0) for rows in called)])
        return np.array([corners.min(axis=0), corners.max(axis=0)])


@inlined
def _clipped(value: float, most: float) -> float:
    return min(max(value, 0.0), most)


@inlined
def _squareness(x: float, y: float, z: float) -> float:
    """Of a unit vector: 1 along an axis, and a third at 2.3 degrees from it."""
    return math.exp((max(abs(x), abs(y), abs(z)) - 1) / 0.0008)


@inlined
def _contacts(touch: Array, shape: Array, filmed: float, out: Array) -> None:
    against = sides = held = seated = 0.0
    for axis in range(3):
        area = 4 * shape[0] * shape[1] * shape[2] / shape[axis]
        low, high, enough = touch[SIDES + 2 * axis], touch[SIDES + 2 * axis + 1], min(max(0.3 * area, 0.0003), 0.002)
        against, seated = against + low + high, max(seated, max(low, high) / (area + 0.001))
        low, high = 1 - math.exp(-low / enough), 1 - math.exp(-high / enough)
        sides, held = sides + low + high, max(held, low * high)
    out[_CONTACT] = _clipped((touch[GAP] - 0.02 * filmed) / REACH, 1.0)  # a camera seldom sees the face that it sits on
    out[_CONTACT + 1] = min(touch[OVERLAP] / shape[3] * (1 + filmed), 0.6)
    out[_CONTACT + 2] = touch[OVERLAP] / (touch[OVERLAP] + against + 0.004)
    out[_CONTACT + 3] = _clipped(touch[COINCIDENT] / shape[3] - 0.55 + 0.25 * filmed, 0.5)
    out[_SIDES], out[_SIDES + 1], out[_SIDES + 2] = min(sides, 3.0), held, min(seated, 1.0)


@inlined
def _lines(pose: Array, shape: Array, second: Array, profiles: Array, bounds: Array, floor: float, out: Array) -> None:
    flush = spanned = beyond = low = most = most_second = 0.0
    least = least_second = 1.0
    middle, last = profiles.shape[1] / 2, profiles.shape[1] - 1.0
    for axis in range(3):
        x, y, z = pose[axis, 0], pose[axis, 1], pose[axis, 2]
        reach, square = abs(x) * shape[0] + abs(y) * shape[1] + abs(z) * shape[2], _squareness(x, y, z)
        low, high = pose[axis, 3] - reach, pose[axis, 3] + reach
        first = profiles[axis, int(_clipped(low / BIN + middle, last))] * square**0.5
        other = profiles[axis, int(_clipped(high / BIN + middle, last))] * square**0.5
        # Any part can be slid flush at one end. Few but the right one are then flush at the other.
        flush, spanned = flush + first + other, spanned + min(first, other) * min(reach / 0.08, 1.0)
        beyond += _clipped((bounds[0, axis] - low) / 0.06 - 0.1, 1.0)
        beyond += _clipped((high - bounds[1, axis]) / 0.06 - 0.1, 1.0)
        turned = _squareness(
            x * second[0, 0] + y * second[0, 1] + z * second[0, 2],
            x * second[1, 0] + y * second[1, 1] + z * second[1, 2],
            x * second[2, 0] + y * second[2, 1] + z * second[2, 2],
        )
        most, least = max(most, square), min(least, square)
        most_second, least_second = max(most_second, turned), min(least_second, turned)
    roll = 0.4 * shape[4]  # a round part is square once its axis is
    out[_LINES], out[_LINES + 1] = flush, spanned
    out[_LINES + 2] = max(most * (1 - roll) + least * roll, most_second * (1 - roll) + least_second * roll)
    out[_LINES + 3], out[_LINES + 4] = beyond**0.7, _clipped((floor - low) / 0.05 - 0.3, 2.0)


@Kernel.light(2000)
def _measure(
    i: int,
    which: Array,
    poses: Array,
    touches: Array,
    shapes: Array,
    seconds: Array,
    profiles: Array,
    bounds: Array,
    symmetries: Array,
    facts: Array,
    floor: float,
    filmed: float,
    measures: Array,
) -> None:
    pose, shape, centred, mirrored = poses[i], shapes[which[i]], 0.0, 0.0
    _contacts(touches[i], shape, filmed, measures[i])
    _lines(pose, shape, seconds[which[i]], profiles, bounds, floor, measures[i])
    for k in range(facts.shape[0]):
        trust, axis, adopted = facts[k, 0], int(facts[k, 1]), touches[i, ORPHANS + k]
        if axis >= 0:
            moved = 0.0
            for row in range(3):
                s = symmetries[k, row]
                moved += (s[0] * pose[0, 3] + s[1] * pose[1, 3] + s[2] * pose[2, 3] + s[3] - pose[row, 3]) ** 2
            square = _squareness(pose[axis, 0], pose[axis, 1], pose[axis, 2])
            centred += trust * max(1 - moved**0.5 / 0.05, 0.0) * square
        own, whole = min(adopted / shape[3] * (1 + filmed), 1.0), adopted / (facts[k, 2] + 0.01)
        mirrored = max(mirrored, 0.6 * trust * (own + (own * whole) ** 0.5))
    measures[i, _SYMMETRY], measures[i, _SYMMETRY + 1] = min(centred, 1.5), mirrored
