"""Follows the work on one assembly."""

from __future__ import annotations

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.geometry.kernel import Device
from part_completion.geometry.poses import box_around, transform
from part_completion.results import AssemblyResult, AssemblyState, MissingPart
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene
from part_completion.scene.sightings import FREE, Sightings
from part_completion.settings import Settings


class AssemblyFollower:
    def __init__(self, settings: Settings, device: Device) -> None:
        self._settings, self._device = settings, device
        self._last: tuple[tuple[Kit, int, int], AssemblyResult] | None = None

    def follow(self, kit: Kit, scene: Scene, layout: Layout) -> AssemblyResult:
        key = kit, scene.epoch, scene.stamp
        if self._last is None or self._last[0] != key:
            self._last = key, self._search(kit, scene, layout)
        return self._last[1]

    def current(self, kit: Kit, epoch: int) -> AssemblyResult:
        last = self._last
        return last[1] if last and last[0][:2] == (kit, epoch) else AssemblyResult(kit.name, "searching", "", 0)

    def contradicted(self, result: AssemblyResult, sightings: Sightings) -> bool:
        return len(result.points) > 0 and np.mean(sightings.states(result.points, 0.01) == FREE) > 0.2

    def _search(self, kit: Kit, scene: Scene, layout: Layout) -> AssemblyResult:
        if kit.reference is None:
            return AssemblyResult(kit.name, "searching", "CAD registration is not built yet.", scene.stamp)
        from part_completion.assembly.picture.search import complete_from_picture

        found = complete_from_picture(kit, scene, layout, self._settings, self._device)
        if found.T_world_assembly is None or found.built is None:
            return AssemblyResult(kit.name, "searching", found.doubt, scene.stamp, debug_image=found.debug_image)
        missing, uses = [], dict[str, int]()
        for each in found.missing:
            part, pose = each.part, found.T_world_assembly @ each.T_assembly_part
            uses[part.name] = uses.get(part.name, 0) + 1
            name = part.name if part.count == 1 else f"{part.name}_{uses[part.name]}"
            points = transform(pose, part.mesh.sample(2000, np.random.default_rng(0))[0])
            sure, box = each.sure and not found.doubt, box_around(points, pose[:3, :3])
            mesh = part.mesh
            missing.append(MissingPart(name, part.file, pose, sure, each.score, box, mesh.vertices, mesh.faces, points))
        unsure = found.doubt or not all(part.sure for part in missing)
        state: AssemblyState = "unsure" if unsure else "building" if missing else "finished"
        reason = found.doubt or f"{len(missing)} parts are missing."
        pose, points = found.T_world_assembly, found.built.points
        return AssemblyResult(kit.name, state, reason, scene.stamp, pose, tuple(missing), points, found.debug_image)
