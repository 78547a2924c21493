"""The whole job on the demo's chair, as usual and with ten times as much of one thing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np

from benchmarks.speed.bench import Bench, Row, chair_frames, shown, stamped, timed
from part_completion import Frame, Kit, Pipeline, Settings
from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.demo.cell import Cell
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import orbit, rigid
from part_completion.geometry.raster import pinhole
from part_completion.synthetic.sensor import VGA, film
from part_completion.synthetic.shapes import box


def tenfold(bench: Bench) -> Iterator[Row]:
    frames, cad, picture = chair_frames(), Kit.load(CAD_KIT), Kit.load(PICTURE_KIT)
    jobs = {
        "Pixels": lambda n: (_enlarged(frames, n**0.5), cad),
        "Frames": lambda n: (stamped(frames * n), cad),
        "Faces, in a CAD kit": lambda n: (frames, _finer(cad, round(10 * n**0.5))),
        "Faces, in a picture kit": lambda n: (frames, _finer(picture, round(10 * n**0.5))),
        "Candidates": lambda n: (frames, _with_lookalikes(picture, n)),
        "Parts": lambda n: (frames, _sliced(cad, n)),
        "Objects": lambda n: (_room(2 * n), None),
    }
    solved = partial(_solved, Settings(device=bench.device))
    for kit in (cad, picture, None):
        solved(frames, kit)  # loads the kernels
    for name, job in jobs.items():
        (usual, found), (large, found_then) = (solved(*job(times)) for times in (1, 10))
        yield name, shown(usual), shown(large), f"{large / usual:.1f}×", f"{found}; {found_then}"


def _solved(settings: Settings, frames: Sequence[Frame], kit: Kit | None) -> tuple[float, str]:
    """The seconds, and what was found. The kit is copied, so that its preparation counts each time."""
    pipeline, results = Pipeline(settings, kit and _finer(kit, 1)), []
    seconds = sum(timed(pipeline.add, frame) for frame in frames)
    seconds += timed(lambda: results.append(pipeline.complete(objects=kit is None)))
    if assembly := results[0].assembly:
        return seconds, f"{sum(part.sure for part in assembly.missing)} sure"
    return seconds, f"{sum(whole.category == 'chair' for whole in results[0].objects)} chairs"


def _enlarged(frames: Sequence[Frame], scale: float) -> list[Frame]:
    shape, meshes = (round(480 * scale), round(640 * scale)), [*Cell().placed_meshes().values()]
    camera = {"intrinsics": pinhole(*shape[::-1], VGA[0, 0] * scale), "shape": shape}
    return stamped([film(meshes, frame.T_world_camera, np.random.default_rng(0), **camera) for frame in frames[::2]])


def _finer(kit: Kit, cuts: int) -> Kit:
    """Each face as `cuts`² smaller ones."""
    cells = list(product(range(cuts), repeat=2))
    corners = [[(i, j), (i + 1, j), (i, j + 1)] for i, j in cells if i + j < cuts]
    corners += [[(i + 1, j), (i + 1, j + 1), (i, j + 1)] for i, j in cells if i + j < cuts - 1]
    shares = np.reshape(corners, (-1, 2)) / cuts
    weights = np.c_[1 - shares.sum(axis=1), shares]

    def cut(mesh: Mesh) -> Mesh:
        points = (weights @ mesh.vertices[mesh.faces]).reshape(-1, 3)
        vertices, faces = np.unique(points.round(9), axis=0, return_inverse=True)
        return Mesh(vertices, faces.reshape(-1, 3))

    return replace(kit, parts=tuple(replace(part, mesh=cut(part.mesh)) for part in kit.parts))


def _with_lookalikes(kit: Kit, times: int) -> Kit:
    sizes = np.random.default_rng(0).uniform(0.4, 1.6, (times - 1, 3))
    others = [
        replace(part, name=f"{part.name}_like_{index}", mesh=Mesh(part.mesh.vertices * size, part.mesh.faces))
        for part in kit.parts
        for index, size in enumerate(sizes)
    ]
    return replace(kit, parts=(*kit.parts, *others))


def _sliced(kit: Kit, times: int) -> Kit:
    """Each of the chair's parts is a box, and is cut across its length."""
    slices = []
    for part in kit.parts:
        low, high = part.mesh.vertices.min(axis=0), part.mesh.vertices.max(axis=0)
        along = np.arange(3) == np.argmax(high - low)
        for index, (start, stop) in enumerate(pairwise(np.linspace(low, high, times + 1))):
            mesh = box(np.where(along, start, low), np.where(along, stop, high))
            slices.append(replace(part, name=f"{part.name}_{index}", mesh=mesh))
    return replace(kit, parts=tuple(slices))


def _room(count: int) -> list[Frame]:
    chair, rng = Mesh.joined([*Cell(left_out=()).placed_meshes().values()]), np.random.default_rng(0)
    spots = sorted(product(np.arange(-2, 3) * 0.9, np.arange(-1.5, 2) * 0.9), key=lambda spot: np.hypot(*spot))
    chairs = [chair.moved(rigid(None, (*spot, 0))) for spot in spots[:count]]
    return stamped([film(chairs, orbit((0, 0, 0), 3.2, yaw, 0.9), rng) for yaw in np.arange(12) * np.pi / 6])
