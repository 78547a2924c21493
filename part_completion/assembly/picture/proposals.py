"""Places worth trying for each candidate in each stance. Each way gives (S, N, 3) centres for S stances."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.picture.axes import along_axes, square_frames, squared_up
from part_completion.assembly.picture.judge import Judge
from part_completion.assembly.picture.pixels import as_image, picked
from part_completion.assembly.picture.reference import SIDE
from part_completion.geometry.components import pieces_of
from part_completion.geometry.kernel import Resident, fetched
from part_completion.geometry.poses import box_around, rigid
from part_completion.results import Array

_RNG_SEED = 0
_EVERY_CHOICE = np.indices((3, 3, 3)).reshape(3, -1).T


def over_difference(judge: Judge, turns: Array, sprites: Resident, count: int) -> Array:
    """So that some point of the part covers an unexplained pixel, or its middle that of an unexplained patch."""
    rng, view = np.random.default_rng(_RNG_SEED), judge.view
    cost, sprites = cv2.blur(as_image(judge.difference.cost), (3, 3)), fetched(sprites)
    strong = (cost >= 0.4 * cost.max()).view(np.uint8)
    picks = picked("cpu", strong[None], count)[0][0]
    pixels = np.column_stack([picks % SIDE, picks // SIDE]).astype(float)
    anchors = sprites[:, rng.integers(sprites.shape[1], size=count), :3]
    _, _, sizes, middles = cv2.connectedComponentsWithStats(strong)
    patches = np.vstack([pixels.mean(axis=0), middles[1:][np.argsort(-sizes[1:, cv2.CC_STAT_AREA])[:6]]])
    pixels[: len(patches)], anchors[:, : len(patches)] = patches, sprites[..., :3].mean(axis=1, keepdims=True)
    depths = view.camera[2, 3] + rng.uniform(-0.6, 0.4, (len(turns), count, 1))
    return view.eye + view.rays(pixels) * depths - anchors @ turns.swapaxes(1, 2)


def along_sight(judge: Judge, centres: Array, count: int) -> Array:
    """The same places in the picture, nearer and farther."""
    pixels, _ = judge.view.project(centres)
    depths = judge.view.camera[2, 3] + np.linspace(-0.7, 0.7, count)
    return (judge.view.eye + judge.view.rays(pixels)[:, :, None] * depths[:, None]).reshape(len(centres), -1, 3)


def against_planes(judge: Judge, reaches: Array, count: int) -> Array:
    """Flush with a plane of the assembly, or centred on it, along every axis. Exact fits come oftenest."""
    rng, centres = np.random.default_rng(_RNG_SEED), np.zeros((len(reaches), count, 3))
    for axis, (offsets, worths) in enumerate(_flush_offsets(judge, reaches)):
        chances = np.cumsum(worths**2, axis=1)
        draws = rng.random((len(reaches), count, 1)) * chances[:, None, -1:]
        centres[..., axis] = np.take_along_axis(offsets, (draws > chances[:, None]).sum(axis=2), axis=1)
    return centres


def snapped(judge: Judge, reaches: Array, centres: Array, within: float) -> Array:
    """Moved, along each axis, to a flush place that is near."""
    centres = centres.copy()
    for axis, (offsets, worths) in enumerate(_flush_offsets(judge, reaches)):
        pull = worths[:, None] * (1 - np.abs(offsets[:, None] - centres[..., axis, None]) / within)
        centres[..., axis] = np.where(
            pull.max(axis=2) > 0, np.take_along_axis(offsets, pull.argmax(axis=2), axis=1), centres[..., axis]
        )
    return centres


def settled(judge: Judge, which: Array, poses: Array) -> tuple[Array, Array]:
    """Tidier poses nearby: squared up, or tilted about one axis alone, and moved to flush places.

    First comes the index of the pose that each is near, in order.
    """
    turns = poses[:, :3, :3]
    square = squared_up(turns, judge.candidates.seconds[which])
    tilts = Rotation.from_matrix(turns @ square.swapaxes(1, 2)).as_rotvec()
    tilts *= np.abs(tilts) == np.abs(tilts).max(axis=1, keepdims=True)
    rows, tilted = np.nonzero(np.column_stack([np.ones(len(tilts)), np.abs(tilts).max(axis=1) > 0.015]))
    turns = Rotation.from_rotvec(tilts[rows] * tilted[:, None]).as_matrix() @ square[rows]
    reaches = (np.abs(turns) @ judge.candidates.halves[which[rows], :, None])[..., 0]
    centres, choices = poses[rows, :3, 3], np.zeros((len(rows), 3, 3))
    for axis, (offsets, worths) in enumerate(_flush_offsets(judge, reaches)):
        pull = np.sqrt(worths) * (1 - np.abs(offsets - centres[:, axis, None]) / 0.15)
        first = np.take_along_axis(offsets, pull.argmax(axis=1)[:, None], axis=1)
        pull[np.abs(offsets - first) < 0.008] = -9
        other = np.take_along_axis(offsets, pull.argmax(axis=1)[:, None], axis=1)
        choices[:, axis] = np.hstack([centres[:, axis, None], first, other])
    choices[np.abs(choices[..., 1:] - choices[..., :1]).min(axis=2) < 0.004, 0] = np.nan  # it is all but flush as it is
    places = choices[:, np.arange(3), _EVERY_CHOICE]
    turn, place = np.nonzero(np.isfinite(places.sum(axis=2)))
    return rows[turn], rigid(turns[turn], places[turn, place])


def flipped(judge: Judge, candidate: int, pose: Array) -> Array:
    """(F, 4, 4) the other ways round in which a part fills about the same box."""
    own = judge.candidates.each[candidate]
    turns = own.stances[(np.abs(own.stances).max(axis=2) > 0.9999).all(axis=1)]
    alike = np.abs(np.abs(turns) @ own.half - own.half).max(axis=1) < 0.02 + 0.08 * own.half.max()
    return pose @ rigid(turns[alike])


def on_orphans(judge: Judge, allowed: Sequence[int]) -> tuple[Array, Array]:
    """Candidates and poses that lie along what a symmetry of the assembly carries onto nothing, at any angle."""
    which, poses = [], []
    for patch in orphan_patches(judge):
        frames, shares = square_frames(patch[:, :3], patch[:, 3:6])
        volumes = (np.ptp(along_axes(frames, patch[:, :3]), axis=2) + 0.02).prod(axis=1)
        tightest = frames[(volumes * (1.2 - 0.4 * shares)).argmin()]
        for axes in [np.eye(3)] + [tightest] * bool(np.abs(tightest).max(axis=0).min() < 0.998):
            box = box_around(patch[:, :3], axes)
            for index in allowed:
                candidate = judge.candidates.each[index]
                # The orphans lack what lies close to the assembly, so the part may reach past either end.
                spare = np.abs(candidate.stances) @ candidate.half - box.size / 2
                fits = (spare > -0.02 - 0.15 * box.size).all(axis=1)
                for turn, slack in zip(candidate.stances[fits], spare[fits], strict=True):
                    shifts = np.vstack([np.zeros(3), np.diag(slack)[slack > 0.03], -np.diag(slack)[slack > 0.03]])
                    poses += list(box.T_world_box @ rigid(turn, shifts))
                    which += [index] * len(shifts)
    return np.array(which, int), np.reshape(poses, (-1, 4, 4))


def orphan_patches(judge: Judge) -> list[Array]:
    """The largest connected patches of the orphans of trusted symmetries, and each symmetry's orphans whole."""
    patches: list[Array] = []
    for rows, trust in zip(judge.built.orphans, judge.trust, strict=True):
        if trust < 0.15 or len(rows) < 8:
            continue
        rows = rows[:600]
        groups = pieces_of(rows[:, :3], np.full(len(rows), max(0.05, 2.5 * np.sqrt(rows[:, 7].mean()))), 8)
        for group in groups[:3] + ([np.concatenate(groups)] if len(groups) > 1 else []):
            patch = rows[np.sort(group)]
            if all(np.abs(_extent(patch) - _extent(other)).max() > 0.04 for other in patches):
                patches.append(patch)
    return patches[:6]


def _extent(rows: Array) -> Array:
    return np.array([rows[:, :3].min(axis=0), rows[:, :3].max(axis=0)])


def _flush_offsets(judge: Judge, reaches: Array) -> list[tuple[Array, Array]]:
    """For each axis, (S, K) offsets of a centre, and their worths."""
    built, found = judge.built, []
    for axis, planes in enumerate(built.planes):
        reach, (low, high) = reaches[:, axis, None], built.bounds[:, axis]
        offsets = np.hstack([np.full_like(reach, built.middle[axis]), planes[:, 0] + reach, planes[:, 0] - reach])
        worths = (
            built.flush((offsets - reach)[..., None])[..., axis] + built.flush((offsets + reach)[..., None])[..., axis]
        )
        worths[:, 0] += 1.5
        found.append(
            (offsets, worths * np.where((offsets - reach < low - 0.02) | (offsets + reach > high + 0.02), 0.6, 1))
        )
    return found
