"""Kits as users bring them."""

import json
import shutil
import struct
from functools import cache

import numpy as np
import pytest
import trimesh
from cells import Watch
from PIL import Image

from part_completion import Kit
from part_completion.assembly import kit_folder, kit_meshes
from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.demo.cell import Cell
from part_completion.geometry.poses import about_z, inverse, rigid, transform
from part_completion.results import InputError

Y_UP = rigid([[1, 0, 0], [0, 0, 1], [0, -1, 0]], (30, -20, 10))  # and far from its origin
CUBE = trimesh.creation.box((0.1, 0.2, 0.3))


def write_chair(folder, scale=1.0, options="", pose=Y_UP, spoil=lambda index, faces: faces):
    (folder / "assembly").mkdir(parents=True)
    for index, part in enumerate(Kit.load(CAD_KIT).parts):
        vertices = scale * transform(pose @ part.T_assembly_part, part.mesh.vertices)
        mesh = trimesh.Trimesh(vertices, spoil(index, part.mesh.faces), process=False)
        mesh.export(folder / "assembly" / f"{part.name}.obj", digits=9)
    if options:
        (folder / "kit.yaml").write_text(options)
    return folder


@pytest.mark.parametrize(
    ("scale", "options", "units"), [(1000, "units: mm", "mm"), (1000, "", "mm"), (1 / 0.0254, "", "in"), (1, "", "m")]
)
def test_units_are_stated_or_come_from_the_scan_and_the_pose_is_the_files_origin(tmp_path, scale, options, units):
    watch = Watch(Cell(("backrest",)), write_chair(tmp_path, scale, options))
    result = watch.sweep()
    assert result.units == units and watch.errors(result)["backrest"] < 0.002
    corner = transform(Y_UP, np.array([[0, 0, 0.9]]))
    expected = watch.cell.T_world_assembly @ inverse(Y_UP)
    assert np.allclose(transform(result.missing[0].T_world_part, corner), transform(expected, corner), atol=0.002)


@pytest.mark.parametrize(("scale", "options"), [(10, ""), (1e6, ""), (1000, "units: m"), (1, "units: mm")])
def test_a_wrong_scale_gives_no_pose_and_asks_for_units(tmp_path, scale, options):
    result = Watch(Cell(), write_chair(tmp_path, scale, options)).sweep()
    assert result.state == "searching" and not result.missing and "`units`" in result.reason


def test_open_doubled_and_inverted_faces_work(tmp_path):
    def spoil(index, faces):
        return [faces[1:], np.vstack([faces, faces[:, ::-1]]), faces[:, ::-1]][index % 3]

    watch = Watch(Cell(), write_chair(tmp_path, options="units: m", spoil=spoil))
    errors = watch.errors(watch.sweep())
    assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.002


def test_a_parts_frame_can_be_given(tmp_path):
    options = "units: mm\nparts:\n  backrest: {frame: {xyz: [-192.5, 0, 910], rpy: [0, 0, 1.5707963]}}"
    watch = Watch(Cell(("backrest",)), write_chair(tmp_path, 1000, options, np.eye(4)))
    expected = watch.cell.T_world_assembly @ rigid(about_z(np.pi / 2), (-0.1925, 0, 0.91))
    assert np.allclose(watch.sweep().missing[0].T_world_part, expected, atol=0.003)


def test_names_are_made_valid_and_unique_and_stray_files_are_ignored(tmp_path):
    (folder := tmp_path / "assembly").mkdir()
    for name in ("Leg (2).STL", "Leg_2.ply", "côté gauche.stl", "脚.stl", "._Leg.stl"):
        CUBE.export(folder / name)
    for name in (".DS_Store", "manual.pdf"):
        (folder / name).write_bytes(b"\0junk")
    names = {part.file.removeprefix("assembly/"): part.name for part in Kit.load(tmp_path).parts}
    assert names == {"Leg (2).STL": "Leg_2_2", "Leg_2.ply": "Leg_2", "côté gauche.stl": "cote_gauche", "脚.stl": "part"}


def glb(tree, buffer):
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def two_triangles(nodes, roots, **extra):
    """One mesh of two primitives."""
    corners = np.array([[1, 0, 0], [2, 0, 0], [1, 1, 0], [1, 0, 0], [2, 0, 0], [1, 0, 3]], "<f4")
    accessors = [
        {"bufferView": 0, "byteOffset": at, "componentType": 5126, "count": 3, "type": "VEC3"} for at in (0, 36)
    ]
    tree = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": roots}],
        "nodes": nodes,
        "meshes": [{"name": "bracket", "primitives": [{"attributes": {"POSITION": each}} for each in (0, 1)]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": 72}],
        "buffers": [{"byteLength": 72}],
    }
    return glb(tree | extra, corners.tobytes())


def test_a_nested_gltf_gives_one_part_an_instance_even_mirrored_or_of_several_primitives(tmp_path):
    nodes = [
        {"name": "module", "translation": [0, 0, 10], "children": [1, 2]},
        {"name": "right", "mesh": 0, "translation": [5, 0, 0]},
        {"name": "left", "mesh": 0, "scale": [-1, 1, 1]},
        {"name": "spare", "mesh": 0},
    ]
    (tmp_path / "a.glb").write_bytes(two_triangles(nodes, [0, 3]))
    parts = {part.name: part for part in Kit.load(tmp_path / "a.glb").parts}
    assert parts.keys() == {"left", "right", "spare"} and parts["right"].mesh is parts["spare"].mesh
    for name, low, high in (("right", (6, 0, 10), (7, 1, 13)), ("left", (-2, 0, 10), (-1, 1, 13))):
        pose, mesh = parts[name].T_assembly_part, parts[name].mesh
        corners = transform(pose, mesh.vertices)
        assert np.allclose([corners.min(axis=0), corners.max(axis=0)], [low, high]) and len(mesh.faces) == 2
        assert np.linalg.det(pose) == pytest.approx(1)


DRACO = two_triangles([{"mesh": 0}], [0], extensionsRequired=["KHR_draco_mesh_compression"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("assembly.glb", DRACO, "KHR_draco_mesh_compression"),
        ("assembly.step", b"ISO-10303-21;\nDATA;\n#1=DOCUMENT_FILE('leg.stp','',$,#2,'',$);", "leg.stp"),
        ("assembly.glb", b"glTF?", "cannot be read"),
        ("assembly.3mf", b"", "cannot be read"),
        ("assembly/leg.stl", b"solid empty\nendsolid", "no triangles"),
        ("assembly/leg.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3", "no surface"),
        ("assembly/leg.obj", b"v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3", "not finite"),
        ("assembly/notes.txt", b"", "holds no mesh"),
        ("reference.png", b"", "needs assembly/"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        Kit.load(tmp_path)
    assert str(tmp_path) in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("unit: mm", "unit: Extra inputs"),
        ("units: feet", "units"),
        ("version: 2", "version"),
        ("order: [seat, sofa]", "'sofa', which is not a part"),
        ("order: [seat, seat]", "twice"),
        ("missing: 10", "has 9 parts"),
        ("parts: {seat: {count: 2}}", "lists each copy"),
        ("units: [", "not valid YAML"),
        pytest.param("#" * 200_001, "limit", id="large"),
    ],
)
def test_a_bad_kit_yaml_is_refused_with_its_cause(tmp_path, options, cause):
    shutil.copy(CAD_KIT / "assembly.glb", tmp_path)
    (tmp_path / "kit.yaml").write_text(options)
    with pytest.raises(InputError, match=cause):
        Kit.load(tmp_path)


def test_ten_thousand_mutations_of_kit_yaml_give_a_kit_or_a_one_line_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(kit_folder, "read_mesh_file", cache(kit_meshes.read_mesh_file))
    shutil.copy(CAD_KIT / "assembly.glb", tmp_path)
    text = b"""version: 1
units: mm
missing: 1
order: [seat, leg_1]
parts:
  rail: {count: 1, frame: {xyz: [0, 1, 2], rpy: [0, 0, 1.5]}, symmetry: {axis: [0, 0, 1], order: 2}}
"""
    words = [b"", b"-1", b"1e999", b".nan", b"~", b"[]", b"{}", b"&a", b"*a", b"!!python/name:os.sep", b"\0", b"\xff"]
    rng, loaded = np.random.default_rng(0), 0
    for _ in range(10_000):
        start, length, other = rng.integers(len(text)), rng.integers(4), rng.integers(len(text))
        patch = [words[other % len(words)], rng.bytes(1), text[other : other + 9]][rng.integers(3)]
        (tmp_path / "kit.yaml").write_bytes(text[:start] + patch + text[start + length :])
        try:
            parts = Kit.load(tmp_path).parts
        except InputError as refusal:
            assert "\n" not in str(refusal)
        else:
            loaded += 1
            assert all(np.isfinite(part.T_assembly_part).all() for part in parts)
    assert 100 < loaded < 5000


def test_kits_past_a_limit_are_refused_before_their_meshes_are_made(tmp_path):
    (folder := tmp_path / "many" / "assembly").mkdir(parents=True)
    for index in range(kit_folder.MAX_PARTS + 1):
        (folder / f"{index}.stl").touch()
    with (tmp_path / "large.glb").open("wb") as file:
        file.truncate(kit_meshes.MAX_FILE_BYTES + 1)
    scene, ball = trimesh.Scene(), trimesh.creation.icosphere(5)
    scene.geometry["ball"] = ball
    for index in range(kit_meshes.MAX_FACES // len(ball.faces) + 1):
        scene.graph.update(f"ball_{index}", geometry="ball")
    scene.export(tmp_path / "fine.glb")
    for name, cause in (("many", "limit of 500"), ("large.glb", "limit of 500 MB"), ("fine.glb", "5,000,000 faces")):
        with pytest.raises(InputError, match=cause):
            Kit.load(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "parts", "meshes", "size"),
    [
        ("box_sides.STEP", 10, 6, (184, 114, 95)),
        ("counterXP.3MF", 6, 2, (305, 304, 26)),
        ("cycloidal.glb", 72, 13, (108, 108, 32)),
    ],
)
def test_real_cad_files_give_their_instances_and_sizes(shared, name, parts, meshes, size):
    kit = Kit.load(shared / "data" / "kits" / name)
    corners = np.vstack([transform(part.T_assembly_part, part.mesh.vertices) for part in kit.parts])
    assert len({part.name for part in kit.parts}) == parts and len({part.mesh for part in kit.parts}) == meshes
    assert np.allclose(sorted(1000 * np.ptp(corners, axis=0), reverse=True), size, atol=1)


def test_the_kit_command_shows_parts_sizes_contacts_symmetries_and_order(command, tmp_path):
    status, text = command("kit", CAD_KIT, "--out", tmp_path / "kit.png")
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert status == 0 and rows[0] == "chair_cad: a CAD kit of 9 parts, 910 x 420 x 420; read in m"
    assert rows[3] == "1 seat 420 x 420 x 35 8 turns leg_1, leg_2, leg_3, leg_4, post_1, post_2"
    assert "9 rail 330 x 60 x 24 4 turns post_1, post_2" in rows
    assert all(panel.std() > 10 for panel in np.hsplit(np.asarray(Image.open(tmp_path / "kit.png")), 2))


def test_the_kit_command_shows_candidates_and_never_draws_over_the_kit(command, tmp_path):
    kit = shutil.copytree(PICTURE_KIT, tmp_path / "kit")
    status, text = command("kit", kit, "--out", tmp_path / "kit.png")
    assert status == 0 and "4 leg 415 x 45 x 45 8 turns parts/leg.stl" in " ".join(text.split())
    status, text = command("kit", kit, "--out", kit / "reference.png")
    assert status == 1 and "overlaps" in text
    status, text = command("kit", tmp_path / "absent")
    assert status == 1 and "does not exist" in text
