"""Which of two poses the views favour, and whether the choice matters."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from part_completion.assembly.evidence import Evidence
from part_completion.assembly.fitting.refinement import Estimate
from part_completion.assembly.model import Model
from part_completion.assembly.views import Rays, Views
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array
from part_completion.scene.sightings import depth_noise

_UNEXPLAINED, _SEEN_THROUGH = 5.0, 10.0  # the most that a pixel costs, in variances
_SAMPLES, _RAYS = 2000, 2500
_SAME = 0.005  # share of the surface in which equal shapes may differ
_NEAR_ENOUGH = 0.0045  # metres between two places for a part that count as one
_NEIGHBOURS = 3  # parts about a place, of which one may be its like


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
    reach = slack * float(model.tolerance + noise)
    return np.isfinite(model.triangles.nearest(transform(inverse(guess.pose), points), reach, guess.built)[0])


def shapes_apart(model: Model, a: Hypothesis, b: Hypothesis) -> float:
    """Metres within which nearly all that `a` has built lies on what `b` has."""
    in_b = transform(inverse(b.pose) @ a.pose, model.samples[:600].of(a.built).points)
    return float(np.quantile(model.triangles.nearest(in_b, 2 * model.diameter, b.built)[0], 0.99))


def misfit(model: Model, guess: Hypothesis) -> float:
    """The mean cost, in variances, of the pixels in which it should be seen."""
    if guess.views.cloud is not None:
        return 0.0
    rays = guess.views.rays_at(transform(guess.pose, model.samples[:300].of(guess.built).inset(model.tolerance)), _RAYS)
    return float(_ray_costs(model, guess, rays).sum() / max(len(rays.depths), 1))


@dataclass(frozen=True)
class Duel:
    same: bool  # both have built the same shape
    lead: float = 0.0  # standard deviations by which the views favour the first
    decisive: bool = False

    @property
    def won(self) -> bool:
        return self.decisive and self.lead > 0

    @property
    def lost(self) -> bool:
        return self.decisive and self.lead < 0


def duel(model: Model, a: Hypothesis, b: Hypothesis, views: Views, *, finely: bool = False) -> Duel:
    """Holds the views against the places where two poses differ. `finely` needs poses that are fully refined."""
    count, reach = (len(model.samples), model.tolerance / 2.5) if finely else (_SAMPLES, model.tolerance)
    (only_a, share_a), (only_b, share_b) = _astray(model, a, b, count, reach), _astray(model, b, a, count, reach)
    same = max(share_a, share_b) < _SAME
    if len(only_a) + len(only_b) == 0 or (same and not finely):
        return Duel(True)
    if views.cloud is not None:
        points = views.cloud[:: len(views.cloud) // _RAYS + 1]
        costs = [_cloud_costs(model, each, points) for each in (a, b)]
    else:
        rays = views.rays_at(np.vstack([only_a, only_b]), _RAYS * (1 + finely))
        costs = [_ray_costs(model, each, rays) for each in (a, b)]
    gains = costs[1] - costs[0]
    lead, lopsided = gains.sum() / np.sqrt(gains @ gains + 100), abs(gains.sum()) / (np.abs(gains).sum() + 1e-9)
    # Many pixels make any bias significant, so the lead must also be lopsided.
    return Duel(same, float(lead), bool(abs(lead) > 3 and lopsided > (0.2 if abs(lead) > 5 else 0.3)))


def is_symmetry(model: Model, a: Hypothesis, b: Hypothesis) -> bool:
    """Whether the parts that `a` has built are the same shape in the pose of `b`."""
    return _astray(model, a, replace(a, estimate=b.estimate), _SAMPLES, model.tolerance)[1] < _SAME


def _astray(model: Model, a: Hypothesis, b: Hypothesis, count: int, reach: float) -> tuple[Array, float]:
    """The points, in the world, of what `a` has built and `b` has not; and the share that is plainly so."""
    samples = model.samples[:count].of(a.built)
    distance = model.triangles.nearest(transform(inverse(b.pose) @ a.pose, samples.points), model.tolerance, b.built)[0]
    share = samples.areas[np.isinf(distance)].sum() / max(samples.areas.sum(), 1e-12)
    return transform(a.pose, samples.points[distance > reach]), float(share)


def _ray_costs(model: Model, guess: Hypothesis, rays: Rays) -> Array:
    depth, directions = rays.depths, rays.directions @ guess.pose[:3, :3]
    along, faces = model.triangles.cast(transform(inverse(guess.pose), rays.eyes), directions, 2 * depth, guess.built)
    slant = np.abs(np.einsum("ij,ij->i", directions, model.triangles.normals[faces]))
    variances = ((depth - along) * slant / np.hypot(1.3 * depth_noise(depth) * slant, rays.widths)) ** 2
    costs = np.minimum(variances, np.where(depth > along, _SEEN_THROUGH, _UNEXPLAINED))
    on_floor = np.minimum(((depth - guess.views.depth_of_floor(rays)) / (1.3 * depth_noise(depth))) ** 2, _UNEXPLAINED)
    return np.where(faces < 0, on_floor, costs)


def _cloud_costs(model: Model, guess: Hypothesis, points: Array) -> Array:
    distance = model.triangles.nearest(transform(inverse(guess.pose), points), 3 * model.tolerance, guess.built)[0]
    return np.minimum((distance / model.tolerance) ** 2, _UNEXPLAINED)


def disputed(model: Model, best: Hypothesis, rival: Hypothesis, *, finely: bool = False) -> Array:
    """(P,) the parts that `best` lacks, and in whose places `rival` does not lack their like."""
    reach, share = (model.tolerance / 2, 0.0) if finely else (min(0.015 * model.diameter, _NEAR_ENOUGH), 0.008)
    found, T_rival_best = np.zeros(model.count, bool), inverse(rival.pose) @ best.pose

    def lies_on(part: int, other: int, move: Array) -> bool:
        points = transform(move, model.samples.points[model.samples.parts == part][:600])
        return bool(np.isinf(model.triangles.nearest(points, reach, model.only(other))[0]).mean() <= share)

    for part in np.flatnonzero(best.evidence.missing).tolist():
        near = np.linalg.norm(model.centres - transform(T_rival_best, model.centres[part]), axis=1)
        found[part] = not any(
            # Both ways, since a shorter board lies on a longer one.
            lies_on(part, other, T_rival_best) and lies_on(other, part, inverse(T_rival_best))
            for other in np.argsort(near)[:_NEIGHBOURS].tolist()
            if not rival.evidence.present[other]
        )
    return found
