"""Results as JSON and PLY files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from part_completion.files import written
from part_completion.messages.cloud_files import write_cloud
from part_completion.results import AssemblyResult, Box, LoosePart, MissingPart, Result, SceneObject

VERSION = 1
Json = dict[str, Any]
_MISSING = np.array([255, 122, 26])


def write_answer(result: Result, file: Path, clouds: Path, **extra: Any) -> Json:
    """Write `result` to `file`, and its clouds to a folder beside it."""
    answer = answer_of(result, clouds.name) | extra
    file.unlink(missing_ok=True)  # an earlier answer must not be left pointing at the new clouds
    with written(clouds) as folder:
        folder.mkdir()
        for whole in result.objects:
            write_cloud(folder / f"{whole.name}.ply", whole.points, np.vstack([part.colours for part in whole.parts]))
            for part in whole.parts:
                write_cloud(folder / whole.name / f"{part.name}.ply", part.points, part.colours)
        for missing in result.assembly.missing if result.assembly else ():
            write_cloud(folder / "missing" / f"{missing.name}.ply", missing.points, _MISSING)
    write_json(file, answer)
    return answer


def write_json(file: Path, content: Json) -> None:
    with written(file) as draft:
        draft.write_text(json.dumps(content) + "\n", encoding="utf-8")


def answer_of(result: Result, clouds: str = "clouds") -> Json:
    assembly = result.assembly
    return {
        "version": VERSION,
        "frame": result.world,
        "stamp": int(result.stamp),
        "assembly": assembly and _assembly(assembly),
        "parts": [
            _kit_part(part) | {"sure": bool(part.sure), "cloud": f"{clouds}/missing/{part.name}.ply"}
            for part in (assembly.missing if assembly else ())
        ],
        "loose": [_kit_part(part) for part in (assembly.loose if assembly else ())],
        "objects": [_object(whole, clouds) for whole in result.objects],
    }


def _assembly(assembly: AssemblyResult) -> Json:
    pose, step = assembly.T_world_assembly, assembly.next_step
    return {
        "kit": assembly.kit,
        "state": assembly.state,
        "reason": assembly.reason,
        "units": assembly.units,
        "pose": None if pose is None else pose.tolist(),
        "part_states": assembly.part_states,
        "next_step": step and {"name": step.place.name, "approach": step.T_world_approach.tolist()},
    }


def _kit_part(part: MissingPart | LoosePart) -> Json:
    return {
        "name": part.name,
        "mesh": part.mesh,
        "pose": part.T_world_part.tolist(),
        "score": float(part.score),
        "covariance": part.covariance.tolist(),
    }


def _object(whole: SceneObject, clouds: str) -> Json:
    return {
        "name": whole.name,
        "category": whole.category,
        "score": float(whole.score),
        "pose": whole.T_world_object.tolist(),
        "box": _box(whole.box),
        "cloud": f"{clouds}/{whole.name}.ply",
        "parts": [
            {
                "name": part.name,
                "label": part.label,
                "score": float(part.score),
                "box": _box(part.box),
                "cloud": f"{clouds}/{whole.name}/{part.name}.ply",
            }
            for part in whole.parts
        ],
    }


def _box(box: Box) -> Json:
    return {"pose": box.T_world_box.tolist(), "size": box.size.tolist()}
