"""A simulated robot that builds the chair from `next_step` alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.transform import Rotation

from part_completion.demo.cell import TRAY, Cell, around_chair, over_tray
from part_completion.geometry.poses import about_z, inverse, rigid
from part_completion.results import Array

if TYPE_CHECKING:
    from part_completion.ros.rig import Rig

EXCLUDE = "tool0 0.56 0.56 0.08"  # holds any of the parts, gripped flat in its middle
_FROM_ABOVE = np.diag([1.0, -1, -1])
_MAX_LOOKS = 4  # rounds of looking, before the robot gives up on a step
_REACH = 0.02  # metres by which the gripper may miss a part's middle


class Stuck(Exception):
    """The robot cannot go on."""


class Robot:
    def __init__(self, cell: Cell, rig: Rig) -> None:
        self._cell, self._rig = cell, rig

    def build(self) -> Iterator[str]:
        """Yields a caption at each thing worth seeing. The chair is pushed once, and the second part dropped once."""
        picks = 0
        while step := self.look():
            name, (pick, approach, place) = step
            yield f"next_step: {name}"
            T_world_tool = rigid(_FROM_ABOVE, pick[:3, 3])
            held, picks = self._grip(T_world_tool), picks + 1
            T_part_tool = inverse(pick) @ T_world_tool  # the one grasp offset
            T_tool_held = inverse(T_world_tool) @ self._cell.loose[held]
            lifted = rigid(None, (0, 0, 0.3)) @ T_world_tool
            route = [T_world_tool, lifted] + ([] if picks == 2 else [approach @ T_part_tool, place @ T_part_tool])
            for T_world_tool in _along(route):
                self._cell.loose[held] = T_world_tool @ T_tool_held
                yield f"carrying {name}"
            if picks == 2:
                self._cell.lay(held, TRAY + [-0.33, 0.1, 0], 0.7)
                yield f"{name} is dropped"
                continue
            self._rig.show(self._cell.film(T_world_tool), T_world_tool)
            self._cell.fit(held)
            yield f"{name} is fitted"
            if picks == 1:
                self._cell.T_world_assembly = rigid(about_z(-0.4), (0.08, -0.06, 0)) @ self._cell.T_world_assembly
                yield "the chair is pushed"
        yield "finished"

    def look(self) -> tuple[str, list[Array]] | None:
        """Look about until the next part's name and its three poses are known, or the product is finished."""
        for _ in range(_MAX_LOOKS):
            *views, last = over_tray() + around_chair(8)
            for T_world_tool in views:
                self._rig.show(self._cell.film(T_world_tool), T_world_tool)
            self._rig.complete(self._cell.film(last), last)
            step = self._rig.poses("next_step")
            if "pick" in step:
                return step["pick"][0], [step[role][1] for role in ("pick", "approach", "place")]
            if self._rig.status().get("state") == "finished":
                return None
        raise Stuck(f"no next step came: {self._rig.status()}")

    def _grip(self, T_world_tool: Array) -> str:
        for name, pose in self._cell.loose.items():
            if np.linalg.norm(pose[:3, 3] - T_world_tool[:3, 3]) < _REACH:
                return name
        raise Stuck("the gripper closed on nothing")


def _along(route: list[Array], steps: int = 4) -> Iterator[Array]:
    for start, end in zip(route, route[1:], strict=False):
        turn = Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec()
        for share in np.arange(1, steps + 1) / steps:
            rotation = Rotation.from_rotvec(share * turn).as_matrix() @ start[:3, :3]
            yield rigid(rotation, start[:3, 3] + share * (end[:3, 3] - start[:3, 3]))
