"""What each piece of picture-guided completion is worth: python -m benchmarks.picture CASES [--chairs WEIGHTS]

CASES is a folder that the acceptance benchmark's make_cases.py wrote for its `paper` track.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from rich.progress import track

from part_completion import Kit, Pipeline, Settings
from part_completion.assembly.network.proposer import Proposer
from part_completion.assembly.picture.search import recognition, solve
from part_completion.evaluation.assembly_scores import score_assembly
from part_completion.evaluation.truth import TruePart, Truth
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import box_around
from part_completion.messages.cloud_files import read_cloud
from part_completion.results import AssemblyResult, MissingPart
from part_completion.scene.detection import detect

FIGURES = "PA", "MA", "CCD", "placed"
OTHERS = " (all but chairs)"


def variants(chairs):
    """By name: the network, and whether its proposals are checked by rendering."""
    shipped = Proposer.load("", "cpu")
    found = {
        "Network": (shipped, False),
        "Network, without the picture": (replace(shipped, withheld="picture"), False),
        "Network, without the differential map": (replace(shipped, withheld="difference"), False),
        "Search": (None, True),
        "Both": (shipped, True),
    }
    return found | ({"Network trained on chairs" + OTHERS: (Proposer.load(chairs, "cpu"), False)} if chairs else {})


def read_truth(folder):
    facts = json.loads((folder / "truth.json").read_text())
    loaded = [trimesh.load(file, process=False) for file in sorted(folder.glob("*.ply"))]
    meshes = [Mesh(np.array(each.vertices), np.array(each.faces)) for each in loaded]
    missing = tuple(TruePart(str(index), meshes[index], np.eye(4)) for index in facts["missing"])
    return Truth(missing, tuple(m for i, m in enumerate(meshes) if i not in facts["missing"])), facts["category"]


def as_result(found):
    parts = []
    for each in found.missing:
        mesh, pose = each.part.mesh, found.T_world_assembly @ each.T_assembly_part
        shape = box_around(mesh.vertices, np.eye(3)), mesh.vertices, mesh.faces, mesh.moved(pose).vertices
        parts.append(MissingPart(each.part.name, each.part.file, pose, each.sure, each.score, *shape))
    return AssemblyResult("", "building", "", 0, missing=tuple(parts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--chairs", help="weights from `part-completion train assembly --category chair`")
    arguments = parser.parse_args()
    pipeline, tried = Pipeline(Settings(device="cpu")), variants(arguments.chairs)
    rows = defaultdict(lambda: defaultdict(list), {name: defaultdict(list) for name in tried})
    for case in track(sorted((arguments.cases / "cases").iterdir()), "Cases"):
        truth, category = read_truth(arguments.cases / "truth" / case.name)
        pipeline.set_cloud(*read_cloud(case / "partial.ply"))
        kit, scene = Kit.load(case / "kit"), pipeline.snapshot()
        for name, (proposer, checked) in tried.items():
            if category == "chair" and name.endswith(OTHERS):
                continue
            found = recognition(solve(kit, scene, detect(scene), proposer, checked), checked)
            samples = score_assembly(as_result(found), truth, cad=False)[0]
            for row in [name] + [name + OTHERS] * (name == "Network" and category != "chair"):
                for figure in FIGURES:
                    rows[row][figure] += samples.get(figure, [])
    print("| Method | Parts |", " | ".join(FIGURES), "|\n" + "|---" * (len(FIGURES) + 2) + "|")
    for name, row in rows.items():
        print(f"| {name} | {len(row['PA'])} |", " | ".join(f"{np.mean(row[figure]):.1f}" for figure in FIGURES), "|")


if __name__ == "__main__":
    main()
