"""Cases for the commands: the bundled chair, less two parts, as bags with their truth."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import wire

from part_completion import Kit
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import LEFT_OUT, Cell, around_chair


@cache
def frames():
    """Half a second apart, around the chair."""
    cell = Cell()
    return [replace(cell.film(view), stamp=wire.START + 500 * wire.MS * i) for i, view in enumerate(around_chair(6))]


def places():
    """T_world_part of each part that was left out."""
    parts = Kit.load(CAD_KIT).parts
    return {part.name: Cell().T_world_assembly @ part.T_assembly_part for part in parts if part.name in LEFT_OUT}


def write_case(root, name, poses=None):
    """Its truth is both a file and TF frames under `truth/`. `poses` gives a truth other than the right one."""
    case, poses = root / "cases" / name, poses or places()
    case.mkdir(parents=True)
    (case / "kit").symlink_to(CAD_KIT)
    links = [
        ("/tf", wire.tf("world", f"truth/{part}", pose, frame.stamp), frame.stamp)
        for frame in frames()
        for part, pose in poses.items()
    ]
    wire.write_bag(case / "bag", sorted([*wire.filmed(frames()), *links], key=lambda message: message[2]))
    write_truth(root, name, {"parts": [{"name": part, "pose": pose.tolist()} for part, pose in poses.items()]})
    return case


def write_truth(root, name, truth):
    (root / "truth").mkdir(exist_ok=True)
    (root / "truth" / f"{name}.json").write_text(json.dumps(truth))


def errors(answer):
    """Metres by which each sure part of a result.json misses a place that was left empty."""
    cell = Cell()
    return [cell.error(cell.meshes[part["name"]], np.array(part["pose"])) for part in answer["parts"] if part["sure"]]
