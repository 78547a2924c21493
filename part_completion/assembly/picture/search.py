"""From a scene and a picture kit to the missing parts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.loop import Guess, Loop
from part_completion.assembly.picture.subjects import subjects
from part_completion.assembly.recognition import Placement, Recognition
from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Device
from part_completion.geometry.poses import inverse, rigid
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene
from part_completion.settings import Settings


@dataclass(frozen=True, eq=False)
class Solution:
    surface: Surface
    loop: Loop
    guesses: list[Guess]
    chances: list[float]

    @property
    def sure(self) -> list[bool]:
        return [chance > 0.9 for chance in self.chances]


def solve(kit: Kit, scene: Scene, layout: Layout, method: str, device: Device) -> Solution | None:
    assert kit.reference is not None
    longest = max(np.ptp(part.mesh.vertices, axis=0).max() for part in kit.parts)
    for surface, scan in subjects(scene, layout, longest):
        loop = Loop(kit.reference, Candidates.of(kit.parts, scan.size, device), Built.of(scan), kit.missing)
        guesses = loop.run(loop.fitter().search((0, 1) if scan.filmed else (0,), 5))
        return Solution(surface, loop, guesses, [float(part.pictured > 1) for part in guesses[0].parts])
    return None


def complete_from_picture(kit: Kit, scene: Scene, layout: Layout, settings: Settings, device: Device) -> Recognition:
    solved = solve(kit, scene, layout, "search", device)
    if solved is None:
        return Recognition(None, doubt="nothing in view is of the product's size")
    surface, loop, guesses = solved.surface, solved.loop, solved.guesses
    scan, missing = loop.built.scan, []
    for part, rivals in zip(guesses[0].parts, guesses[0].rivals, strict=True):
        candidate = loop.candidates.each[part.candidate]
        pose = rigid(part.pose[:3, :3], part.pose[:3, 3] * scan.size) @ inverse(candidate.T_part_box)
        missing.append(Placement(candidate.part, pose, part.pictured > 1, 0.5))
    return Recognition(scan.T_world_scan, surface, tuple(missing))
