"""Which poses a result publishes, and under which names. Nothing unsure passes through here."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

import numpy as np

from part_completion.geometry.poses import inverse
from part_completion.results import Array, Box, LoosePart, MissingPart, Result


@dataclass(frozen=True, eq=False)
class Detection:
    id: str
    class_id: str
    score: float
    T_world_frame: Array
    box: Box
    stamp: int  # when it was last seen
    covariance: Array = field(default_factory=lambda: np.zeros((6, 6)))


def is_ours(frame: str, prefix: str) -> bool:
    """Whether `links` could give a frame this name."""
    return re.fullmatch(rf"/?{re.escape(prefix)}((object_\d+|assembly)(/.+)?|loose/.+)", frame) is not None


def objects(result: Result, prefix: str) -> list[Detection]:
    return [Detection(prefix + o.name, o.category, o.score, o.T_world_object, o.box, o.stamp) for o in result.objects]


def parts(result: Result, prefix: str) -> list[Detection]:
    return [
        Detection(
            f"{prefix}{whole.name}/{part.name}", part.label, part.score, part.box.T_world_box, part.box, whole.stamp
        )
        for whole in result.objects
        for part in whole.parts
    ]


def sure_parts(result: Result) -> list[MissingPart]:
    return [part for part in result.assembly.missing if part.sure] if result.assembly else []


def missing_parts(result: Result, prefix: str) -> list[Detection]:
    if result.assembly is None:
        return []
    return [
        _kit_part(f"{prefix}assembly/{part.name}", part, part.stamp or result.assembly.stamp)
        for part in sure_parts(result)
    ]


def loose_parts(result: Result, prefix: str) -> list[Detection]:
    loose = result.assembly.loose if result.assembly else ()
    return [_kit_part(f"{prefix}loose/{part.name}", part, part.stamp) for part in loose]


def next_step(result: Result, prefix: str) -> list[Detection]:
    """Named for their roles, and so without the prefix."""
    if result.assembly is None or (step := result.assembly.next_step) is None or not step.place.sure:
        return []
    place = _kit_part("place", step.place, step.place.stamp or result.assembly.stamp)
    box = Box(step.T_world_approach @ inverse(place.T_world_frame) @ place.box.T_world_box, place.box.size)
    approach = replace(place, id="approach", T_world_frame=step.T_world_approach, box=box)
    return ([] if step.pick is None else [_kit_part("pick", step.pick, step.pick.stamp)]) + [approach, place]


def links(result: Result, prefix: str) -> list[tuple[str, str, Array]]:
    """The TF tree, as (parent, child, T_parent_child)."""
    roots = {each.id: each.T_world_frame for each in objects(result, prefix) + loose_parts(result, prefix)}
    assembly, missing = result.assembly, missing_parts(result, prefix)
    if assembly and assembly.T_world_assembly is not None and (missing or assembly.state in ("building", "finished")):
        roots[f"{prefix}assembly"] = assembly.T_world_assembly
    tree = [(result.world, name, pose) for name, pose in roots.items()]
    for each in parts(result, prefix) + missing:
        parent = each.id.rpartition("/")[0]
        tree.append((parent, each.id, inverse(roots[parent]) @ each.T_world_frame))
    return tree


def _kit_part(name: str, part: MissingPart | LoosePart, stamp: int) -> Detection:
    return Detection(name, part.name, part.score, part.T_world_part, part.box, stamp, part.covariance)
