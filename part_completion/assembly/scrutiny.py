"""A closer look at a part that the tally leaves in doubt: one that is small, mostly hidden, or all but flush.

No single pixel tells a pane of glass from the floor 4 mm beneath it, but the median of hundreds does. And a rail under
a table's top may show only in a sliver, which few of its samples fall in.
"""

from __future__ import annotations

import numpy as np

from part_completion.assembly.model import Model
from part_completion.assembly.views import Rays, Views
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array, PartState
from part_completion.scene.sightings import depth_noise

_SAMPLES, _RAYS = 150, 2000
_DENSE, _FANS = 10_000, 300  # samples that look for slivers, and pixels that vote on them
_FEWEST = 8  # pixels
_BIAS = 0.0015  # metres by which the pose, and so all of a part's pixels together, may be off


def scrutinise(model: Model, pose: Array, views: Views, part: int, others: Array) -> PartState:
    """`others` masks the parts that may hide it, or lie behind it."""
    own = model.only(part)
    points = transform(pose, np.vstack([model.outside(part), model.samples.of(own)[:_SAMPLES].points]))
    rays, others = views.rays_at(points, _RAYS), others & ~own
    if (state := _by_residuals(model, pose, views, rays, points, own, others)) != "unknown":
        return state
    dense = transform(pose, model.meshes[part].sample(_DENSE, np.random.default_rng(0))[0])
    there, gone, neither = _votes(model, pose, views, views.rays_at(dense, _RAYS, unhidden=True), own, others)
    if gone >= _FEWEST and gone > 8 * there:
        return "missing"
    if there < _FEWEST or there < 4 * (gone + neither):
        return "unknown"
    # A hand in a part's place touches its surface here and there, and covers the rest.
    there, _, covered = _votes(model, pose, views, rays, own, others)
    return "present" if covered <= there else "unknown"


def _votes(model: Model, pose: Array, views: Views, rays: Rays, own: Array, others: Array) -> tuple[int, int, int]:
    """How many pixels only the part explains, how many only its absence, and how many neither does.

    Outlines are ragged, so a pixel may show what any of its neighbours should.
    """

    def expected(rays: Rays) -> Array:
        eyes, directions = transform(inverse(pose), rays.eyes), rays.directions @ pose[:3, :3]
        without = model.triangles.cast(eyes, directions, views.depth_of_floor(rays), others)[0]
        return np.array([model.triangles.cast(eyes, directions, without, own)[0], without])

    front, behind = expected(rays)
    telling = np.flatnonzero(behind - front > 3 * depth_noise(rays.depths))
    fans = rays[telling[:: len(telling) // _FANS + 1]].fanned()
    errors = ((fans.depths - expected(fans)) / depth_noise(fans.depths)).reshape(2, -1, 9)
    fitted, absent = np.abs(errors).min(axis=2)
    gone = (fitted > 3) & ((absent < 2) | (errors[0].min(axis=1) > 3))
    return int(((fitted < 2) & (absent > 3)).sum()), int(gone.sum()), int(((fitted > 3) & ~gone).sum())


def _by_residuals(
    model: Model, pose: Array, views: Views, rays: Rays, points: Array, own: Array, others: Array
) -> PartState:
    eyes, directions = transform(inverse(pose), rays.eyes), rays.directions @ pose[:3, :3]
    front, faces = model.triangles.cast(eyes, directions, among=own)
    if np.count_nonzero(faces >= 0) < max(_FEWEST, 0.5 * len(faces)):
        return "unknown"  # about a pixel wide: a camera may well see past it
    rays = rays[faces >= 0]
    eyes, directions, front, faces = (each[faces >= 0] for each in (eyes, directions, front, faces))
    slant = np.abs(np.einsum("ij,ij->i", directions, model.triangles.normals[faces]))
    behind = model.triangles.cast(eyes, directions, among=others)[0]
    behind = np.minimum(behind, views.depth_of_floor(rays))
    noise = np.hypot(depth_noise(front), 0.5 * rays.widths / np.maximum(slant, 0.05))
    telling = (slant > 0.3) & ((behind - front) * slant > 2 * _BIAS)
    errors, noise, slant = (each[telling] for each in (rays.depths - front, noise, slant))

    near, far = np.abs(errors) < 3 * noise, errors >= 3 * noise
    shown = np.count_nonzero(near | far)
    # A part that returns no depth is seen through at its ragged rim.
    if shown < _FEWEST or _blanks(model, pose, views, points, others) > 2 * shown:
        return "unknown"
    if near.sum() < 0.12 * shown:
        return "missing"
    offset = np.median((errors * slant)[near])
    doubt = 3 * np.median((noise * slant)[near]) / np.sqrt(near.sum())
    if offset > _BIAS + doubt:
        return "missing"
    return "present" if abs(offset) + doubt < 2 * _BIAS and near.sum() > 0.5 * len(errors) else "unknown"


def _blanks(model: Model, pose: Array, views: Views, points: Array, others: Array) -> int:
    """How often `points` were in plain sight, and no depth came back."""
    seen, back = views.look(points), inverse(pose)
    view, index = np.nonzero((seen.depth > 0) & (seen.measured == 0))
    eyes = transform(back, views.eyes[view])
    return int((model.triangles.cast(eyes, transform(back, points[index]) - eyes, 0.998, others)[1] < 0).sum())
