"""Places worth trying for each candidate in each stance. Each way gives (S, N, 3) centres for S stances."""

from __future__ import annotations

import cv2
import numpy as np

from part_completion.assembly.picture.judge import Judge
from part_completion.assembly.picture.reference import SIDE
from part_completion.assembly.picture.rendering import pick_covered
from part_completion.results import Array

_RNG_SEED = 0


def over_difference(judge: Judge, turns: Array, sprites: Array, count: int) -> Array:
    """So that some point of the part covers an unexplained pixel, or its middle that of an unexplained patch."""
    rng, view = np.random.default_rng(_RNG_SEED), judge.view
    cost = cv2.blur(judge.difference.cost, (3, 3))
    strong = cost >= 0.4 * cost.max()
    picks = pick_covered(strong[None], count)[0][0]
    pixels = np.column_stack([picks % SIDE, picks // SIDE]).astype(float)
    anchors = sprites[:, rng.integers(sprites.shape[1], size=count), :3]
    _, _, sizes, middles = cv2.connectedComponentsWithStats(strong.astype(np.uint8))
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
    """Flush with a plane of the assembly, or centred on it, along every axis. Exact fits between two planes come oftenest."""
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


def on_orphans(judge: Judge, which: Array, turns: Array, count: int) -> Array:
    """Over what a symmetry of the assembly carries onto nothing."""
    rng = np.random.default_rng(_RNG_SEED)
    trusted = [
        rows[:, :3]
        for rows, trust in zip(judge.built.orphans, judge.trust, strict=True)
        if trust > 0.15 and len(rows) > 5
    ]
    if not trusted:
        return np.empty((len(which), 0, 3))
    orphans = np.vstack(trusted)
    orphans = orphans[rng.permutation(len(orphans))[:200]]
    reaches = np.abs(turns) @ judge.candidates.halves[which, :, None] + 0.015
    centres = np.broadcast_to(orphans[np.arange(count) % len(orphans)], (len(which), count, 3))
    # Each drifts to the middle of the orphans that a box of the part's size around it holds.
    for spread in (2.0, 1.2, 1.1):
        held = np.ones((len(which), count, len(orphans)), bool)
        for axis in range(3):
            held &= np.abs(orphans[:, axis] - centres[..., axis, None]) < spread * reaches[:, axis, None]
        centres = (held @ orphans + 0.01 * centres) / (held.sum(axis=2, keepdims=True) + 0.01)
    return centres


def _flush_offsets(judge: Judge, reaches: Array) -> list[tuple[Array, Array]]:
    """For each axis, (S, K) offsets of a centre, and their worths."""
    built, found = judge.built, []
    for axis, planes in enumerate(built.planes):
        reach, (low, high) = reaches[:, axis, None], built.bounds[:, axis]
        middles = [s.pose[axis, 3] / 2 for s in built.symmetries if s.mirror == axis] or [(low + high) / 2]
        offsets = np.hstack([np.full_like(reach, middles[0]), planes[:, 0] + reach, planes[:, 0] - reach])
        worths = (
            built.flush((offsets - reach)[..., None])[..., axis] + built.flush((offsets + reach)[..., None])[..., axis]
        )
        worths[:, 0] += 1.5
        found.append(
            (offsets, worths * np.where((offsets - reach < low - 0.02) | (offsets + reach > high + 0.02), 0.6, 1))
        )
    return found
