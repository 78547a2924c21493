"""Turns what is known of the work into the result that a robot acts on."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from part_completion.assembly.fitting.refinement import Estimate
from part_completion.assembly.headcount import Headcount
from part_completion.assembly.kit import Kit
from part_completion.assembly.order import Planner
from part_completion.assembly.work import GONE, Work
from part_completion.geometry.poses import rigid, transform
from part_completion.results import Array, AssemblyResult, AssemblyState, Box, LoosePart, MissingPart, NextStep
from part_completion.results import PartState as State
from part_completion.settings import Settings

_PICTURE_SHIFT, _PICTURE_TURN = 0.005, 0.02  # of the product's size, and radians: the error of a place from a picture
_VISIBLE = 0.005  # share of the product's outside: a smaller part may stay unknown for ever


def report(kit: Kit, work: Work, settings: Settings, debug_image: Array | None = None) -> AssemblyResult:
    product, body, oldest = work.product, work.body, work.stamp - int(settings.max_age * 1e9)
    if body.lost is not None or body.stamp < oldest:
        reason = GONE if body.lost is not None else "the assembly was not seen for `max_age`"
        return AssemblyResult(kit.name, "searching", reason, body.stamp, debug_image=debug_image, units=product.units)

    present, missing = body.evidence.present, body.evidence.missing & (body.evidence.stamps >= oldest)
    spreads = np.maximum.reduceat(body.estimate.spread(product.model.witnesses.points), product.model.starts)
    precise = (2 * spreads <= settings.view_tolerance) | product.scanned
    sure = missing & work.vouched & precise & (not work.distrust)
    order, count = [part for part in work.order if missing[part]], Headcount.of(work, kit.missing)
    parts = {p: _missing_part(work, p, bool(sure[p])) for p in order + np.flatnonzero(count.guessed).tolist()}
    loose = {p: _loose_part(work, p) for p in order if p in work.loose and work.loose[p].stamp >= oldest}
    loose = {} if work.distrust else loose
    state, reason = _state(work, missing, precise, count)
    step = _next_step(work, missing, {part: each for part, each in parts.items() if each.sure}, loose)
    if state == "building" and step is None:
        reason += "; but none has a straight way in that is above the floor and shuts no other part out"
    states: dict[str, State] = {
        part.name: "present" if present[index] else "missing" if missing[index] else "unknown"
        for index, part in list(enumerate(product.parts))[product.scanned :]
    }
    return AssemblyResult(
        kit.name,
        state,
        reason + count.remark,
        body.stamp,
        body.pose @ product.model.T_model_source,
        tuple(parts.values()),
        transform(body.pose, work.points),
        debug_image,
        tuple(loose.values()),
        step,
        states,
        product.units,
    )


def _state(work: Work, missing: Array, precise: Array, count: Headcount) -> tuple[AssemblyState, str]:
    product, unknown = work.product, ~missing & ~work.body.evidence.present

    def named(mask: Array) -> str:
        names = [product.parts[part].name for part in np.flatnonzero(mask)]
        return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

    if work.distrust:
        return "unsure", work.distrust
    if (missing & ~work.vouched).any():
        return (
            "unsure",
            f"the views leave more than one place for {named(missing & ~work.vouched)}: look from elsewhere",
        )
    if (missing & ~precise).any():
        return "unsure", f"the place of {named(missing & ~precise)} is not fixed to `view_tolerance`: look from closer"
    if count.guessed.any():
        return "unsure", f"{named(count.guessed)} cannot be seen, but by the count in kit.yaml must be missing"
    if missing.any():
        return "building", f"it lacks {named(missing)}"
    if work.body.evidence.askew.any() and not product.scanned:
        return "unsure", f"the camera sees through some of {named(work.body.evidence.askew)}: it may be out of place"
    if count.unfound:
        return "unsure", f"by the count in kit.yaml it lacks {count.unfound} of {named(count.suspects)}, none in sight"
    if unknown.any() and (unseen := unknown & ~count.cleared & (product.model.exposure > _VISIBLE)).any():
        return "unsure", f"nothing is seen to be missing, but {named(unseen)} cannot be seen"
    return "finished", "no part is missing" + (
        f"; too small or hidden to judge: {named(unknown)}" * bool(unknown.any())
    )


def _missing_part(work: Work, index: int, sure: bool) -> MissingPart:
    product, body = work.product, work.body
    part, shape, evidence = product.parts[index], product.shape(index), body.evidence
    pose, covariance = _placed(body.estimate, product.T_model_parts[index])
    if work.scores is None:
        score = evidence.through[index] / (evidence.through[index] + evidence.on[index] + evidence.least[index])
    else:
        score = work.scores[index]
        covariance = covariance + np.diag([_PICTURE_SHIFT * product.model.diameter] * 3 + [_PICTURE_TURN] * 3) ** 2
    box, points = Box(pose @ shape.box.T_world_box, shape.box.size), transform(pose, shape.points)
    stamp, mesh = min(body.stamp, int(evidence.stamps[index])) if evidence.missing[index] else None, part.mesh
    return MissingPart(
        part.name, part.file, pose, sure, float(score), box, mesh.vertices, mesh.faces, points, covariance, stamp
    )


def _loose_part(work: Work, index: int) -> LoosePart:
    part, outline, body = work.product.parts[index], work.product.shape(index).box, work.loose[index]
    pose, covariance = _placed(body.estimate, body.model.T_model_source)
    box = Box(pose @ outline.T_world_box, outline.size)
    return LoosePart(part.name, part.file, pose, 1 - body.evidence.conflict, box, body.stamp, covariance)


def _placed(estimate: Estimate, T_model_part: Array) -> tuple[Array, Array]:
    """A part's pose, and the covariance of its origin and of turns about the world's axes."""
    turn, jacobian = estimate.T_world_model[:3, :3], np.zeros((6, 6))
    jacobian[:3, :3] = jacobian[3:, 3:] = turn
    jacobian[:3, 3:] = turn @ np.cross(np.eye(3), T_model_part[:3, 3]).T
    return estimate.T_world_model @ T_model_part, jacobian @ estimate.covariance @ jacobian.T


def _next_step(
    work: Work, missing: Array, parts: dict[int, MissingPart], loose: dict[int, LoosePart]
) -> NextStep | None:
    pose, planner = work.body.pose, work.product.planner
    # Rounded, so that the plan is not made again, nor changed, by a pose that trembles.
    up = tuple(np.round(work.up @ pose[:3, :3], 2))
    height = np.inf if work.floor is None else round(float(work.floor.heights(pose[:3, 3])), 3)
    plan = _approach(planner, tuple(parts), work.body.evidence.present.tobytes(), missing.tobytes(), up, height)
    if plan is None:
        return None
    place = parts[plan[0]]
    return NextStep(place, rigid(None, pose[:3, :3] @ plan[1]) @ place.T_world_part, loose.get(plan[0]))


@lru_cache(maxsize=2)
def _approach(
    planner: Planner, order: tuple[int, ...], present: bytes, missing: bytes, up: tuple[float, ...], height: float
) -> tuple[int, Array] | None:
    return planner.next_step(order, np.frombuffer(present, bool), np.frombuffer(missing, bool), np.array(up), height)
