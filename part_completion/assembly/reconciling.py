"""Reconciles what a search of the map found with what tracking already knows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from part_completion.assembly.fitting.rivals import Hypothesis, duel
from part_completion.assembly.product import Product
from part_completion.assembly.registration import Registration
from part_completion.assembly.tracking import Body
from part_completion.assembly.views import Views, scene_since
from part_completion.assembly.work import Work
from part_completion.geometry.poses import inverse, transform
from part_completion.scene.map import Scene
from part_completion.scene.sightings import views_apart


def body_of(product: Product, found: Hypothesis) -> Body:
    stamp = int(found.evidence.stamps[found.evidence.present].max(initial=0))
    return Body(product.model, found.estimate, found.evidence, stamp, found.since)


def adopted(work: Work, found: Registration, stamp: int) -> Work:
    body = body_of(work.product, found.best)
    return replace(
        work,
        body=replace(body, since=max(body.since, work.body.valid_from)),
        vouched=~found.disputed & (work.vouched if work.product.scanned else body.evidence.missing),
        stamp=stamp,
        points=transform(inverse(body.pose), found.scan.points),
        ambiguous=found.ambiguous,
    )


def checked(work: Work, found: Registration, views: Views, stamp: int) -> Work:
    """Tracking has seen every frame, and knows what the views at hand may not. It yields only to a better pose."""
    product, body = work.product, work.body
    if body.evidence.was_present.sum() == 1 < found.best.evidence.present.sum():
        return adopted(replace(work, loose={}), found, stamp)  # what was followed may have been a loose part
    if np.linalg.norm((found.best.pose - body.pose)[:3, 3]) > product.model.diameter:
        return work
    tracked = Hypothesis(body.estimate, body.evidence, views)
    if product.model.apart(found.best.pose, body.pose) > 0.02 * product.model.diameter:
        beaten = duel(product.model, tracked, found.best, views.since(body.evidence.changed)).lost
        return adopted(work, found, stamp) if beaten or work.ambiguous else work
    fresh, evidence = adopted(work, found, stamp), body.evidence
    evidence = evidence.updated(found.best.evidence)
    finer = np.linalg.det(found.best.estimate.information) > 0.1 * np.linalg.det(body.estimate.information)
    ambiguous = work.ambiguous and found.ambiguous
    return replace(
        fresh,
        body=replace(body, estimate=found.best.estimate if finer else body.estimate, evidence=evidence),
        vouched=work.vouched | fresh.vouched | (evidence.missing & found.best.evidence.missing & (not ambiguous)),
        stamp=work.stamp,
        ambiguous=ambiguous,
    )


def discord(scene: Scene, since: int, before: str) -> str:
    """Whether views disagree. A move of the assembly makes them, so that it is asked of those after it."""
    after = scene_since(scene, since)
    if not since or after.disagreement > 0:
        return after.doubt
    # A wrong hand-eye calibration looks like a move too, but only when the camera has moved.
    poses = np.array([each.frame.T_world_camera for each in scene.sightings.keyframes])
    split = len(poses) - len(after.sightings.keyframes)
    watched = not 0 < split < len(poses) or views_apart(poses[:split], poses[split]).min() < 0.1
    return before if watched else scene.doubt
