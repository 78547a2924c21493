"""Tracked clusters in; named objects, with their whole parts, out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from part_completion.geometry.kernel import Device
from part_completion.geometry.poses import box_around, inverse, rigid, transform
from part_completion.geometry.voxels import Grid
from part_completion.results import Array, Box, ObjectPart, SceneObject
from part_completion.scene.detection import Cluster
from part_completion.scene.map import Scene
from part_completion.scene.tracks import Track
from part_completion.semantic.axes import possible_ups, square_axes
from part_completion.semantic.instances import Names, split
from part_completion.semantic.memory import Memory
from part_completion.semantic.reading import Reading, name_scores
from part_completion.semantic.shape import Shape, complete_shape
from part_completion.semantic.taxonomy import OTHER
from part_completion.semantic.weights import SHIPPED, load_network

SMALLEST, LARGEST = 0.2, 3.2  # metres along the longest side of anything that could be furniture
_MIN_POINTS = 60
_CONFIDENT = 0.85
_SAME_UP = np.cos(np.radians(50))


class PartCompleter:
    def __init__(self, weights: str, device: Device) -> None:
        """`weights` is a safetensors file, or empty for the shipped one."""
        self._network = load_network(Path(weights).expanduser() if weights else SHIPPED).to(device)
        self._memories: dict[int, Memory] = {}

    def complete(self, scene: Scene, tracks: Sequence[Track]) -> tuple[SceneObject, ...]:
        self._memories = {track.id: self._memories.get(track.id) or Memory() for track in tracks}
        return tuple(
            memory.still_valid(track, scene.sightings) or self._complete(track, scene, memory)
            for track, memory in zip(tracks, self._memories.values(), strict=True)
        )

    def _complete(self, track: Track, scene: Scene, memory: Memory) -> SceneObject:
        cluster, points = track.cluster, track.cluster.surface.points
        axes = square_axes(points, cluster.up)
        category, score = OTHER, 0.0
        if len(points) >= _MIN_POINTS and SMALLEST <= box_around(points, axes).size.max() <= LARGEST:
            reading = (
                self._read(cluster, axes, scene) if cluster.base is not None else self._stand(cluster, axes, scene)
            )
            category, score = memory.category(reading)
        if category == OTHER:
            T_world_object, box = _frame(points, _nearest_turn(axes, memory.result), cluster.base)
            parts = [ObjectPart(OTHER, OTHER, score, box, points, np.ones(len(points), bool), cluster.surface.colours)]
        else:
            shape = complete_shape(cluster, reading, category, memory.front(reading), scene.sightings)
            T_world_object, box = _frame(shape.points, shape.axes, cluster.base)
            parts = _parts(shape, cluster, reading.grid, box, score, memory.names)
        memory.result = SceneObject(track.id, category, score, T_world_object, box, tuple(parts), track.stamp)
        memory.points = points
        return memory.result

    def _read(self, cluster: Cluster, axes: Array, scene: Scene) -> Reading:
        grid = Grid.around(cluster.surface.points, axes, cluster.base)
        return Reading.of(self._network, cluster, scene.sightings, grid)

    def _stand(self, cluster: Cluster, axes: Array, scene: Scene) -> Reading:
        """With no support, up is only a guess. Another is taken if the object then plainly is furniture."""
        best = self._read(cluster, axes, scene)
        ups = possible_ups(cluster.surface, cluster.up)
        if not scene.posed and ups and ups[0] @ cluster.up > _SAME_UP:
            best = self._read(cluster, square_axes(cluster.surface.points, ups.pop(0)), scene)
        if name_scores(best.categories).max() < 0.5:
            others = [self._read(cluster, square_axes(cluster.surface.points, up), scene) for up in ups]
            plain = [each for each in others if name_scores(each.categories).max() > _CONFIDENT]
            best = max(plain, key=lambda each: name_scores(each.categories).max(), default=best)
        return best


def _nearest_turn(axes: Array, earlier: SceneObject | None) -> Array:
    """What has no front keeps, of the four quarter turns of `axes`, the one nearest to its last."""
    if earlier is None:
        return axes
    x = max((axes[:, 0], axes[:, 1], -axes[:, 0], -axes[:, 1]), key=lambda each: each @ earlier.T_world_object[:3, 0])
    return np.column_stack([x, np.cross(axes[:, 2], x), axes[:, 2]])


def _frame(points: Array, axes: Array, base: float | None) -> tuple[Array, Box]:
    """The object's frame, on its support under the middle of its box, and that box."""
    box = box_around(points, axes)
    centre = box.T_world_box[:3, 3]
    drop = box.size[2] / 2 if base is None else centre @ axes[:, 2] - base
    return rigid(axes, centre - drop * axes[:, 2]), box


def _parts(shape: Shape, cluster: Cluster, grid: Grid, box: Box, score: float, names: Names) -> list[ObjectPart]:
    parts, colours = [], cluster.surface.colours
    for label, members in split(grid.from_world(shape.points), shape.types):
        points, sources = shape.points.take(members, 0), shape.sources[members]
        paint, seen = colours.take(sources, 0), sources >= 0
        known = seen.sum()  # they come first
        paint[known:] = np.ascontiguousarray((paint[:known] if known else colours).T).mean(axis=1)
        parts.append(ObjectPart(label, label, score, box_around(points, shape.axes), points, seen, paint))
    places = transform(inverse(box.T_world_box), np.array([part.box.T_world_box[:3, 3] for part in parts]))
    given = names.give([part.label for part in parts], places / box.size.max())
    return sorted(
        (replace(part, name=name) for part, name in zip(parts, given, strict=True)), key=lambda part: part.name
    )
