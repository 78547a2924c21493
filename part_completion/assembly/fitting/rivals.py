"""Which of two poses the views favour, and whether the choice matters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.assembly.evidence import Evidence
from part_completion.assembly.fitting.refinement import Estimate
from part_completion.assembly.model import Model
from part_completion.assembly.views import Views
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array
from part_completion.scene.sightings import depth_noise

_UNEXPLAINED, _SEEN_THROUGH = 5.0, 10.0  # the most that a pixel costs, in variances
_SAMPLES, _RAYS = 2000, 2500


@dataclass(frozen=True, eq=False)
class Hypothesis:
    estimate: Estimate
    evidence: Evidence
    views: Views  # those that the evidence rests on
    since: int = 0  # earlier frames show the model somewhere else

    @property
    def pose(self) -> Array:
        return self.estimate.T_world_model

    @property
    def built(self) -> Array:
        """The parts that are there, or may be."""
        return ~self.evidence.missing


def explained(model: Model, guess: Hypothesis, points: Array, slack: float = 1) -> Array:
    """(N,) which scanned points lie on what is built."""
    views = guess.views
    noise = depth_noise(np.linalg.norm(views.eyes - guess.pose[:3, 3], axis=1).min()) if len(views) else 0.0
    reach = slack * (model.tolerance + noise)
    return np.isfinite(model.triangles.nearest(transform(inverse(guess.pose), points), reach, guess.built)[0])


def shapes_apart(model: Model, a: Hypothesis, b: Hypothesis) -> float:
    """Metres within which nearly all that `a` has built lies on what `b` has."""
    in_b = transform(inverse(b.pose) @ a.pose, model.samples[:600].of(a.built).points)
    return float(np.quantile(model.triangles.nearest(in_b, 2 * model.diameter, b.built)[0], 0.99))


def misfit(model: Model, guess: Hypothesis) -> float:
    """The mean cost, in variances, of the pixels in which it should be seen."""
    if guess.views.cloud is not None:
        return 0.0
    rays = _rays_at(transform(guess.pose, model.samples[:300].of(guess.built).inset(model.tolerance)), guess.views)
    return float(_ray_costs(model, guess, *rays).sum() / max(len(rays[0]), 1))


def _astray(model: Model, a: Hypothesis, b: Hypothesis) -> tuple[Array, float]:
    """The points, in the world, of what `a` has built and `b` has not; and their share of it."""
    samples = model.samples[:_SAMPLES].of(a.built)
    in_b = transform(inverse(b.pose) @ a.pose, samples.points)
    off = np.isinf(model.triangles.nearest(in_b, model.tolerance, b.built)[0])
    return transform(a.pose, samples.points[off]), float(samples.areas[off].sum() / max(samples.areas.sum(), 1e-12))


def duel(model: Model, a: Hypothesis, b: Hypothesis, views: Views) -> int | None:
    """1 if the views favour `a`, -1 if `b`, and 0 if they cannot tell. None if both have built the same shape."""
    (only_a, share_a), (only_b, share_b) = _astray(model, a, b), _astray(model, b, a)
    if max(share_a, share_b) < 0.005:
        return None
    if views.cloud is not None:
        points = views.cloud[:: len(views.cloud) // _RAYS + 1]
        costs = [_cloud_costs(model, each, points) for each in (a, b)]
    else:
        rays = _rays_at(np.vstack([only_a, only_b]), views)
        costs = [_ray_costs(model, each, *rays) for each in (a, b)]
    lead = costs[1] - costs[0]
    # Many pixels make any bias significant, so the lead must also be lopsided.
    decisive = abs(lead.sum()) > max(3 * np.sqrt(lead @ lead + 100), 0.3 * np.abs(lead).sum())
    return int(np.sign(lead.sum())) if decisive else 0


def _rays_at(points: Array, views: Views) -> tuple[Array, Array, Array, Array]:
    """The eye, the direction, the measured depth and the width of each pixel that one of `points` falls in."""
    seen = views.look(points)
    view, index = np.nonzero(seen.measured > 0)
    unique = np.unique(view * 2.0**32 + seen.pixels[view, index] @ [1, 2.0**16], return_index=True)[1]
    view, index = (each[unique[:: len(unique) // _RAYS + 1]] for each in (view, index))
    depth = seen.measured[view, index]
    return views.eyes[view], views.rays(view, seen.pixels[view, index]), depth, depth / views.focals[view]


def _ray_costs(model: Model, guess: Hypothesis, eyes: Array, rays: Array, depth: Array, pixel: Array) -> Array:
    rays = rays @ guess.pose[:3, :3]
    along, faces = model.triangles.cast(transform(inverse(guess.pose), eyes), rays, 2 * depth, guess.built)
    slant = np.abs(np.einsum("ij,ij->i", rays, model.triangles.normals[faces]))
    variances = ((depth - along) * slant / np.hypot(1.3 * depth_noise(depth) * slant, pixel)) ** 2
    return np.where(
        faces < 0, _UNEXPLAINED, np.minimum(variances, np.where(depth > along, _SEEN_THROUGH, _UNEXPLAINED))
    )


def _cloud_costs(model: Model, guess: Hypothesis, points: Array) -> Array:
    distance = model.triangles.nearest(transform(inverse(guess.pose), points), 3 * model.tolerance, guess.built)[0]
    return np.minimum((distance / model.tolerance) ** 2, _UNEXPLAINED)


def disputed(model: Model, best: Hypothesis, rival: Hypothesis) -> Array:
    """(P,) the parts that `best` lacks, and in whose places `rival` does not lack their like."""
    witnesses = model.witnesses
    in_rival = transform(inverse(rival.pose) @ best.pose, witnesses.points)
    found = np.zeros(model.count, bool)
    for part in np.flatnonzero(best.evidence.missing):
        alike = rival.evidence.missing & (np.abs(model.areas / model.areas[part] - 1) < 0.05)
        distance = model.triangles.nearest(in_rival[witnesses.parts == part], 1.3 * model.tolerance, alike)[0]
        found[part] = np.isinf(distance).mean() > 0.01
    return found
