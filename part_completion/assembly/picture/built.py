"""The assembly as it stands, with the parts placed so far, and how well a further part would fit onto it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from part_completion.assembly.picture.candidates import RELIEF, Candidate, Candidates
from part_completion.assembly.picture.nearness import Nearness
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.scan import Scan
from part_completion.assembly.picture.symmetries import MAX_SYMMETRIES, Symmetry, equal_turns, find_symmetries
from part_completion.assembly.picture.views import View
from part_completion.geometry.clouds import cell_keys
from part_completion.geometry.kernel import Kernel, Resident, inlined, resident, zeros
from part_completion.geometry.poses import transform
from part_completion.results import Array
from part_completion.scene.sightings import FREE

GAP, OVERLAP, COINCIDENT, SIDES, ORPHANS = 0, 1, 2, 3, 9  # columns of a touch; six sides, then a column a symmetry
REACH = 0.04  # gaps are measured up to this
_BLOCK, _CUDA_THREADS = 0.11, 32_000
_BINS, BIN = 1000, 0.003
_ORPHAN_SOURCES, _ORPHAN_WIDTH = 3000, 0.05


@dataclass(frozen=True, eq=False)
class Built:
    scan: Scan
    symmetries: list[Symmetry]
    turns: Array  # (T, 4, 4) that give equally right completions of the scan
    nearness: Nearness
    surface: Array  # (N, 8) points, normals, the normals' outward signs, areas

    @classmethod
    def of(cls, scan: Scan) -> Built:
        nearness = Nearness.of(scan.dense[:60_000])
        areas = np.full(len(scan.points), scan.area / len(scan.points))
        return cls(
            scan,
            find_symmetries(scan, nearness),
            equal_turns(scan, nearness),
            nearness,
            np.column_stack([scan.points, scan.normals, scan.outward, areas]),
        )

    def including(self, candidate: Candidate, pose: Array) -> Built:
        area = candidate.mesh.areas.sum()
        count = int(np.clip(area / self.surface[0, 7], 200, len(candidate.points)))
        local, normals = candidate.points[:count], candidate.normals[:count]
        # Only on the sides of its box is it plain which way a face looks, whatever the file's winding.
        depth = (local * normals).sum(axis=1)
        outward = np.sign(depth) * (np.abs(depth) > 0.9 * np.abs(normals) @ candidate.half)
        rows = np.column_stack(
            [transform(pose, local), normals @ pose[:3, :3].T, outward, np.full(count, area / count)]
        )
        filled = transform(
            pose, candidate.mesh.sample(int(min(15_000 * area, 30_000)) + 500, np.random.default_rng(0))[0]
        )
        return replace(self, nearness=self.nearness.including(filled), surface=np.vstack([self.surface, rows]))

    @cached_property
    def bounds(self) -> Array:
        return np.quantile(self.surface[:, :3], [0.001, 0.999], axis=0)

    @cached_property
    def middle(self) -> Array:
        """On each mirror that it has; along other axes, in the middle of its bounds."""
        middle = self.bounds.mean(axis=0)
        for symmetry in self.symmetries:
            if symmetry.mirror is not None:
                middle[symmetry.mirror] = symmetry.pose[symmetry.mirror, 3] / 2
        return middle

    @cached_property
    def orphans(self) -> list[Array]:
        """For each symmetry, the rows of `surface` that it carries into empty space, so carried."""
        share = min(_ORPHAN_SOURCES / len(self.surface), 1)
        sources = self.surface[np.random.default_rng(0).random(len(self.surface)) < share]
        found = []
        for symmetry in self.symmetries:
            points, normals = transform(symmetry.pose, sources[:, :3]), sources[:, 3:6] @ symmetry.pose[:3, :3].T
            rows = np.column_stack([points, normals, sources[:, 6], sources[:, 7] / share])[
                self.nearness.at(points) == 0
            ]
            found.append(rows[self.scan.states(rows[:, :3], 0.008) == FREE])
        return found

    @cached_property
    def planes(self) -> list[Array]:
        """For each axis, (P, 2) the offsets of the faces and ends that are square to it, and their worth, up to 1."""
        found = []
        for axis in range(3):
            square = self.surface[np.abs(self.surface[:, 3 + axis]) > 0.95]
            areas = ndimage.gaussian_filter1d(
                np.bincount(_bins(square[:, axis]), square[:, 7], _BINS).astype(float), 0.7
            )
            peaks = np.flatnonzero((areas == ndimage.maximum_filter1d(areas, 5)) & (areas > 0.001))
            faces = np.column_stack([(peaks + 0.5 - _BINS / 2) * BIN, np.minimum(np.sqrt(areas[peaks] / 0.02), 0.8)])
            found.append(np.vstack([faces, np.column_stack([self.bounds[:, axis], [1, 1]])]))
        return found

    def trust(self, reference: Reference, view: View) -> Array:
        """In each symmetry, from 0 to 1. The picture refutes one that calls for something outside its outline."""
        trust = []
        for symmetry, orphans in zip(self.symmetries, self.orphans, strict=True):
            column, row = view.project(orphans[:, :3])[0].round().clip(0, SIDE - 1).astype(int).T
            refuted = np.count_nonzero(reference.outside[row, column] > 2.5) / (len(orphans) + 20)
            kind = 0.5 if symmetry.mirror == 2 else 1  # few products are the same upside down
            trust.append(np.clip(2.5 * symmetry.share - 1, 0, 1) * np.exp(-8 * refuted) * kind)
        return np.array(trust)

    def flush(self, offsets: Array) -> Array:
        """The worth of the plane at each of the (..., 3) offsets along the axes."""
        return self.profiles[np.arange(3), _bins(offsets)]

    def touch(self, candidates: Candidates, which: Array, poses: Array, coarseness: int) -> Resident:
        """For each posed candidate: the gap, and the areas of the surface in it, on it, and against its sides."""
        device = self.scan.sightings.device
        # A GPU has threads to spare, and each is slow: there, each takes a share of the blocks.
        shares = int(np.clip(_CUDA_THREADS // max(len(which), 1), 1, 64)) if device == "cuda" else 1
        touches = zeros(device, (shares * len(which), ORPHANS + MAX_SYMMETRIES))
        tolerance = max(0.006, 0.002 / self.scan.size * self.scan.filmed)
        inputs = (
            which,
            poses.astype(np.float32),
            candidates.halves.astype(np.float32),
            candidates.reliefs,
            *self._blocks,
            tolerance,
        )
        _touch(device, len(touches), *inputs, coarseness, out=(touches,))
        _join_shares(device, len(which) * touches.shape[1] * (shares > 1), len(which), out=(touches,))
        return touches[: len(which)]

    @cached_property
    def profiles(self) -> Array:
        """(3, bins) the worth of the plane at each offset along each axis; the middle bin is at 0."""
        offsets = (np.arange(_BINS) + 0.5 - _BINS / 2) * BIN
        return np.array(
            [(p[:, 1] * np.maximum(1 - np.abs(offsets[:, None] - p[:, 0]) / 0.012, 0)).max(axis=1) for p in self.planes]
        )

    @cached_property
    def _blocks(self) -> list[Resident]:
        """The surface and the orphans, sorted into small blocks: the rows, each block's start, and its box."""
        sets = [self.surface, *self.orphans]
        rows = np.vstack(sets)
        kinds = np.repeat(np.arange(len(sets)), [len(each) for each in sets])
        rows = np.column_stack([rows[:, :3], rows[:, 3:6] * rows[:, 6:7], rows[:, 7], kinds])
        keys = cell_keys(rows[:, :3] + 9 * (kinds > 0)[:, None], _BLOCK)
        rows = rows[keys.argsort(kind="stable")].astype(np.float32)
        starts = np.unique(np.sort(keys), return_index=True)[1]
        low, high = np.minimum.reduceat(rows[:, :3], starts), np.maximum.reduceat(rows[:, :3], starts)
        blocks = rows, np.append(starts, len(rows)), np.hstack([low + high, high - low]) / 2
        return [resident(self.scan.sightings.device, each) for each in blocks]


def _bins(offsets: Array) -> Array:
    return np.clip(offsets / BIN + _BINS / 2, 0, _BINS - 1).astype(int)


@inlined
def _along(reliefs: Array, part: int, axis: int, depth: float, v: float, u: float) -> tuple[float, int]:
    """The signed distance to the part along one axis, and whether its nearer side is the high one."""
    if abs(v) >= 1 or abs(u) >= 1:
        return 9.0, 0
    row, column = max(int((v + 1) * 0.4999 * RELIEF), 0), max(int((u + 1) * 0.4999 * RELIEF), 0)
    before, after = reliefs[part, axis, row, column, 0] - depth, depth - reliefs[part, axis, row, column, 1]
    return max(before, after), int(after > before)


@Kernel.light(24)
def _touch(
    job: int,
    which: Array,
    poses: Array,
    halves: Array,
    reliefs: Array,
    rows: Array,
    starts: Array,
    boxes: Array,
    tolerance: float,
    coarseness: int,
    touches: Array,
) -> None:
    i, share = job % which.shape[0], job // which.shape[0]
    t, part, gap = poses[i], max(which[i], 0), REACH
    # In locals, or each write to `touches` would have them read again.
    xx, xy, xz, ox, yx, yy, yz, oy = t[0, 0], t[0, 1], t[0, 2], t[0, 3], t[1, 0], t[1, 1], t[1, 2], t[1, 3]
    zx, zy, zz, oz = t[2, 0], t[2, 1], t[2, 2], t[2, 3]
    hx, hy, hz = halves[which[i], 0], halves[which[i], 1], halves[which[i], 2]
    per_x, per_y, per_z = 1 / hx, 1 / hy, 1 / hz
    ex, ey = abs(xx) * hx + abs(xy) * hy + abs(xz) * hz, abs(yx) * hx + abs(yy) * hy + abs(yz) * hz
    ez = abs(zx) * hx + abs(zy) * hy + abs(zz) * hz
    stride = min(1 + int(50 * (hx * hy + hy * hz + hz * hx)), 4) * coarseness  # a large part meets points enough
    for b in range(share, boxes.shape[0], touches.shape[0] // which.shape[0]):
        margin = _ORPHAN_WIDTH if rows[starts[b], 7] > 0 else max(gap, 2 * tolerance)
        apart = max(abs(boxes[b, 0] - ox) - boxes[b, 3] - ex, abs(boxes[b, 1] - oy) - boxes[b, 4] - ey)
        if max(apart, abs(boxes[b, 2] - oz) - boxes[b, 5] - ez) > margin:
            continue
        for row in range(starts[b] + b % stride, starts[b + 1], stride):
            j = max(row, 0)  # known not to be negative, an index needs no wrap-around test
            px, py, pz = rows[j, 0] - ox, rows[j, 1] - oy, rows[j, 2] - oz
            x, y, z = xx * px + yx * py + zx * pz, xy * px + yy * py + zy * pz, xz * px + yz * py + zz * pz
            boxed = max(abs(x) - hx, abs(y) - hy, abs(z) - hz)
            if boxed > margin:
                continue
            across_x, across_y, across_z = x * per_x, y * per_y, z * per_z
            dx, high_x = _along(reliefs, part, 0, x, across_y, across_z)
            dy, high_y = _along(reliefs, part, 1, y, across_z, across_x)
            dz, high_z = _along(reliefs, part, 2, z, across_x, across_y)
            distance = max(dx, dy, dz)
            if distance > 0:
                distance = min(dx if dx > 0 else 9.0, dy if dy > 0 else 9.0, dz if dz > 0 else 9.0)
            area = stride * rows[j, 6]
            if rows[j, 7] > 0:
                # With a side missing, the mirror is unsure by that side's thickness.
                near = max(1 - abs(distance) / _ORPHAN_WIDTH, 0.0)
                touches[job, ORPHANS - 1 + int(rows[j, 7])] += area * (0.6 * min(2 * near, 1.0) + 0.4 * near**3)
                continue
            gap = min(gap, max(distance, 0.0))
            if distance > 2 * tolerance:
                continue
            axis, high = (0, high_x) if distance == dx else (1, high_y) if distance == dy else (2, high_z)
            agreement = (t[0, axis] * rows[j, 3] + t[1, axis] * rows[j, 4] + t[2, axis] * rows[j, 5]) * (2 * high - 1)
            on = max(min(2 - abs(distance) / tolerance, 1.0), 0.0)
            # Faces in contact look at each other. One that looks the same way as the part's is of an overlapping solid.
            inside = min(max(-distance / tolerance - 0.5, 0.0), 1.0)
            touches[job, OVERLAP] += area * max(inside, on if agreement > 0.7 else 0.3 * on * (agreement == 0))
            touches[job, COINCIDENT] += area * on
            if agreement < -0.5:
                touches[job, SIDES + 2 * axis + high] += area * max(1 - abs(distance) / (2 * tolerance), 0.0)
    touches[job, GAP] = gap


@Kernel
def _join_shares(job: int, count: int, touches: Array) -> None:
    i, column = job // touches.shape[1], job % touches.shape[1]
    for row in range(i + count, touches.shape[0], count):
        own, other = touches[i, column], touches[row, column]
        touches[i, column] = min(own, other) if column == GAP else own + other
