"""Finds the missing parts that lie about."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.fitting.refinement import refine
from part_completion.assembly.fitting.rivals import Hypothesis, explained, misfit, shapes_apart
from part_completion.assembly.fitting.subjects import MIN_POINTS, merged, on_supports, span
from part_completion.assembly.product import Shape
from part_completion.assembly.tracking import Body
from part_completion.assembly.views import Views, seen_since
from part_completion.assembly.work import Work
from part_completion.geometry.clouds import Surface
from part_completion.geometry.components import pieces_of
from part_completion.geometry.poses import inverse, transform
from part_completion.geometry.symmetry import turn_between
from part_completion.results import Array
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene

_MAX_SHAPES, _MAX_THINGS = 12, 24  # the first in the order of assembly, and the largest
_MIN_EXPLAINED = 0.8  # of a thing: a part that fits only some of it may be a larger one's likeness
_HANDY = 0.5  # metres
_MAX_CONFLICT = 0.03


@dataclass(frozen=True, eq=False)
class _Find:
    thing: int
    shape: Shape
    fit: Hypothesis
    cost: float


def with_loose_parts(work: Work, scene: Scene, layout: Layout, tolerance: float) -> Work:
    """Look for the missing parts that are not yet tracked. A pose that may be off by `tolerance` is left out."""
    product, wanted = work.product, work.sought
    work = replace(work, loose={part: _sharpened(body, Views.of(scene, layout)) for part, body in work.loose.items()})
    if not wanted:
        return work
    scene, layout = seen_since(scene, layout, work.loose_since)
    views, shapes = Views.of(scene, layout), list(dict.fromkeys(map(product.shape, wanted)))[:_MAX_SHAPES]
    things = sorted(_things(work, layout, views, scene.voxel), key=len, reverse=True)[:_MAX_THINGS]
    finds = [
        _Find(index, shape, *found)
        for index, thing in enumerate(things)
        for shape in shapes
        if (found := _fitted(shape, thing, views, layout.up, tolerance))
    ]
    loose = dict(work.loose)
    while finds:
        best = min(finds, key=lambda each: each.cost)
        # Copies of a part may come as separate meshes. The one that is needed first gets it.
        equals = {each.shape: each for each in finds if each.thing == best.thing and _alike(each, best)}
        part = next(part for part in wanted if product.shape(part) in equals)
        body = _body(work, part, equals[product.shape(part)].fit, tolerance)
        if not any(_overlap(body, other) for other in loose.values()):
            loose[part] = body
            wanted.remove(part)
        left = set(map(product.shape, wanted))
        finds = [each for each in finds if each.thing != best.thing and each.shape in left]
    lain = {part: body.pose @ body.model.T_model_source for part, body in loose.items()}
    return replace(work, loose=loose, lain=work.lain | lain)


def _things(work: Work, layout: Layout, views: Views, spacing: float) -> Iterator[Surface]:
    """What the assembly and the known parts leave of each cluster: whole, in pieces, and off its tray or pallet."""
    for cluster in layout.clusters:
        rest = cluster.surface
        for body in (work.body, *work.loose.values()):
            known = Hypothesis(body.estimate, body.evidence, views)
            rest = rest[~explained(body.model, known, rest.points, 2)]
        if len(rest) < max(MIN_POINTS, 0.03 * len(cluster.surface)):
            continue
        pieces = _pieces(rest, spacing)
        if len(rest) == len(cluster.surface):
            yield rest
        if len(rest) < len(cluster.surface) or len(pieces) > 1:
            yield from pieces
        for standing in on_supports(rest, layout.up, spacing):
            yield from _pieces(merged(standing), spacing)


def _pieces(thing: Surface, spacing: float) -> list[Surface]:
    """The map is finer close to a camera, and there it tells apart parts that lie side by side."""
    apart = cKDTree(thing.points).query(thing.points[:: len(thing) // 100 + 1], k=[5])[0]
    reach = min(1.3 * np.quantile(apart, 0.6), 2.7 * spacing)  # any more lets a flying pixel bridge a gap
    return [thing[piece] for piece in pieces_of(thing.points, np.full(len(thing), reach), MIN_POINTS)]


def _fitted(shape: Shape, thing: Surface, views: Views, up: Array, tolerance: float) -> tuple[Hypothesis, float] | None:
    if not 0.5 * shape.span < span(thing.points) < 1.15 * shape.span + 0.02:
        return None
    finder, model = shape.finder, shape.finder.model
    poses, scores = finder.rough(thing, thing, up, views, (), thorough=False)
    fit = finder.fit(poses, scores, views) if scores[0] > 0.35 else None
    if fit is None or not fit.best.evidence.present[0]:
        return None
    best = fit.best
    share = explained(model, best, thing.points[:: len(thing) // 1000 + 1]).mean()
    apart = max([shapes_apart(model, best, rival) for rival in fit.rivals], default=0.0)
    spread = best.estimate.spread(model.corners).max()
    if best.evidence.conflict > _MAX_CONFLICT or share < _MIN_EXPLAINED:
        return None
    if apart > 2 * tolerance or spread > _sharpness(shape, tolerance):
        return None
    return best, misfit(model, best) + 5 * (1 - share)


def _sharpness(shape: Shape, tolerance: float) -> float:
    """The largest standard error of a pose that is published. A long part has to be seen from further off."""
    return tolerance / 3 * max(1, shape.span / _HANDY)


def _sharpened(body: Body, views: Views) -> Body:
    """With the views that have come since it was found."""
    model, views = body.model, views.since(body.since)
    if not len(views):
        return body
    found = refine(model, body.pose, views, model.only(0), (model.tolerance,) * 2, 3000)
    sharper = found.spread(model.corners).max() < 0.9 * body.estimate.spread(model.corners).max()
    return replace(body, estimate=found) if sharper else body


def _alike(a: _Find, b: _Find) -> bool:
    first, second = a.shape.finder.model, b.shape.finder.model
    return bool(np.abs(np.sort(first.half) - np.sort(second.half)).max() < first.tolerance) and a.cost < b.cost + 0.15


def _overlap(a: Body, b: Body) -> bool:
    points = transform(inverse(b.pose) @ a.pose, a.model.samples.points[:100])
    return bool(np.isfinite(b.model.triangles.nearest(points, 2 * b.model.tolerance)[0]).mean() > 0.7)


def _body(work: Work, part: int, fit: Hypothesis, tolerance: float) -> Body:
    """Of the poses in which it fits equally, the nearest to its last; at first, the nearest to its place."""
    product, model = work.product, work.product.shape(part).finder.model
    turns = model.T_model_source @ product.symmetries(part) @ inverse(model.T_model_source)
    place = work.lain.get(part, work.body.pose @ product.T_model_parts[part])
    turn = turns[turn_between(fit.pose @ turns @ model.T_model_source, place).argmin()]
    body = Body(model, fit.estimate.turned(turn), fit.evidence, int(fit.evidence.stamps[0]))
    return replace(body, since=max(fit.since, work.loose_since), sharpness=_sharpness(product.shape(part), tolerance))
