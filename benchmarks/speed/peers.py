"""Each stage beside a peer, on the same input and the same cores."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import open3d as o3d

from benchmarks.semantic.speed import contestants
from benchmarks.speed.bench import COMMAND, Bench, Row, by_turns, python, shown, timed
from benchmarks.speed.pytorch3d_peer import SIDE, ask_pytorch3d
from part_completion import Frame, Kit, Settings
from part_completion.assembly.picture import rendering as hypotheses
from part_completion.evaluation.shapes import SAMPLES, chamfer
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, orbit, transform
from part_completion.geometry.raster import pinhole
from part_completion.messages.bags import read_frames
from part_completion.scene.map import SceneMap

_DEFAULTS = Settings()
_FOCAL, _POSES = 300.0, 64


def _beside(work: str, ours: float, peer: str, theirs: float, target: str = "") -> Row:
    return work, shown(ours), peer, shown(theirs), f"{theirs / ours:,.{1 if theirs < 100 * ours else 0}f}×", target


def fusion(bench: Bench) -> Iterator[Row]:
    """Each frame is from a new place, which is our worst case: a stream adds few surfels a frame."""
    scans = [list(read_frames(case / "bag")) for case in sorted(bench.track("cad").glob("cases/*"))[:3]]

    def ours(voxel: float) -> float:
        maps = (SceneMap(voxel, _DEFAULTS.max_range, bench.device) for _ in scans)
        return np.median([timed(each.add, frame) for each, scan in zip(maps, scans, strict=True) for frame in scan])

    def theirs(voxel: float) -> float:
        return np.median([_fused_by_open3d(scan, voxel) for scan in scans])

    for voxel, target in (_DEFAULTS.voxel_size, "2×"), (_DEFAULTS.voxel_size / 2, ""):
        mine, peer = by_turns([partial(ours, voxel), partial(theirs, voxel)], rounds=3)
        yield _beside(f"Fusing a VGA frame at {1000 * voxel:g} mm", mine, "Open3D's VoxelBlockGrid", peer, target)


def _fused_by_open3d(frames: list[Frame], voxel: float) -> list[float]:
    """Depth alone: we fuse colour and free space besides."""
    grid = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (o3d.core.float32,) * 2, (1, 1), voxel, 8, 100_000)

    def integrate(frame: Frame) -> float:
        camera = o3d.core.Tensor(frame.intrinsics), o3d.core.Tensor(inverse(frame.T_world_camera))
        view = o3d.t.geometry.Image(np.rint(1000 * frame.depth).astype("u2")), *camera, 1000.0, _DEFAULTS.max_range, 4.0
        return timed(lambda: grid.integrate(grid.compute_unique_block_coordinates(*view), *view))

    return [*map(integrate, frames)]


def cases(bench: Bench) -> Iterator[Row]:
    """The sides take turns, so that a busy spell of the machine does not fall on one alone."""
    cad, paper = bench.track("cad"), bench.track("paper")

    def answered(answers: Path) -> float:
        if answers.name == "peer":
            python(bench.shared("bench/peer.py"), cad / "cases", answers)
        else:
            python(*COMMAND, "evaluate", answers.parent / "cases", "--out", answers, "--device", bench.device)
        return np.median([json.loads(file.read_text())["seconds"] for file in answers.glob("*.json")])

    def share(answers: Path) -> str:
        figures = json.loads(python(bench.shared("bench/score.py"), answers.parent, answers).splitlines()[-1])
        return f" ({figures['placed']:.0f}% placed)"

    sides = cad / "peer", cad / "ours", paper / "ours"
    theirs, *ours = np.median([[*map(answered, sides)] for _ in range(3)], axis=0)
    peer = "Open3D's recipe on `cad`" + share(sides[0])
    for name, target, answers, seconds in zip(("cad", "paper"), ("3×", "2×"), sides[1:], ours, strict=True):
        work, time, *rest = _beside(f"A `{name}` case", seconds, peer, theirs, target)
        yield work, time + share(answers), *rest


def parts(bench: Bench) -> Iterator[Row]:
    ours, theirs = by_turns([partial(timed, each) for each in contestants()], rounds=15)
    yield _beside("Completing one object's parts", ours, "The paper's layers on whole grids", theirs, "10×")


def rendering(bench: Bench) -> Iterator[Row]:
    """Real candidates, each from all sides and half the picture across. We compare with the picture as we draw."""
    kits = sorted(bench.track("paper").glob("cases/*/kit"))[:3]
    meshes = [_normalised(part.mesh) for kit in kits for part in Kit.load(kit).parts]
    poses = np.array([orbit((0, 0, 0), 2.7, yaw, np.sin(3 * yaw)) for yaw in np.linspace(0, 2 * np.pi, _POSES)])
    rivals = [partial(_drawn_by_us, meshes, poses, bench), partial(_cast_by_open3d, meshes, poses[::8])]
    ours, theirs = by_turns(rivals, rounds=3)
    yield _beside("Rendering a hypothesis at 224 px", ours, "Open3D's ray caster", theirs, "5×")
    if interpreter := os.environ.get("PYTORCH3D_PYTHON"):
        corners = [transform(inverse(poses[5]), mesh.vertices)[mesh.faces] for mesh in meshes]
        clouds = np.random.default_rng(0).random((2, SAMPLES, 3))
        answer, [mine] = (
            ask_pytorch3d(interpreter, corners, _FOCAL, clouds),
            by_turns([lambda: timed(chamfer, *clouds)]),
        )
        yield _beside("The same hypotheses", ours, "PyTorch3D's rasteriser", answer["seconds"].mean())
        yield _beside("Chamfer distance of 1,000 points", mine, "PyTorch3D's", float(answer["chamfer_seconds"]))


def _normalised(mesh: Mesh) -> Mesh:
    centred = mesh.vertices - mesh.vertices.mean(axis=0)
    return Mesh(centred / (2 * np.linalg.norm(centred, axis=1).max()), mesh.faces)


def _drawn_by_us(meshes: list[Mesh], poses: np.ndarray, bench: Bench) -> float:
    whole, ends = Mesh.joined(meshes), np.cumsum([0, *(len(mesh.faces) for mesh in meshes)])
    spans, poses = np.tile(np.c_[ends[:-1], ends[1:]], (len(poses), 1)), np.repeat(poses, len(meshes), axis=0)
    views = pinhole(SIDE, SIDE, _FOCAL) @ inverse(poses)[:, :3], poses[:, :3, 3].copy(), np.full((len(poses), 4), 0.5)
    near, face = hypotheses.buffers(bench.device, SIDE)
    lanes, out = len(near), (near, face, np.zeros((len(spans), SIDE // near.shape[1], 3)))
    inputs = whole.vertices[whole.faces], whole.normals, spans, *views, np.zeros((SIDE, SIDE, 5), np.float32), 0.05
    seconds = timed(hypotheses.compare, bench.device, lanes, *inputs, out=out)
    assert np.median(out[2][..., hypotheses.SHOWN].sum(axis=1)) > 100
    return seconds / len(spans)


def _cast_by_open3d(meshes: list[Mesh], poses: np.ndarray) -> float:
    """Only the casting is timed: its trees and its rays are made beforehand."""
    lens, seconds = o3d.core.Tensor(pinhole(SIDE, SIDE, _FOCAL)), []
    caster = o3d.t.geometry.RaycastingScene
    rays = [caster.create_rays_pinhole(lens, o3d.core.Tensor(inverse(pose)), SIDE, SIDE) for pose in poses]
    for mesh in meshes:
        scene = caster()
        scene.add_triangles(mesh.vertices.astype("f4"), mesh.faces.astype("u4"))
        scene.cast_rays(rays[0])
        seconds += [timed(scene.cast_rays, each) for each in rays]
    return np.mean(seconds)
