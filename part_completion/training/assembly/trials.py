"""Whole trials of picture-guided completion on generated products: a kit, a scan and the truth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from part_completion.assembly.kit import Kit, KitPart
from part_completion.assembly.picture.reference import Reference
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import orbit, rigid
from part_completion.geometry.symmetry import symmetries
from part_completion.geometry.triangles import Triangles
from part_completion.results import Array
from part_completion.scene.map import Scene, SceneMap
from part_completion.synthetic.sensor import film
from part_completion.training.assembly.delivery import touching, untidy
from part_completion.training.assembly.pictures import photograph
from part_completion.training.assembly.products import Pieces, Source, removal_order, unit_sized

_PLACED = 0.02  # of the product's length
_CANDIDATES = 9


@dataclass(frozen=True, eq=False)
class Trial:
    kit: Kit
    scene: Scene
    built: Mesh  # this and `missing` are in the world
    missing: Pieces

    @classmethod
    def draw(cls, source: Source, rng: np.random.Generator) -> Trial:
        """Filmed or a clean cloud. Now and then the picture is of another product, or the kit lacks a part."""
        pieces, filmed, flaw = source(rng), rng.random() < 0.45, rng.random()
        pieces = untidy(pieces, rng) if rng.random() < 0.5 else pieces
        order = removal_order(pieces, rng)
        count = min(rng.choice([0, 1, 1, 2, 3] if filmed else [1, 1, 1, 1, 2, 3]), len(pieces) - 2)
        order = _holding_together(pieces, order, count) if filmed else order
        strangers = [piece for _ in range(3) for piece in source(rng)]
        offered = [pieces[index] for index in order[int(flaw > 0.93) : count + 3]]
        offered += [strangers[index] for index in rng.permutation(len(strangers))[: _CANDIDATES - len(offered)]]
        tossed = [each.moved(rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix())) for each in offered]
        parts = tuple(
            KitPart(f"part_{i}", f"part_{i}", tossed[index]) for i, index in enumerate(rng.permutation(len(tossed)))
        )
        picture = photograph(unit_sized(source(rng) if flaw < 0.02 else pieces), rng, filmed or rng.random() < 0.3)[1:]
        kit = Kit("trial", parts, Reference.of(*picture), None if filmed else count)

        turn = Rotation.from_euler("xz", [np.pi * (filmed and rng.random() < 0.25), rng.uniform(0, 7)]).as_matrix()
        pose = rigid(turn, [0, 0, -(Mesh.joined(pieces).vertices @ turn[2]).min()])
        built = Mesh.joined([pieces[index] for index in order[count:]]).moved(pose)
        missing = [pieces[index].moved(pose) for index in order[:count]]
        return cls(kit, _scanned(built, Mesh.joined([built, *missing]), filmed, rng), built, missing)

    def placed(self, answers: Pieces) -> list[bool]:
        """Whether each answer lies on a missing part, in any of the completions that symmetry makes equal."""
        reach = _PLACED * np.ptp(Mesh.joined([self.built, *self.missing]).vertices, axis=0).max()
        rng = np.random.default_rng(0)
        wanted = [each.moved(turn) for turn in symmetries(self.built, reach / 4) for each in self.missing]

        def within(a: Mesh, b: Mesh) -> bool:
            return bool(np.isinf(Triangles([b]).nearest(a.sample(300, rng)[0], reach)[0]).mean() <= 0.01)

        return [any(within(answer, true) and within(true, answer) for true in wanted) for answer in answers]


def _holding_together(pieces: Pieces, order: Array, count: int) -> Array:
    """Led by the first `count` that can be taken off without the rest falling apart."""
    contacts, left, taken = touching(pieces), order.tolist(), []
    for _ in range(count):
        rests = [np.delete(left, index) for index in range(len(left))]
        taken.append(left.pop(np.argmin([connected_components(contacts[np.ix_(r, r)])[0] for r in rests])))
    return np.array(taken + left)


def _scanned(built: Mesh, whole: Mesh, filmed: bool, rng: np.random.Generator) -> Scene:
    scene = SceneMap(voxel=0.015, max_range=8, device="cpu")
    if not filmed:
        scene.set_cloud(built.sample(int(rng.integers(6000, 12_000)), rng)[0], None)
        return scene.snapshot()
    low, high = whole.vertices.min(axis=0), whole.vertices.max(axis=0)
    distance = rng.uniform(1.15, 1.5) * np.linalg.norm(high - low)
    for index, yaw in enumerate(rng.uniform(0, 7) + np.linspace(0, rng.uniform(1.8, 6), rng.integers(8, 15))):
        pose = orbit((low + high) / 2, distance, yaw, rng.uniform(0.3, 0.9))
        scene.add(film([built], pose, rng, stamp=index * 10**9 // 4))
    return scene.snapshot()
