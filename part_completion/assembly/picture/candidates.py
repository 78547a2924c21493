"""The kit's candidate parts, each squared up in its box, in the scan's unit of length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture.axes import along_axes, square_frames
from part_completion.assembly.picture.rendering import draw
from part_completion.geometry.clouds import cell_keys
from part_completion.geometry.kernel import Device, Kernel, Resident, Rows, fetched, resident, rows_of, zeros
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import box_around, inverse, transform
from part_completion.geometry.symmetry import SQUARE_TURNS
from part_completion.geometry.triangles import Triangles
from part_completion.results import Array

RELIEF = 48  # cells across a relief
SIDE_POINTS, FACE_POINTS = 32, 800
_SAME = 0.01  # shapes nearer than this count as one
_EXACT = 0.001  # and nearer than this, as copies
_FEW_FACES = 1500
_FAR = 200.0  # a camera this far off draws in parallel


@dataclass(frozen=True, eq=False)
class Candidate:
    part: KitPart
    T_part_box: Array  # in metres
    mesh: Mesh  # this and the rest are in the box's frame
    triangles: Triangles
    half: Array  # (3,) of the box's sides
    points: Array  # (N, 3), in random order
    normals: Array
    stances: Array  # (S, 3, 3) the distinct ways to stand it square
    second: Array  # (3, 3) to the frame that its faces favour over its box; the identity if they do not
    flatness: float  # 1 if it has faces that could lie square to others, 0 if it is round

    @classmethod
    def of(cls, part: KitPart, size: float) -> Candidate:
        points, faces = part.mesh.sample(2000, np.random.default_rng(0))
        normals = part.mesh.normals[faces]
        frames, shares = square_frames(points, normals)
        volumes = (np.ptp(along_axes(frames, points[:600] - points[0]), axis=2) + 0.01 * size).prod(axis=1)
        tightest = (volumes * (1.1 - 0.1 * shares)).argmin()
        box = box_around(part.mesh.vertices[np.unique(part.mesh.faces)], frames[tightest])
        T_box_part, axes, half = inverse(box.T_world_box), frames[tightest], box.size / size / 2
        mesh = _coarsened(Mesh(transform(T_box_part, part.mesh.vertices) / size, part.mesh.faces))
        points = transform(T_box_part, points) / size

        # A splayed leg or a raked back stands on another frame than its tightest box.
        triangles = Triangles([mesh])
        stances, squarest = _unlike_turns(triangles, points, np.eye(3)), frames[shares.argmax()].T @ axes
        if np.abs(squarest).max(axis=1).min() < np.cos(np.radians(3)) and shares.max() > 1.2 * shares[tightest]:
            stances += _unlike_turns(triangles, points, squarest)
        else:
            squarest = np.eye(3)
        flatness = float(np.clip(2.5 * shares.max() - 0.75, 0, 1))
        shape = mesh, triangles, half, points, normals @ axes
        return cls(part, box.T_world_box, *shape, np.array(stances), squarest, flatness)

    @cached_property
    def faces(self) -> Array:
        """(FACE_POINTS, 6) points and normals. First come SIDE_POINTS for each side, as joints are at small ends."""
        faces, rng = np.flatnonzero(self.mesh.areas > 0), np.random.default_rng(0)
        corners, normals = self.mesh.vertices[self.mesh.faces[faces]], self.mesh.normals[faces]
        axes = np.abs(normals).argmax(axis=1)
        sides = 2 * axes + (corners[np.arange(len(faces)), :, axes].sum(axis=1) > 0)
        odds = np.cumsum(self.mesh.areas[faces] * ((sides == np.arange(6)[:, None]) + 1e-9), axis=1)
        picks = np.concatenate([each.searchsorted(rng.random(SIDE_POINTS) * each[-1]) for each in odds])
        points = np.einsum("ij,ijk->ik", rng.dirichlet(np.ones(3), len(picks)), corners[picks])
        return np.block([[points, normals[picks]], [self.points, self.normals]])[:FACE_POINTS]


@dataclass(frozen=True, eq=False)
class Candidates:
    """All of them, packed for the kernels."""

    each: tuple[Candidate, ...]
    device: Device
    triangles: Resident  # (F, 3, 3)
    normals: Resident  # (F, 3)
    spans: Array  # (C, 2) the first face of each, and the end
    halves: Array  # (C, 3)
    areas: Array  # (C,)
    seconds: Array  # (C, 3, 3)
    flatness: Array  # (C,)
    points: Array  # (C, 128, 3)
    reliefs: Resident  # (C, 3, RELIEF, RELIEF, 2): where lines along each axis enter and leave; crossed if they miss

    @classmethod
    def of(cls, parts: Sequence[KitPart], size: float, device: Device) -> Candidates:
        each = tuple(Candidate.of(part, size) for part in parts)
        whole = Mesh.joined([candidate.mesh for candidate in each])
        ends = np.cumsum([len(candidate.mesh.faces) for candidate in each])
        spans = np.column_stack([np.append(0, ends[:-1]), ends])
        triangles, normals = resident(device, whole.vertices[whole.faces]), resident(device, whole.normals)
        halves = np.maximum([candidate.half for candidate in each], 1e-4)
        areas = np.array([candidate.mesh.areas.sum() for candidate in each])
        seconds, flatness = np.array([c.second for c in each]), np.array([c.flatness for c in each])
        points, reliefs = np.array([c.points[:128] for c in each]), _reliefs(triangles, spans, halves, device)
        return cls(each, device, triangles, normals, spans, halves, areas, seconds, flatness, points, reliefs)

    @cached_property
    def points_on_device(self) -> Resident:
        return resident(self.device, self.points)

    @cached_property
    def lookalikes(self) -> Array:
        """(C, C) whether two differ in size, but by no more than a board or two are thick."""
        halves = np.sort(self.halves, axis=1)
        differences = np.abs(halves[:, None] - halves).max(axis=2)
        return (differences > _SAME / 2) & (differences < 0.05)

    @cached_property
    def kinds(self) -> Array:
        """(C,) the first candidate that has the very shape of each."""
        kinds, halves = np.arange(len(self.each)), np.sort(self.halves, axis=1)
        alike = np.abs(halves[:, None] - halves).max(axis=2) < _EXACT
        alike &= np.isclose(self.areas[:, None], self.areas, rtol=0.01)
        for later, first in np.argwhere(np.tril(alike, -1)):
            if kinds[later] == later and kinds[first] == first:
                turns = SQUARE_TURNS[self._misfits(later, first) < 6 * _EXACT]
                turned = self.each[later].points[:100] @ turns.swapaxes(1, 2)
                gaps = self.each[first].triangles.nearest(turned.reshape(-1, 3), 2 * _EXACT)[0]
                kinds[later] = first if np.isfinite(gaps).reshape(-1, 100).all(axis=1).any() else later
        return kinds

    def travel(self, which: Array, poses: Array, others: Array) -> float:
        """About the farthest, along an axis, that a point of the candidates moves from one pose to the other."""
        return float(np.abs(self.on(which, poses - others, 32)).max(initial=0))

    def gap(self, index: int, pose: Array, other: int, other_pose: Array, reach: float) -> float:
        """How far the one posed candidate strays from the other's surface, but for specks; inf if past `reach`."""
        points = transform(np.linalg.solve(other_pose, pose), self.each[index].points[:600])
        return float(np.sort(self.each[other].triangles.nearest(points, reach)[0])[-5])

    def turn_onto(self, moved: int, fixed: int) -> Array:
        """The square turn that best lays one's box on the other's."""
        return SQUARE_TURNS[self._misfits(moved, fixed).argmin()]

    def _misfits(self, moved: int, fixed: int) -> Array:
        return np.abs(np.abs(SQUARE_TURNS) @ self.halves[moved] - self.halves[fixed]).sum(axis=1)

    def on(self, which: Array, poses: Array, count: int = 64) -> Array:
        """(B, count, 3) points on each posed candidate."""
        return self.points[which, :count] @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]

    def drawn(self, which: Array, poses: Array, camera: Array, side: int) -> tuple[Resident, Resident, Resident]:
        """Posed candidates in one (1, side, side) image, as `draw` gives it, and (F + 1, 4) facts on its faces.

        Those are the normal that faces the camera, and the index of the pose. The last row is for no face.
        """
        ends, eye = np.cumsum(np.diff(self.spans[which])), -np.linalg.solve(camera[:, :3], camera[:, 3])
        count = int(ends.max(initial=0))
        triangles, facets = zeros(self.device, (count + 1, 3, 3)), zeros(self.device, (count + 1, 4), np.float32)
        posed = ends, self.spans[which, 1], np.ascontiguousarray(poses), rows_of(eye)
        _pose_face(self.device, count + 1, self.triangles, self.normals, *posed, out=(triangles, facets))
        return *draw(triangles, np.array([[0, count]]), camera[None], side, self.device), facets


@Kernel.light(20_000)
def _pose_face(
    i: int,
    triangles: Array,
    normals: Array,
    ends: Array,
    own_ends: Array,
    poses: Array,
    eye: Rows,
    posed: Array,
    facets: Array,
) -> None:
    part, facing, facets[i, 3] = 0, 0.0, -1
    if i == posed.shape[0] - 1:
        return
    while ends[part] <= i:
        part += 1
    corners, n = triangles[own_ends[part] - ends[part] + i], normals[own_ends[part] - ends[part] + i]
    for axis in range(3):
        row = poses[part, axis]
        for k in range(3):
            posed[i, k, axis] = row[0] * corners[k, 0] + row[1] * corners[k, 1] + row[2] * corners[k, 2] + row[3]
        facets[i, axis] = row[0] * n[0] + row[1] * n[1] + row[2] * n[2]
        facing += facets[i, axis] * (eye[axis] - posed[i, 0, axis])
    for axis in range(3):
        facets[i, axis] *= 1 if facing > 0 else -1
    facets[i, 3] = part


def _coarsened(mesh: Mesh) -> Mesh:
    """With the vertices that would share a pixel or two merged, if it has so many faces that drawing is slow."""
    if len(mesh.faces) <= _FEW_FACES:
        return mesh
    # Along a thin side the cells are finer, so that a board keeps its two faces.
    pitch = np.clip(np.ptp(mesh.vertices, axis=0) / 6, 1e-5, 0.012)
    _, cells, counts = np.unique(cell_keys(mesh.vertices / pitch, 1), return_inverse=True, return_counts=True)
    vertices = np.column_stack([np.bincount(cells, column) / counts for column in mesh.vertices.T])
    faces = cells[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return Mesh(vertices, faces) if len(faces) else mesh


def _unlike_turns(triangles: Triangles, points: Array, frame: Array) -> list[Array]:
    """One of the 24 square turns of `frame` for each different shape that they give."""
    local = frame @ points.T
    middle, half = (local.max(axis=1) + local.min(axis=1)) / 2, np.ptp(local, axis=1) / 2
    boxed = SQUARE_TURNS[np.abs(np.abs(SQUARE_TURNS) @ half - half).max(axis=1) < _SAME / 2]
    boxed = boxed[np.trace(boxed, axis1=1, axis2=2) < 2.5]
    for tried in (slice(12), slice(12, 150)):  # a few points rule out most
        turned = ((local.T[tried] - middle) @ boxed + middle) @ frame
        gaps = triangles.nearest(turned.reshape(-1, 3), _SAME)[0].reshape(turned.shape[:2])
        boxed = boxed[np.isinf(gaps).sum(axis=1) < 2]
    own = np.concatenate([np.eye(3)[None], boxed])
    equal = ((SQUARE_TURNS[:, None] @ own).reshape(24, -1, 9) @ SQUARE_TURNS.reshape(24, 9).T).max(axis=1) > 2.5
    return [SQUARE_TURNS[i] @ frame for i in np.flatnonzero(~np.tril(equal, -1).any(axis=1))]


def _reliefs(triangles: Resident, spans: Array, halves: Array, device: Device) -> Resident:
    cameras = np.zeros((len(halves), 3, 2, 3, 4))
    for axis in range(3):
        cameras[:, axis, :, 2, axis], cameras[:, axis, :, 2, 3] = (1, -1), _FAR
        for row, across in enumerate(((axis + 2) % 3, (axis + 1) % 3)):
            cameras[:, axis, :, row] = (RELIEF - 1) / 2 * cameras[:, axis, :, 2]
            cameras[:, axis, :, row, across] = (_FAR * RELIEF / 2 / halves[:, across])[:, None]
    near = fetched(draw(triangles, np.repeat(spans, 6, axis=0), cameras.reshape(-1, 3, 4), RELIEF, device)[0])
    depths = np.where(near > 0, 1 / np.maximum(near, 1e-9) - _FAR, 9).reshape(len(halves), 3, 2, RELIEF, RELIEF)
    return resident(device, (np.moveaxis(depths, 2, -1) * [1, -1]).astype(np.float32))
