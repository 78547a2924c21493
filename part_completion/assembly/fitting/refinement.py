"""Refines a pose against the depth images themselves.

Each pixel is paired with the first surface along its own ray. The closest surface would often be the far face of a
thin board.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.assembly.model import Model
from part_completion.assembly.views import Views
from part_completion.geometry.poses import inverse, rigid, transform, unit
from part_completion.results import Array
from part_completion.scene.sightings import depth_noise

# A view's pixels share the error of its camera's pose, so no view counts for more than this, however many it has.
_VIEW_SHIFT, _VIEW_SHIFT_A_METRE, _VIEW_TURN = 0.0005, 0.0004, 0.001
_OUTLINE_WEIGHT = 0.1  # points past an outline pull one way only, so they settle only what nothing else does
_ROUGH_SHARE = 0.02  # of the model's size: how well a pose is known before it is refined


@dataclass(frozen=True, eq=False)
class Estimate:
    T_world_model: Array
    information: Array  # (6, 6) inverse covariance of a shift and a turn in the model's frame

    @cached_property
    def covariance(self) -> Array:
        return np.linalg.inv(self.information)

    def turned(self, T_model_turned: Array) -> Estimate:
        """The same estimate, for a model that a symmetry has turned."""
        turn, adjoint = T_model_turned[:3, :3], np.zeros((6, 6))
        adjoint[:3, :3] = adjoint[3:, 3:] = turn
        adjoint[:3, 3:] = np.cross(np.eye(3), T_model_turned[:3, 3]) @ turn
        return Estimate(self.T_world_model @ T_model_turned, adjoint.T @ self.information @ adjoint)

    def spread(self, points: Array) -> Array:
        """(N,) the root mean square error of points of the model."""
        shift, mixed, turn = self.covariance[:3, :3], self.covariance[:3, 3:], self.covariance[3:, 3:]
        twisted = (mixed - mixed.T)[[2, 0, 1], [1, 2, 0]]
        turned = np.trace(turn) * np.eye(3) - turn
        return np.sqrt(np.trace(shift) - 2 * points @ twisted + np.einsum("ij,ij->i", points @ turned, points))


def rough_information(model: Model) -> Array:
    return np.diag([1, 1, 1, *[model.diameter**2 / 4] * 3]) / (_ROUGH_SHARE * model.diameter) ** 2


def nudged(T_world_model: Array, step: Array) -> Array:
    """The pose after the model has moved by a (6,) shift and turn in its own frame."""
    return T_world_model @ rigid(Rotation.from_rotvec(step[3:]).as_matrix(), step[:3])


def step_between(T_world_model: Array, other: Array) -> Array:
    moved = inverse(T_world_model) @ other
    return np.concatenate([moved[:3, 3], Rotation.from_matrix(moved[:3, :3]).as_rotvec()])


def refine(
    model: Model,
    pose: Array,
    views: Views,
    built: Array,
    reaches: Sequence[float],
    rays: int,
    firm: Array | None = None,
) -> Estimate:
    """One step for each of `reaches`, which says how far off the pose may then be.

    `built` masks the parts to use. Of these, any that are not `firm` only hide what is behind them.
    """
    pairing = (
        _CloudPairing(model, views, built, rays)
        if views.cloud is not None
        else _Pairing(model, views, built, built if firm is None else firm, rays)
    )
    information = rough_information(model)
    for reach in reaches:
        hessians, gradients, shifts = pairing.equations(pose, reach)
        shared = np.stack([shifts] * 3 + [np.full_like(shifts, _VIEW_TURN)] * 3, axis=1) ** 2
        discount = np.linalg.inv(np.eye(6) + hessians * shared[:, None, :])
        information = (discount @ hessians).sum(axis=0) + rough_information(model)
        pose = nudged(pose, np.linalg.solve(information, (discount @ gradients[..., None]).sum(axis=0)[:, 0]))
    return Estimate(pose, (information + information.T) / 2)


def _normal_equations(points: Array, normals: Array, gaps: Array, weights: Array) -> Array:
    """(N, 7) weighted rows: how each gap closes as the model shifts and turns, and the gap."""
    return np.column_stack([normals, np.cross(points, normals), gaps]) * np.sqrt(weights)[:, None]


def _tukey(gaps: Array, limit: Array | float) -> Array:
    return np.maximum(1 - (gaps / limit) ** 2, 0) ** 2


class _Pairing:
    def __init__(self, model: Model, views: Views, built: Array, firm: Array, rays: int) -> None:
        self._model, self._views, self._built, self._firm, self._rays = model, views, built, firm, rays
        self._samples = model.samples.of(firm)[: 4 * rays // len(views) + 1]
        self._lift = np.random.default_rng(0).random((len(self._samples), 1)) ** 2

    def equations(self, pose: Array, reach: float) -> tuple[Array, Array, Array]:
        """Each view's (6, 6) and (6,) normal equations, and how far its camera may be off."""
        model, views, samples, back = self._model, self._views, self._samples, inverse(pose)
        eyes = transform(back, views.eyes)
        # Pixels are picked near the model's own samples, some just outside it, to find its outline too.
        ranges = np.linalg.norm(eyes, axis=1)
        rim = float(max(reach, 1.5 * (ranges / views.focals).mean()))
        seen = views.look(transform(pose, samples.points + samples.normals * self._lift * rim))
        offsets = eyes @ samples.normals.T - np.einsum("ij,ij->i", samples.points, samples.normals)
        near = np.abs(seen.measured - seen.depth) < 3 * reach + 4 * depth_noise(seen.depth)
        view, index = np.nonzero(near & (seen.measured > 0) & (offsets > -0.2 * seen.depth))
        if len(view) > self._rays:
            view, index = np.array([view, index])[:, np.linspace(0, len(view) - 1, self._rays).astype(int)]
        depth, rays = seen.measured[view, index], views.rays(view, seen.pixels[view, index]) @ pose[:3, :3]
        noise, pixel, points = depth_noise(depth), depth / views.focals[view], eyes[view] + rays * depth[:, None]

        along, faces = model.triangles.cast(eyes[view], rays, depth + 3 * reach + 4 * noise, self._built)
        normals = model.triangles.normals[faces]
        slant = np.einsum("ij,ij->i", rays, normals)
        gaps, spread = (depth - along) * slant, np.hypot(noise * slant, 0.6 * pixel)
        weights = (
            (faces >= 0) * self._firm[model.triangles.owners[faces]] * _tukey(gaps, 4 * spread + reach) / spread**2
        )
        weights *= np.abs(depth - along) < 3 * reach + 4 * noise + 4 * pixel

        # The floor would hold a model down by the parts that lie on it, and are not there.
        above = views.heights(transform(pose, points)) > 3 * noise
        if self._built.sum() > 1:
            weights *= views.heights(transform(pose, points - normals * gaps[:, None])) > reach + 2 * noise
        past = np.flatnonzero((faces < 0) & above)
        distance, closest, _ = model.triangles.nearest(points[past], 2 * rim, self._built)
        past, distance, closest = (each[np.isfinite(distance)] for each in (past, distance, closest))
        normals[past], gaps[past] = unit(points[past] - closest), distance
        weights[past] = _OUTLINE_WEIGHT * _tukey(distance, 2 * rim) / np.hypot(noise[past], pixel[past]) ** 2

        rows = _normal_equations(points - normals * gaps[:, None], normals, gaps, weights)
        sums = np.array([each.T @ each for each in np.split(rows, np.searchsorted(view, range(1, len(views))))])
        return sums[:, :6, :6], sums[:, :6, 6], _VIEW_SHIFT + _VIEW_SHIFT_A_METRE * ranges


class _CloudPairing:
    """With no camera there are no rays, and each point is paired with the closest surface."""

    def __init__(self, model: Model, views: Views, built: Array, count: int) -> None:
        assert views.cloud is not None
        self._model, self._built, self._points = model, built, views.cloud[:: len(views.cloud) // count + 1]

    def equations(self, pose: Array, reach: float) -> tuple[Array, Array, Array]:
        points = transform(inverse(pose), self._points)
        distance, closest, faces = self._model.triangles.nearest(points, 2 * reach, self._built)
        points, closest, distance, faces = (each[faces >= 0] for each in (points, closest, distance, faces))
        normals = np.where(distance[:, None] > 1e-7, unit(points - closest), self._model.triangles.normals[faces])
        rows = _normal_equations(closest, normals, distance, _tukey(distance, 2 * reach) / reach**2)
        sums = (rows.T @ rows)[None]
        return sums[:, :6, :6], sums[:, :6, 6], np.array([_VIEW_SHIFT])
