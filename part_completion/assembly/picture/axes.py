"""The frames in which a shape is square: parts are mostly fitted with these lined up."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from part_completion.assembly.picture.nearness import Nearness
from part_completion.geometry.poses import about_z, rigid, unit
from part_completion.geometry.symmetry import SQUARE_TURNS
from part_completion.results import Array

_PARALLEL = np.cos(np.radians(6))


def square_frames(points: Array, normals: Array, up: Array | None = None) -> tuple[Array, Array]:
    """(K, 3, 3) frames, as columns, led by the commonest normals or by the spread; and the share of normals on each.

    Given `up`, every frame has it as its z.
    """
    directions = np.vstack([_modes(normals), np.linalg.eigh(np.cov(points.T))[1].T])
    leads = directions if up is None else up[None]
    lead, second = np.nonzero(np.abs(leads @ directions.T) < 0.75)
    z = leads[lead]
    y = unit(np.cross(z, directions[second]))
    frames = np.stack([np.cross(y, z), y, z], axis=2)
    alignment = np.abs(along_axes(frames, normals[:600])).max(axis=1)
    return frames, np.clip((alignment - _PARALLEL) / (1 - _PARALLEL), 0, 1).mean(axis=1)


def along_axes(frames: Array, vectors: Array) -> Array:
    """(K, 3, N) the (N, 3) vectors in each frame, laid out so that numpy reduces them quickly."""
    axes = frames.swapaxes(1, 2).reshape(-1, 3).astype(np.float32)
    return (axes @ vectors.T.astype(np.float32)).reshape(len(frames), 3, -1)


def upright_frame(points: Array, normals: Array, up: Array, noisy: bool) -> Array:
    """The (3, 3) frame in which a product stands square: by its faces or, if few of them agree, by its mirror."""
    frames, shares = square_frames(points, normals, up)
    frame, local = frames[shares.argmax()], points @ frames[shares.argmax()]
    local = (local - (local.min(axis=0) + local.max(axis=0)) / 2) / np.ptp(local, axis=0).max()
    facing = normals[:8000] @ frame
    yaw, thinness = _thinnest(local[:8000], facing, 0, noisy)
    upright = np.abs(facing[np.abs(facing[:, 2]) < 0.5])
    if len(upright) and np.mean(upright.max(axis=1) > 0.99) > 0.75:
        return frame @ about_z(yaw)
    if mirror := _mirror_yaw(local):
        # Two sides of a box have a mirror too, along the diagonal.
        other, other_thinness = _thinnest(local[:8000], facing, mirror, noisy)
        yaw = other if other_thinness > 0.4 * thinness else yaw
    return frame @ about_z(yaw)


def _thinnest(points: Array, normals: Array, yaw: float, noisy: bool) -> tuple[float, float]:
    """A yaw, and how thin the upright faces are along it. Noisy normals only come near the best: it is sought."""
    yaws = yaw + np.radians(np.append(0, np.linspace(-3, 3, 25 * noisy)))
    turns, thinness = np.array([about_z(each) for each in yaws]), np.zeros(len(yaws))
    for axes in (turns[:, :, 0], turns[:, :, 1]):
        bins = (500 * (axes @ points[np.abs(normals @ axes[0]) > 0.8].T + 1)).astype(int)
        counts = np.array([np.bincount(each, minlength=1000) for each in bins], float)
        thinness += (ndimage.gaussian_filter1d(counts, 2) ** 2).sum(axis=1)
    best = thinness.argmax() if thinness.max() > 1.02 * thinness[0] else 0
    return float(yaws[best]), float(thinness[best])


def _mirror_yaw(local: Array) -> float:
    """That of the best upright mirror; 0 if one along the axes is about as good."""
    nearness, yaws = Nearness.of(local[:20_000]), np.radians(np.arange(0, 180, 3))

    def mirrored(yaws: Array, count: int) -> Array:
        across = np.column_stack([np.cos(yaws), np.sin(yaws), 0 * yaws])
        heights = across @ local[:count].T
        planes = (heights.min(axis=1) + heights.max(axis=1))[:, None] / 2 + np.linspace(-0.06, 0.06, 13)
        turns = np.eye(3) - 2 * across[:, None] * across[..., None]
        mirrors = rigid(turns[:, None], 2 * planes[..., None] * across[:, None])
        return nearness.under(mirrors, local[:count]).mean(axis=2).max(axis=1)

    fits = mirrored(yaws, 200)
    fine = yaws[fits.argmax()] + np.radians(np.linspace(-3, 3, 13))
    finer = mirrored(np.append(fine, [0, np.pi / 2]), 800)
    if finer[:-2].max() < 1.08 * finer[-2:].max():
        return 0.0
    return float(fine[finer[:-2] > 0.99 * finer[:-2].max()].mean())


def nearest_square(turns: Array) -> Array:
    """The nearest of the 24 square turns to each of (B, 3, 3)."""
    return SQUARE_TURNS[(turns.reshape(-1, 9) @ SQUARE_TURNS.reshape(-1, 9).T).argmax(axis=1)]


def squared_up(turns: Array, seconds: Array) -> Array:
    """The nearest turn to each of (B, 3, 3) that stands a part square: by its box, or by its second frame."""
    frames = np.stack([nearest_square(turns), nearest_square(turns @ seconds.swapaxes(1, 2)) @ seconds], axis=1)
    return frames[np.arange(len(turns)), (frames * turns[:, None]).sum(axis=(2, 3)).argmax(axis=1)]


def _modes(normals: Array, count: int = 5) -> Array:
    left, modes = normals[:1000].T.copy(), list[Array]()
    while len(modes) < count and left.shape[1] > 7:
        mode = left[:, np.count_nonzero(np.abs(left[:, :48].T @ left[:, :400]) > _PARALLEL, axis=1).argmax()]
        for _ in range(2):
            along = mode @ left
            if len(near := np.flatnonzero(np.abs(along) > _PARALLEL)):
                mode = np.sort(left.take(near, axis=1) * np.sign(along[near]))[:, len(near) // 2]
                mode = mode / np.sqrt(mode @ mode)
        modes.append(mode)
        left = left.compress(np.abs(mode @ left) < 0.95, axis=1)
    return np.reshape(modes, (-1, 3))
