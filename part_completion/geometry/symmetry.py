"""A shape's own directions, and the turns that map it onto itself."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import rigid, unit
from part_completion.geometry.triangles import Triangles
from part_completion.results import Array

SQUARE_TURNS = Rotation.create_group("O").as_matrix().round()
ROUND = 72  # the turns that stand for all of a round shape's


def common_normals(normals: Array, count: int, spread: float) -> Array:
    """(K, 3) the commonest directions, either way, of normals that scatter by `spread` radians about them."""
    left, found = normals[:: len(normals) // 1000 + 1], list[Array]()
    while len(found) < count and len(left) > 10:
        trials = left[:: len(left) // 80 + 1]
        direction = trials[(np.abs(trials @ left.T) > np.cos(spread)).sum(axis=1).argmax()]
        for _ in range(3):
            along = left @ direction
            direction = unit(np.sign(along) * (np.abs(along) > np.cos(spread)) @ left)
        found.append(direction)
        left = left[np.abs(left @ direction) < np.cos(max(2 * spread, 0.15))]
    return np.reshape(found, (-1, 3))


def principal_axes(points: Array) -> Array:
    """(3, 3) rows, from the direction of least spread to that of most."""
    return np.linalg.eigh(np.cov(points.T))[1].T


def frame_along(z: Array, hints: Array) -> Array:
    """(..., 3, 3) rotations whose last column is `z`, and whose first leans on the first hint that lies across it."""
    hints = np.vstack([hints, np.eye(3)])
    y = unit(np.cross(z, hints[np.argmax(np.abs(z @ hints.T) < 0.75, axis=-1)]))
    return np.stack([np.cross(y, z), y, z], axis=-1)


def own_axes(points: Array, normals: Array) -> tuple[Array, Array]:
    """A (3, 3) frame square to a surface's samples; and (K, 3) its commonest normals, then its principal axes."""
    directions = np.vstack([common_normals(normals, 5, 0.05), principal_axes(points)])
    return frame_along(directions[0], directions), directions


def distinct_directions(directions: Array, angle: float) -> Array:
    """Without those within `angle` of an earlier one."""
    return directions[~np.tril(directions @ directions.T > np.cos(angle), -1).any(axis=1)]


def turn_between(a: Array, b: Array) -> Array:
    """The angle between the rotations of (..., 4, 4) poses, or between (..., 3, 3) rotations."""
    return np.arccos(np.clip(((a[..., :3, :3] * b[..., :3, :3]).sum(axis=(-2, -1)) - 1) / 2, -1, 1))


def surface_centre(mesh: Mesh) -> Array:
    """The point that every symmetry leaves in place."""
    return mesh.areas @ mesh.vertices[mesh.faces].mean(axis=1) / mesh.areas.sum()


def turns_about(centre: Array, rotations: Array) -> Array:
    return rigid(rotations, centre - rotations @ centre)


def symmetries(mesh: Mesh, tolerance: float) -> Array:
    """(S, 4, 4) the turns that keep 99% of the surface within `tolerance` of itself, the identity first."""
    points, faces = mesh.sample(2000, np.random.default_rng(0))
    centre, triangles = surface_centre(mesh), Triangles([mesh])
    spread = exact_axes(mesh)
    directions = np.vstack([common_normals(mesh.normals[faces], 6, 0.01), spread])
    fractions = np.unique([k / n for n in (5, 7, 10, 11, 16, ROUND) for k in range(n)])
    trials = [np.eye(3)[None]]
    for axis in (directions[0], *spread):
        spins = Rotation.from_rotvec(2 * np.pi * fractions[:, None] * axis).as_matrix()
        frame = frame_along(axis, directions)
        trials += [frame @ SQUARE_TURNS @ frame.T, spins, spins @ (frame * [1, -1, -1]) @ frame.T]
    turns = turns_about(centre, np.concatenate(trials))
    for count in (24, 400):
        moved = points[:count] @ turns[:, :3, :3].transpose(0, 2, 1) + turns[:, None, :3, 3]
        off = np.isinf(triangles.nearest(moved.reshape(-1, 3), tolerance)[0]).reshape(len(turns), -1)
        turns = turns[off.sum(axis=1) <= 1 + count // 130]
    repeated = np.tril(turn_between(turns[:, None], turns) < 0.9 * 2 * np.pi / ROUND, -1)
    kept = np.zeros(len(turns), bool)
    for index in range(len(turns)):
        kept[index] = not (repeated[index] & kept).any()
    return turns[kept]


def exact_axes(mesh: Mesh) -> Array:
    """The principal axes of the surface itself: those of samples are too rough to turn about."""
    corners = mesh.vertices[mesh.faces] - surface_centre(mesh)
    midpoints = ((corners + np.roll(corners, 1, axis=1)) * np.sqrt(mesh.areas)[:, None, None]).reshape(-1, 3)
    return np.linalg.eigh(midpoints.T @ midpoints)[1].T
