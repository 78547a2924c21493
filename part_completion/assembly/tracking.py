"""Follows a rigid thing, an assembly or a loose part, from one frame to the next."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from part_completion.assembly.evidence import ENOUGH, Evidence, Tally, tally
from part_completion.assembly.fitting.refinement import Estimate, refine, step_between
from part_completion.assembly.model import Model
from part_completion.assembly.views import Views
from part_completion.results import Array

_RAYS = 500
_SIGNIFICANT = 14.0  # chi-squared, in six degrees of freedom
_STILL = 0.003  # metres: the least move that one frame is trusted with; searches take up smaller ones
_CHASE = 0.03, 0.02, 0.012, 0.006  # of the thing's size: how far off it may be at each step


@dataclass(frozen=True, eq=False)
class Body:
    model: Model
    estimate: Estimate
    evidence: Evidence
    stamp: int  # when it was last seen at its pose
    since: int = 0  # frames before this show it somewhere else
    lost: int | None = None  # the frame that contradicted its pose, if none has found it again
    sharpness: float = _STILL  # metres: the largest error with which one frame may give it a new pose

    @property
    def pose(self) -> Array:
        return self.estimate.T_world_model

    @property
    def valid_from(self) -> int:
        """The first frame that may show it where it is now."""
        return self.since if self.lost is None else self.lost


def followed(body: Body, view: Views) -> Body:
    """The body after the one frame in `view`."""
    model, solid, (keyframe,) = body.model, body.evidence.was_present, view.keyframes
    stamp, seen = keyframe.frame.stamp, tally(model, body.pose, view, solid)
    if (seen.on + seen.through)[0, solid].sum() >= ENOUGH:
        near = refine(model, body.pose, view, solid, (2 * model.tolerance, model.tolerance), _RAYS)
        if _has_moved(body, near) or _failing(seen, body).any():
            body, seen = _chased(body, near, seen, view)
        elif seen.on[0, solid].sum() >= (ENOUGH if body.lost is None else 5 * ENOUGH):
            body = replace(body, stamp=stamp, lost=None)
    if body.lost is None:
        body = replace(body, evidence=body.evidence.after(seen, 0, stamp, keyframe.votes))
    return body


def first_to_agree(body: Body, views: Views, quickly: bool = False) -> int:
    """The stamp from which all views agree with a body's pose; 0 if they all do.

    `quickly` asks only the first and the last that show it, which is enough to tell whether it ever moved.
    """
    numbers = np.arange(len(views))
    for order in (numbers[::-1], numbers)[: 1 + quickly]:
        for number in order:
            view = views.among(numbers == number)
            after, stamp = followed(replace(body, stamp=-1), view), view.keyframes[0].frame.stamp
            if after.lost is not None or after.estimate is not body.estimate:
                return stamp + 1
            if quickly and after.stamp == stamp:
                break
    return 0


def _chased(body: Body, near: Estimate, seen: Tally, view: Views) -> tuple[Body, Tally]:
    """Either it has moved a little, or one part has gone or reads too deep, or it is lost."""
    model, solid, stamp = body.model, body.evidence.was_present, view.keyframes[0].frame.stamp
    reaches = [max(share * model.diameter, model.tolerance) for share in _CHASE] + [model.tolerance] * 2
    found = refine(model, near.T_world_model, view, solid, reaches, _RAYS)
    if _has_moved(body, found):
        there = tally(model, found.T_world_model, view, solid)
        on, through = there.on[0, solid].sum(), there.through[0, solid].sum()
        fixed = found.spread(model.corners).max() < body.sharpness
        if not fixed and not _failing(seen, body).any() and _surprise(body, found) < 3 * _SIGNIFICANT:
            return body, seen  # a poor view may raise a doubt, and so not confirm it, but not replace a good one
        if fixed and on >= 5 * ENOUGH and through < 0.05 * on and not _failing(there, body).any():
            return replace(body, estimate=found, stamp=stamp, since=stamp, lost=None), there
    else:
        failing = _failing(seen, body)
        holding = solid & ~failing & (seen.on[0] >= ENOUGH)
        if not failing.any():
            return body, seen
        if holding.sum() >= 2 * failing.sum() and body.lost is None:
            return replace(body, stamp=stamp), seen
    return replace(body, lost=stamp if body.lost is None else body.lost), seen


def _failing(seen: Tally, body: Body) -> Array:
    """(P,) the parts that should be there, and are seen through."""
    return body.evidence.was_present & (seen.through[0] >= ENOUGH) & (seen.through[0] > 0.15 * seen.on[0])


def _surprise(body: Body, found: Estimate) -> float:
    step = step_between(body.pose, found.T_world_model)
    return float(step @ np.linalg.solve(found.covariance + body.estimate.covariance, step))


def _has_moved(body: Body, found: Estimate) -> bool:
    """Only along the directions that the frame fixes."""
    if _surprise(body, found) < _SIGNIFICANT:
        return False
    step, corners = step_between(body.pose, found.T_world_model), body.model.corners
    prior = np.diag([1, 1, 1, *[4 / body.model.diameter**2] * 3]) * _STILL**2
    step = prior @ np.linalg.solve(prior + found.covariance, step)
    return bool(np.linalg.norm(step[:3] + np.cross(step[3:], corners), axis=1).max() > _STILL)
