"""Scans of families that training never sees, and the paper's figures on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from part_completion.geometry import voxels
from part_completion.geometry.poses import about_z, orbit
from part_completion.geometry.voxels import Grid
from part_completion.results import Array
from part_completion.scene.detection import Cluster, detect
from part_completion.scene.map import Scene, SceneMap
from part_completion.scene.sightings import Sightings
from part_completion.semantic.axes import square_axes
from part_completion.semantic.taxonomy import PART_TYPES, part_types
from part_completion.settings import Settings
from part_completion.synthetic.furniture import HELD_OUT, Product, generate
from part_completion.synthetic.sensor import film
from part_completion.training.samples import EMPTY, voxelize_product

BOXES = ("given", "detected")


@dataclass(frozen=True, eq=False)
class Case:
    category: str
    truth_grid: Grid  # the object's longest side is 0.95 of it
    truth: Array  # (32³,) part types
    sightings: Sightings
    inputs: dict[str, tuple[Cluster, Grid]]  # by BOXES; `detected` is absent if nothing was


@dataclass(frozen=True, eq=False)
class Answer:
    category: str
    score: float
    masks: Array  # (PART_TYPES, 32³) bool, on the truth's grid


def filmed(product: Product, rng: np.random.Generator) -> Scene:
    """A product on a floor, fused from three noisy VGA frames over 50°."""
    settings, corners = Settings(), product.mesh.vertices
    scene_map = SceneMap(settings.voxel_size, settings.max_range, "cpu")
    start, pitch, distance = rng.uniform(0, 2 * np.pi), rng.uniform(0.25, 0.6), 1 + np.linalg.norm(np.ptp(corners, 0))
    for i, yaw in enumerate(start + np.radians([0, 25, 50])):
        pose = orbit((0, 0, corners[:, 2].max() / 2), distance, yaw, pitch)
        scene_map.add(film([product.mesh], pose, rng, stamp=i * 10**9))
    return scene_map.snapshot()


def cases(each: int, seed: int) -> Iterator[Case]:
    rng, up = np.random.default_rng(seed), np.array([0.0, 0, 1])
    for category, family in HELD_OUT.items():
        for _ in range(each):
            product = generate(category, rng, family)
            scene, corners = filmed(product, rng), product.mesh.vertices
            points, low, high = scene.surface.points, corners.min(axis=0), corners.max(axis=0)
            boxed = ((points > low - (0.02, 0.02, -0.03)) & (points < high + 0.02)).all(axis=1)
            given = Grid.around(corners, about_z(rng.integers(4) * np.pi / 2))
            inputs = {"given": (Cluster(scene.surface[boxed], up, 0.0), given)}
            for cluster in detect(scene).clusters[:1]:
                seen = cluster.surface.points
                inputs["detected"] = cluster, Grid.around(seen, square_axes(seen, cluster.up), cluster.base)
            truth_grid = Grid.around(corners, np.eye(3), fill=0.95)
            yield Case(category, truth_grid, voxelize_product(product, truth_grid)[1].ravel(), scene.sightings, inputs)


def masks_of_points(case: Case, points: Array, types: Array) -> Array:
    coordinates, masks = case.truth_grid.from_world(points), np.zeros((len(PART_TYPES), voxels.SIDE**3), bool)
    within = voxels.inside(coordinates)
    masks[types[within], voxels.flat_cells(coordinates[within])] = True
    return masks


def resampled(case: Case, grid: Grid, masks: Array) -> Array:
    """(PART_TYPES, 32, 32, 32) values on `grid`, flat on the truth's."""
    coordinates = grid.from_world(case.truth_grid.to_world(voxels.CENTRES))
    return masks.reshape(len(masks), -1)[:, voxels.flat_cells(coordinates)] * voxels.inside(coordinates)


@dataclass(frozen=True)
class Marks:
    """One answer's."""

    category: str
    named: str
    score: float
    hit: bool
    part_ious: list[float]
    chamfers: list[float]


def mark(case: Case, answer: Answer) -> Marks:
    """Each true type of part is compared with that type's mask. An empty mask counts as the grid's centre."""
    ious, chamfers = [], []
    for kind in np.unique(case.truth[case.truth != EMPTY]):
        true, found = case.truth == kind, answer.masks[kind]
        ious.append(_iou(true, found))
        a, b = voxels.CENTRES[true], voxels.CENTRES[found] if found.any() else np.full((1, 3), voxels.SIDE / 2)
        chamfers.append((cKDTree(a).query(b)[0].mean() + cKDTree(b).query(a)[0].mean()) / 2 / voxels.SIDE)
    hit = _alike(answer.category, case.category) and _iou(case.truth != EMPTY, answer.masks.max(axis=0)) >= 0.25
    return Marks(case.category, answer.category, answer.score, hit, ious, chamfers)


def _iou(a: Array, b: Array) -> float:
    return np.count_nonzero(a & b) / np.count_nonzero(a | b)


def _alike(a: str, b: str) -> bool:
    """Cabinets and bookshelves share their parts, and the UNet has no way to tell them apart."""
    return part_types(a) == part_types(b)


def _average_precision(marks: list[Marks], category: str) -> float:
    own = [each for each in marks if each.category == category]
    false = [each for each in marks if _alike(each.named, category) and not _alike(each.category, category)]
    ranked = sorted([each for each in own if _alike(each.named, category)] + false, key=lambda each: -each.score)
    hits = np.array([each.hit for each in ranked], float)
    return float((hits * np.cumsum(hits) / np.arange(1, len(hits) + 1)).sum() / len(own))


FIGURES: dict[str, Callable[[list[Marks], str], float]] = {
    "Part IoU": lambda marks, name: (
        100 * np.mean([x for each in marks if each.category == name for x in each.part_ious])
    ),
    "Chamfer": lambda marks, name: 100 * np.mean([x for each in marks if each.category == name for x in each.chamfers]),
    "mAP@25": lambda marks, name: 100 * _average_precision(marks, name),
}
