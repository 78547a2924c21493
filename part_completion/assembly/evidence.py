"""Whether each part of a posed model is present, missing or unknown."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.model import Model
from part_completion.assembly.scrutiny import scrutinise
from part_completion.assembly.views import Views
from part_completion.geometry.poses import inverse, transform
from part_completion.results import Array
from part_completion.scene.sightings import MAX_TRUST, depth_noise

ENOUGH = 6.0  # sightings, of a pixel or more each, before a part is judged
_SLACK = 0.001  # metres by which a registered pose may be off
_FAR_POINTS = 40  # witnesses by which a view that sees through a part is checked
_MEMORY = 2000.0  # sightings kept, so that a long stream cannot outweigh a change


@dataclass(frozen=True, eq=False)
class Tally:
    """(V, P) how many of each part's witnesses each view saw in each way."""

    on: Array  # a surface where only this part would put one
    through: Array
    blank: Array  # no depth came back
    held: Array  # bool: the part touches an excluded volume, so it may be in the gripper
    trusted: Array  # bool: it is not held, nor does it read too deep


def tally(model: Model, T_world_model: Array, views: Views, solid: Array | None = None) -> Tally:
    """`solid` masks the parts that may hide others; by default, all that are not mostly seen through."""
    witnesses, starts = model.witnesses, model.starts
    points, eyes = transform(T_world_model, witnesses.points), transform(inverse(T_world_model), views.eyes)
    seen, heights = views.look(points), views.heights(points)
    pixel = np.maximum(seen.depth, 1e-3) / views.focals[:, None]
    area = (model.areas / np.bincount(witnesses.parts))[witnesses.parts]
    weights = np.minimum(area / (3 * pixel * pixel), 1) * (seen.depth > 0)

    def counted(mask: Array) -> Array:
        return np.add.reduceat(weights * mask, starts, axis=1)

    noise = depth_noise(seen.depth)
    facing = (eyes @ witnesses.normals.T - np.einsum("ij,ij->i", witnesses.points, witnesses.normals)) / (pixel + 1e-9)
    facing = np.minimum(facing / views.focals[:, None], 1)
    tolerance = 2 * noise * facing + pixel + _SLACK
    telling = (facing > 0.25) & (seen.measured > 0) & (np.minimum(model.gaps, heights) > 0.7 * tolerance)
    close = telling & (np.abs(seen.measured - seen.depth) * facing < tolerance)
    through, on = counted(seen.depth < seen.clear - _SLACK), counted(close)

    # A hand in a part's place touches its surface here and there, and so may a board that covers the place.
    # The part itself fills all that is not hidden.
    solid = through.sum(axis=0) < on.sum(axis=0) if solid is None else solid
    fills = on >= 0.7 * counted(telling)
    view, index = np.nonzero(telling & (~fills & (on > through))[:, witnesses.parts])
    hidden = np.zeros_like(close)
    hidden[view, index] = model.triangles.cast(eyes[view], witnesses.points[index] - eyes[view], 0.998, solid)[1] >= 0
    on = counted(close & ~hidden)
    fills = on >= 0.6 * counted(telling & ~hidden)

    held = np.array([Views.excluded(each, T_world_model, witnesses.points) for each in views.keyframes]).reshape(
        close.shape
    )
    held = np.logical_or.reduceat(held, starts, axis=1)
    return Tally(on * (fills | (through > 0.1 * on)), through, counted(seen.measured == 0), held, ~held)


@dataclass(frozen=True, eq=False)
class Evidence:
    """(P,) sightings of each part since it last came or went."""

    on: Array
    through: Array
    blank: Array
    least: Array  # of `through`, before it means more than a ragged outline
    doubts: Array  # votes in a row that saw through a part that was present
    stamps: Array  # when each was last seen as it is judged to be
    changed: int = 0  # when a part last came or went

    @classmethod
    def none(cls, model: Model) -> Evidence:
        zeros, least = np.zeros(model.count), np.maximum(0.1 * np.bincount(model.witnesses.parts), ENOUGH)
        return cls(zeros, zeros, zeros, least, zeros, np.zeros(model.count, np.int64))

    @cached_property
    def present(self) -> Array:
        return self.was_present & (self.doubts == 0)

    @cached_property
    def missing(self) -> Array:
        # A black or shiny part is blank, and seen through only at its rim.
        return (self.through >= self.least) & (self.through > 4 * self.on) & (self.through > self.blank)

    @property
    def askew(self) -> Array:
        """The parts that are both seen and seen through, as one is that was fitted out of place."""
        return ~self.missing & (self.on >= self.least) & (self.through >= np.maximum(0.15 * self.on, self.least))

    @property
    def conflict(self) -> float:
        """The share of what should be built that was seen through."""
        through = self.through[~self.missing].sum()
        return float(through / (through + self.on[~self.missing].sum() + 1))

    @property
    def was_present(self) -> Array:
        return (self.on >= ENOUGH) & (self.through < 0.3 * self.on)

    def after(self, seen: Tally, view: int, stamp: int, votes: int) -> Evidence:
        """With one more view. A part comes at once, but goes only after several: shiny ones read too deep at times."""
        through, blank = seen.through[view], seen.blank[view]
        on, blank = np.where(seen.held[view], 0, seen.on[view]), np.where(seen.held[view], 0, blank)
        there = (on >= ENOUGH / 2) & (through < 0.3 * on)
        gone = (through >= self.least / 2) & (through > 1.5 * on) & self.was_present
        doubts = np.where(there, 0, self.doubts + gone * votes)
        changed, waiting = (
            (there & self.missing & (on >= self.least)) | (doubts >= MAX_TRUST),
            gone & (doubts < MAX_TRUST),
        )
        kept = np.where(changed, 0, np.minimum(_MEMORY / (self.on + self.through + 1), 1))
        # An empty place is blank too where nothing is behind it, so that blanks only offset what this view saw through.
        return replace(
            self,
            on=kept * self.on + on * ~waiting,
            through=kept * self.through + through * ~waiting,
            blank=kept * self.blank + np.minimum(blank, 2 * through) * ~self.missing,
            doubts=np.where(changed, 0, doubts),
            stamps=np.where(
                (there & (changed | ~self.missing)) | ((through >= ENOUGH / 2) & (through > 2 * on)), stamp, self.stamps
            ),
            changed=stamp if changed.any() else self.changed,
        )

    def where(self, mask: Array, other: Evidence) -> Evidence:
        """This, but with `other`'s account of the parts in `mask`."""
        names = "on", "through", "blank", "doubts", "stamps"
        return replace(self, **{name: np.where(mask, getattr(other, name), getattr(self, name)) for name in names})

    def updated(self, other: Evidence) -> Evidence:
        """With `other`'s verdicts, where this has none or only an older one."""
        undecided = ~self.was_present & ~self.missing
        return self.where((other.present | other.missing) & (undecided | (other.stamps > self.stamps)), other)

    def asserted(self, present: Array, missing: Array, stamp: int) -> Evidence:
        """With verdicts that come from elsewhere than the views."""
        told = replace(self, on=2 * self.least * present, through=2 * self.least * missing, blank=0 * self.blank)
        return self.where(present | missing, replace(told, stamps=np.full_like(self.stamps, stamp)))


def judge(model: Model, T_world_model: Array, views: Views, *, closely: bool) -> tuple[Evidence, int]:
    """The verdicts, and the stamp from which views count: earlier ones show the model somewhere else."""
    evidence = Evidence.none(model)
    if views.cloud is not None:
        return _judge_by_cloud(model, transform(inverse(T_world_model), views.cloud)), 0
    seen, first = _credible(tally(model, T_world_model, views), model, T_world_model, views), 0
    there = ((seen.on >= ENOUGH) & (seen.through < 0.3 * seen.on)).any(axis=0)
    on, through = seen.on[:, there].sum(axis=1), seen.through[:, there].sum(axis=1)
    agreeing = np.flatnonzero((on >= ENOUGH) & (through < 0.1 * on))
    if len(agreeing):
        first = int(np.flatnonzero(through[: agreeing[-1]] > on[: agreeing[-1]] + ENOUGH).max(initial=-1)) + 1
    for view, keyframe in list(enumerate(views.keyframes))[first:]:
        evidence = evidence.after(seen, view, keyframe.frame.stamp, keyframe.votes)
    evidence = _with_buried(evidence, model, T_world_model, views)
    stamps = np.array([each.frame.stamp for each in views.keyframes])
    usable = seen.trusted & (stamps >= max(evidence.changed, stamps[first]))[:, None]
    # A part that is half seen through cannot wait for a close look: left as built, it would count against the pose.
    usable &= closely | (evidence.through > np.maximum(0.3 * evidence.on, evidence.least))
    return _scrutinised(evidence, model, T_world_model, views, usable), int(stamps[first]) if first else 0


def _credible(seen: Tally, model: Model, T_world_model: Array, views: Views) -> Tally:
    """Where views differ on a part, one that sees through it must end on something that the others allow."""
    blank = seen.blank > 3 * seen.through + ENOUGH
    differing, through = blank | ((seen.on >= ENOUGH) & (seen.on > seen.through)), seen.through.copy()
    alike = np.linalg.norm(views.eyes[:, None] - views.eyes, axis=2) < 0.02
    votes, numbers = np.array([each.votes for each in views.keyframes]), np.arange(len(views))
    for part in np.flatnonzero(differing.any(axis=0) & (seen.through >= ENOUGH).any(axis=0)):
        points = transform(T_world_model, model.witnesses.points[model.starts[part] :][:_FAR_POINTS])
        # From one viewpoint, what is behind an empty place returns depth each time or never.
        last = np.where(alike & blank[:, part], numbers, -1).max(axis=1)
        steady = (last < 0) | ((numbers > last) & ((alike & (numbers > last[:, None])) @ votes >= MAX_TRUST))
        through[:, part] *= steady & (views.false_depth(points) < 0.5)
    return replace(seen, through=through, trusted=seen.trusted & (through == seen.through))


def buried(model: Model, T_world_model: Array, views: Views) -> Array:
    """(P,) the share of each part that is beneath the floor."""
    witnesses = model.witnesses
    below = views.heights(transform(T_world_model, witnesses.points)) < -0.005 - 0.01 * model.diameter
    return np.bincount(witnesses.parts, below) / np.bincount(witnesses.parts)


def flush(model: Model, T_world_model: Array, views: Views) -> Array:
    """(P,) the parts that stand so little off the floor or other parts that these would pass for them."""
    near = np.minimum(model.gaps, views.heights(transform(T_world_model, model.witnesses.points))) < 3 * model.tolerance
    return np.bincount(model.witnesses.parts, near) > 0.6 * np.bincount(model.witnesses.parts)


def _with_buried(evidence: Evidence, model: Model, T_world_model: Array, views: Views) -> Evidence:
    """No part is inside the floor."""
    absent = (buried(model, T_world_model, views) > 0.3) & (evidence.on < ENOUGH)
    return evidence.asserted(np.zeros_like(absent), absent, views.keyframes[-1].frame.stamp)


def _scrutinised(evidence: Evidence, model: Model, T_world_model: Array, views: Views, usable: Array) -> Evidence:
    plain = evidence.present & (evidence.on > 5 * evidence.least) & (evidence.through < 0.03 * evidence.on)
    plain &= ~flush(model, T_world_model, views)
    states = np.full(model.count, "unknown")
    for part in np.flatnonzero(~plain & ~evidence.missing & usable.any(axis=0)).tolist():
        states[part] = scrutinise(model, T_world_model, views.among(usable[:, part]), part, evidence.was_present)
    stamp = views.keyframes[-1].frame.stamp
    return evidence.asserted(
        (states == "present") & ~evidence.was_present & ~evidence.askew, states == "missing", stamp
    )


def _judge_by_cloud(model: Model, cloud: Array) -> Evidence:
    """A cloud shows all that is built, so a part with no points on it is missing."""
    witnesses, tree = model.witnesses, cKDTree(cloud)
    spacing = 2 * np.median(tree.query(cloud[:: len(cloud) // 300 + 1], k=[2])[0])
    telling = model.gaps > min(1.5 * spacing, 0.02)
    covered = tree.query(witnesses.points)[0] < np.minimum(1.5 * spacing, model.gaps)
    counts, hits = np.bincount(witnesses.parts, telling), np.bincount(witnesses.parts, telling & covered)
    enough = counts >= ENOUGH
    return Evidence.none(model).asserted(enough & (hits > 0.5 * counts), enough & (hits < 0.15 * counts), 0)
