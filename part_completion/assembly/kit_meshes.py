"""Reads mesh files and CAD assemblies."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from part_completion.assembly.kit import METRES_PER
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import rigid, transform
from part_completion.results import Array, InputError

MAX_FILE_BYTES = 500_000_000
MAX_FACES = 5_000_000  # in a kit, counting every instance
STEP_SUFFIXES, GLTF_SUFFIXES = (".step", ".stp"), (".glb", ".gltf")
ASSEMBLY_SUFFIXES = (*STEP_SUFFIXES, *GLTF_SUFFIXES, ".3mf")
MESH_SUFFIXES = (".ply", ".stl", ".obj", ".off", *ASSEMBLY_SUFFIXES)


@dataclass(frozen=True, eq=False)
class Instance:
    name: str  # as the file gives it
    mesh: Mesh  # in metres, in the instance's frame
    T_file_instance: Array


@dataclass(frozen=True, eq=False)
class MeshFile:
    instances: list[Instance]
    metres_per_unit: float | None  # None if nothing states the units; the numbers are then taken as metres

    def as_one_part(self, name: str) -> MeshFile:
        whole = Mesh.joined([each.mesh.moved(each.T_file_instance) for each in self.instances])
        return MeshFile([Instance(name, whole, np.eye(4))], self.metres_per_unit)


def read_mesh_file(file: Path, units: str | None, max_faces: int) -> MeshFile:
    """`units` overrides the format's own, but in STEP, whose reader has already applied them."""
    suffix = file.suffix.lower()
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    _refuse_partial(file)
    try:
        scene = trimesh.load_scene(file, process=False, merge_primitives=True, skip_materials=True)
        nodes = [(node, *scene.graph[node]) for node in scene.graph.nodes_geometry]
    except Exception as error:  # trimesh's readers raise whatever the broken data leads them to
        raise InputError(f"{file} cannot be read: {' '.join(str(error).split()) or type(error).__name__}") from error
    nodes = [node for node in nodes if isinstance(scene.geometry[node[2]], trimesh.Trimesh)]
    if not nodes:
        raise InputError(f"{file} holds no triangles")
    if sum(len(scene.geometry[shape].faces) for _, _, shape in nodes) > max_faces:
        raise InputError(f"{file} takes the kit past the limit of {MAX_FACES:,} faces; export it more coarsely")

    scale = METRES_PER[units] if units and suffix not in STEP_SUFFIXES else None
    if scale is None and suffix in ASSEMBLY_SUFFIXES:
        scale = float(trimesh.units.unit_conversion(scene.units or "meters", "meters"))
    instances, shared = [], dict[tuple[int, bytes], Mesh]()
    for node, matrix, shape in nodes:
        name = _instance_name(str(node), str(shape), suffix)
        turn = _nearest_rotation(matrix, file, name)
        # A mirrored or scaled copy keeps that in its mesh, because a pose cannot hold it.
        rest = np.round(turn.T @ matrix[:3, :3], 6) + 0.0
        # By content, because a reader may copy a mesh for each instance.
        key = hash((scene.geometry[shape].vertices.tobytes(), scene.geometry[shape].faces.tobytes())), rest.tobytes()
        if key not in shared:
            shared[key] = _checked(scene.geometry[shape], rest * (scale or 1.0), f"{file}: part {name}")
        instances.append(Instance(name, shared[key], rigid(turn, matrix[:3, 3] * (scale or 1.0))))
    # Readers list nodes in no fixed order, and names must not depend on it.
    instances.sort(key=lambda each: (each.name, np.round(each.T_file_instance, 6).ravel().tolist()))
    return MeshFile(instances, scale)


def _refuse_partial(file: Path) -> None:
    """Refuse the files that a reader would pass with parts left out or empty."""
    suffix = file.suffix.lower()
    if suffix in GLTF_SUFFIXES:
        compression = re.search(rb"KHR_draco_mesh_compression|(EXT|KHR)_meshopt_compression", file.read_bytes())
        if compression:
            raise InputError(f"{file} is compressed with {compression[0].decode()}; export it without compression")
    if suffix in STEP_SUFFIXES:
        linked = re.search(rb"DOCUMENT_FILE\s*\(\s*'([^'\r\n]*\.ste?p)'", file.read_bytes(), re.IGNORECASE)
        if linked:
            other = linked[1].decode(errors="replace")
            raise InputError(f"{file} keeps parts in other files, such as {other}; export it as one file")


def _instance_name(node: str, shape: str, suffix: str) -> str:
    """The instance's name, or its part's where the exporter only numbered the instance."""
    numbered = suffix == ".3mf" or re.match(r"NAUO\d+|=>\[|\d+$", node)
    return (shape if numbered else node).split("#")[0]


def _nearest_rotation(matrix: Array, file: Path, name: str) -> Array:
    if not np.isfinite(matrix).all():
        raise InputError(f"{file}: part {name} has a transform that is not finite")
    left, _, right = np.linalg.svd(matrix[:3, :3])
    turn = left @ right
    return turn if np.linalg.det(turn) > 0 else turn * [-1, 1, 1]


def _checked(source: trimesh.Trimesh, linear: Array, label: str) -> Mesh:
    """The mesh under a linear map, less its faces without area and the vertices that no face uses."""
    vertices, faces = np.asarray(source.vertices, np.float64), np.asarray(source.faces, np.int64).reshape(-1, 3)
    if len(faces) == 0 or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{label} has no valid faces")
    if not (np.abs(vertices[faces]) < 1e12).all():
        raise InputError(f"{label} has vertices that are not finite")
    faces = faces[Mesh(vertices @ linear.T, faces).areas > 0]
    if len(faces) == 0:
        raise InputError(f"{label} has no surface")
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(transform(rigid(linear), vertices[used]), faces.reshape(-1, 3))
