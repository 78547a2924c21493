"""What the demo shows: the chair completed from its CAD, and then built part by part."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from part_completion.assembly.kit import Kit
from part_completion.demo import CAD_KIT
from part_completion.demo.animation import Animation
from part_completion.demo.cell import LEFT_OUT, T_TOOL_CAMERA, Cell, around_chair
from part_completion.demo.robot import EXCLUDE, Robot
from part_completion.evaluation.picture import draw_result
from part_completion.files import written
from part_completion.geometry.mesh import Mesh
from part_completion.messages.outgoing.frames import links, sure_parts
from part_completion.pipeline import Pipeline
from part_completion.results import Array, Result
from part_completion.settings import Settings

_VIEWS = 12
_PATIENT = {"max_age": 3600, "timeout": 600}  # a first run compiles the kernels, and machines may be slow


def complete_over_ros(device: str, picture: Path) -> None:
    from part_completion.ros.rig import Rig, running_nodes

    cell = Cell()
    print(f"Filming a chair without its {' and '.join(LEFT_OUT)}. The nodes get its CAD.")
    with running_nodes(kit=str(CAD_KIT), device=device, **_PATIENT) as nodes, Rig(T_TOOL_CAMERA) as rig:
        *views, last = around_chair(_VIEWS)
        for T_world_tool in views:
            rig.show(cell.film(T_world_tool), T_world_tool)
        rig.complete(cell.film(last), last)
        result = nodes.worker.answer.result
    print("A listener received these TF frames:")
    _print_frames([(parent, child, pose) for child, (parent, pose) in rig.frames().items()])
    _conclude(cell, nodes.worker.pipeline, result, picture)


def complete_directly(device: str, picture: Path) -> None:
    cell, pipeline = Cell(), Pipeline(Settings.model_validate({"device": device}), Kit.load(CAD_KIT))
    for index, T_world_tool in enumerate(around_chair(_VIEWS)):
        pipeline.add(replace(cell.film(T_world_tool), stamp=index * 10**9))
    result = pipeline.complete()
    print("There is no rclpy here, so the scene went through Pipeline directly. The nodes would send these TF frames:")
    _print_frames(links(result, ""))
    _conclude(cell, pipeline, result, picture)


def build_over_ros(device: str, gif: Path) -> None:
    from part_completion.ros.rig import Rig, running_nodes

    cell = Cell(("leg_1", "rail", "backrest"), lying=True)
    animation = Animation(cell)
    print("\nNow a robot builds the chair from next_step:")
    with running_nodes(kit=str(CAD_KIT), device=device, exclude=EXCLUDE, **_PATIENT), Rig(T_TOOL_CAMERA) as rig:
        for caption in Robot(cell, rig).build():
            animation.add(caption, list(rig.poses("missing_parts").values()), rig.poses("next_step"))
            if not caption.startswith("carrying"):
                print(f"  {caption}")
    animation.save(gif)
    print(f"Every part is within {1000 * cell.worst_fit():.1f} mm of its place. Wrote {gif}")


def _print_frames(tree: list[tuple[str, str, Array]]) -> None:
    for parent, child, pose in sorted(tree, key=lambda link: link[1]):
        print(f"  {child:<26} in {parent:<10} at {' '.join(f'{x:+.3f}' for x in np.round(pose[:3, 3], 3) + 0.0)} m")


def _conclude(cell: Cell, pipeline: Pipeline, result: Result, picture: Path) -> None:
    assert result.assembly
    print(f"{result.assembly.state}: {result.assembly.reason}")
    for part in sure_parts(result):
        error = cell.error(Mesh(part.vertices, part.faces), part.T_world_part)
        print(f"  assembly/{part.name} is {1000 * error:.1f} mm from where the simulation left it out")
    with written(picture) as draft:
        Image.fromarray(draw_result(pipeline.snapshot(), result)).save(draft)
    print(f"Wrote {picture}")
