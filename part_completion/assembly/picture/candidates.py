"""The kit's candidate parts, each squared up in its box, in the scan's unit of length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture.axes import square_frames
from part_completion.assembly.picture.rendering import draw
from part_completion.geometry.kernel import Device
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import box_around, inverse, transform
from part_completion.results import Array

RELIEF = 48  # cells across a relief
_TURNS = Rotation.create_group("O").as_matrix().round()
_SAME = 0.012  # shapes nearer than this count as one
_FAR = 200.0  # a camera this far off draws in parallel


@dataclass(frozen=True, eq=False)
class Candidate:
    part: KitPart
    T_part_box: Array  # in metres
    mesh: Mesh  # this and the rest are in the box's frame
    half: Array  # (3,) of the box's sides
    points: Array  # (N, 3), in random order
    normals: Array
    stances: Array  # (S, 3, 3) the distinct ways to stand it square

    @classmethod
    def of(cls, part: KitPart, size: float) -> Candidate:
        points, faces = part.mesh.sample(2000, np.random.default_rng(0))
        normals = part.mesh.normals[faces]
        frames, shares = square_frames(points, normals)
        volumes = (np.ptp(points[:600] @ frames, axis=1) + 0.01 * size).prod(axis=1)
        tightest = (volumes * (1.1 - 0.1 * shares)).argmin()
        box = box_around(part.mesh.vertices[np.unique(part.mesh.faces)], frames[tightest])
        T_box_part, axes, half = inverse(box.T_world_box), frames[tightest], box.size / size / 2
        mesh = Mesh(transform(T_box_part, part.mesh.vertices) / size, part.mesh.faces)
        points = transform(T_box_part, points) / size

        # A splayed leg or a raked back stands on another frame than its tightest box.
        stances = [_TURNS[i] for i in _unlike_turns(points, half)]
        squarest = frames[shares.argmax()].T @ axes
        if np.abs(squarest).max(axis=1).min() < np.cos(np.radians(3)) and shares.max() > 1.2 * shares[tightest]:
            turned = points @ squarest.T
            turned -= (turned.min(axis=0) + turned.max(axis=0)) / 2
            stances += [_TURNS[i] @ squarest for i in _unlike_turns(turned, turned.max(axis=0))]
        return cls(part, box.T_world_box, mesh, half, points, normals @ axes, np.array(stances))


@dataclass(frozen=True, eq=False)
class Candidates:
    """All of them, packed for the kernels."""

    each: tuple[Candidate, ...]
    triangles: Array  # (F, 3, 3)
    normals: Array  # (F, 3)
    spans: Array  # (C, 2) the first face of each, and the end
    halves: Array  # (C, 3)
    areas: Array  # (C,)
    reliefs: Array  # (C, 3, RELIEF, RELIEF, 2): where lines along each axis enter and leave it; crossed if they miss

    @classmethod
    def of(cls, parts: Sequence[KitPart], size: float, device: Device) -> Candidates:
        each = tuple(Candidate.of(part, size) for part in parts)
        whole = Mesh.joined([candidate.mesh for candidate in each])
        ends = np.cumsum([len(candidate.mesh.faces) for candidate in each])
        spans, triangles = np.column_stack([np.append(0, ends[:-1]), ends]), whole.vertices[whole.faces]
        halves = np.maximum([candidate.half for candidate in each], 1e-4)
        areas = np.array([candidate.mesh.areas.sum() for candidate in each])
        return cls(each, triangles, whole.normals, spans, halves, areas, _reliefs(triangles, spans, halves, device))


def _unlike_turns(points: Array, half: Array) -> list[int]:
    """One of the 24 square turns for each different shape that they give."""
    tree = cKDTree(points, balanced_tree=False)
    slack = _SAME + np.median(tree.query(points[:50], 4)[0][:, -1])
    boxed = _TURNS[np.abs(np.abs(_TURNS) @ half - half).max(axis=1) < _SAME / 2]
    gaps = tree.query(points[:200] @ boxed, distance_upper_bound=slack)[0]
    own = boxed[np.isinf(gaps).mean(axis=1) < 0.01]
    equal = np.einsum("aij,sjk,bik->asb", _TURNS, own, _TURNS).max(axis=1) > 2.5
    return [i for i in range(len(_TURNS)) if not equal[i, :i].any()]


def _reliefs(triangles: Array, spans: Array, halves: Array, device: Device) -> Array:
    cameras = np.zeros((len(halves), 3, 2, 3, 4))
    for axis in range(3):
        cameras[:, axis, :, 2, axis], cameras[:, axis, :, 2, 3] = (1, -1), _FAR
        for row, across in enumerate(((axis + 2) % 3, (axis + 1) % 3)):
            cameras[:, axis, :, row] = (RELIEF - 1) / 2 * cameras[:, axis, :, 2]
            cameras[:, axis, :, row, across] = (_FAR * RELIEF / 2 / halves[:, across])[:, None]
    near = draw(triangles, np.repeat(spans, 6, axis=0), cameras.reshape(-1, 3, 4), RELIEF, device)[0]
    depths = np.where(near > 0, 1 / np.maximum(near, 1e-9) - _FAR, 9).reshape(len(halves), 3, 2, RELIEF, RELIEF)
    return np.ascontiguousarray(np.moveaxis(depths, 2, -1) * [1, -1], np.float32)
