"""Users' own labelled objects: PartNet, or folders of meshes named for their parts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.results import InputError
from part_completion.semantic.taxonomy import CATEGORIES, OTHER, part_types
from part_completion.synthetic.product import Part, Product, Workshop
from part_completion.training.samples import Source, generated
from part_completion.training.scans import vary

_MESHES = (".ply", ".obj", ".stl", ".off", ".glb")
_GENERATED = 0.25  # share of the samples: the network must still know `other`, and the categories that a user lacks
# PartNet's categories, each with ours and a usual length in metres: its shapes have no scale.
_PARTNET = {
    "Chair": ("chair", 0.9),
    "Table": ("table", 1.15),
    "StorageFurniture": ("cabinet", 1.3),
    "Bed": ("bed", 2.1),
    "TrashCan": ("bin", 0.6),
}
# PartNet's y is up, and its shapes face z.
_FROM_PARTNET = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
# The nodes of PartNet's hierarchies that are our labels. A mesh takes the deepest on its path.
_NODES = {
    "chair": {
        **{"chair_seat": "seat", "chair_back": "back", "chair_head": "back", "chair_arm": "left_arm"},
        **{"regular_leg_base": "leg", "foot_base": "leg", "bar_stretcher": "stretcher", "runner": "stretcher"},
        **{"star_leg_base": "star_base", "pedestal_base": "surface_base", "surface_base": "surface_base"},
    },
    "table": {
        **{"tabletop": "top", "tabletop_frame": "top_frame", "glass": "glass", "tabletop_connector": "connector"},
        **{"central_support": "connector", "leg": "leg", "foot": "leg", "pedestal": "bottom_panel", "shelf": "shelf"},
        **{"bar_stretcher": "stretcher", "circular_stretcher": "stretcher", "runner": "stretcher", "caster": "caster"},
        **{"vertical_side_panel": "side_panel", "bottom_panel": "bottom_panel", "drawer": "drawer"},
        **{"back_panel": "board", "vertical_front_panel": "board", "vertical_divider_panel": "board"},
    },
    "cabinet": {
        **{"cabinet_frame": "frame", "cabinet_base": "base", "cabinet_door": "door", "drawer": "drawer"},
        **{"shelf": "shelf", "countertop": "countertop", "chest_box": "chest_box"},
    },
    "bed": {
        **{"bed_frame_base": "frame_base", "bed_post": "frame_base", "bed_sleep_area": "sleep_area"},
        **{"bed_frame_horizontal_surface": "horizontal_surface", "bed_side_surface": "side_surface"},
        "headboard": "side_surface",
    },
    "bin": {
        **{"container": "container", "container_bottom": "bottom", "container_box": "box", "cover": "cover"},
        **{"base": "base", "outside_frame": "outer_frame"},
    },
}


def folder_source(root: Path) -> Source:
    """Draws from `root/ID/result.json` (PartNet) and `root/CATEGORY/OBJECT/LABEL.ply`, and from the generator."""
    folders = [file.parent for file in sorted(root.glob("*/result.json")) if _partnet_category(file.parent) in _PARTNET]
    for category in CATEGORIES:
        for folder in sorted(each for each in (root / category).glob("*") if each.is_dir()):
            _labelled_files(folder)  # refuse a wrong name now, not hours in
            folders.append(folder)
    if not folders:
        raise InputError(
            f"{root} holds neither PartNet's furniture (ID/result.json) nor CATEGORY/OBJECT/LABEL.ply, "
            f"with a category among {', '.join(CATEGORIES)}"
        )

    def draw(rng: np.random.Generator) -> Product:
        shop = Workshop(rng)
        return generated(rng) if shop.chance(_GENERATED) else vary(read_product(shop.pick(folders)), shop)

    return draw


@lru_cache(64)
def read_product(folder: Path) -> Product:
    """The object in a folder of either kind, stood on the origin."""
    if (folder / "result.json").exists():
        category, parts = _read_partnet(folder)
    else:
        category, parts = folder.parent.name, [Part(label, _read_mesh(file)) for label, file in _labelled_files(folder)]
    corners = np.vstack([part.mesh.vertices for part in parts])
    low, high = corners.min(axis=0), corners.max(axis=0)
    if not 0.1 <= (high - low).max() <= 4:
        raise InputError(f"{folder} is {(high - low).max():.4g} m long: meshes for training must be in metres")
    foot = np.append((low + high)[:2] / 2, low[2])
    return Product(
        category, tuple(Part(part.label, Mesh(part.mesh.vertices - foot, part.mesh.faces)) for part in parts)
    )


def _labelled_files(folder: Path) -> list[tuple[str, Path]]:
    labels = part_types(folder.parent.name)
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in _MESHES]
    named = [(re.sub(r"[_ -]*\d+$", "", file.stem.lower()), file) for file in files]
    if not named:
        raise InputError(f"{folder} holds no mesh ({', '.join(_MESHES)})")
    for label, file in named:
        if label not in labels:
            raise InputError(f"{file} is not named for a part of a {folder.parent.name}: {', '.join(labels)}")
    return named


def _read_mesh(file: Path) -> Mesh:
    import trimesh  # a bare training host needs it for users' files alone

    try:
        mesh: Any = trimesh.load(file, force="mesh", process=False)
    except Exception as error:  # each of trimesh's readers raises its own
        raise InputError(f"{file} cannot be read as a mesh: {error}") from error
    if len(mesh.faces) == 0 or not np.isfinite(mesh.vertices).all():
        raise InputError(f"{file} has no faces, or coordinates that are not numbers")
    return Mesh(np.array(mesh.vertices), np.array(mesh.faces))


def _partnet_category(folder: Path) -> str:
    try:
        return str(json.loads((folder / "meta.json").read_text())["model_cat"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'meta.json'} does not give PartNet's model_cat") from error


def _read_partnet(folder: Path) -> tuple[str, list[Part]]:
    category, length = _PARTNET[_partnet_category(folder)]
    merged = folder / "result_after_merging.json"
    tree = merged if merged.exists() else folder / "result.json"
    try:
        leaves = list(_leaves(json.loads(tree.read_text())[0], _NODES[category], OTHER))
        meshes = [Mesh.joined([_read_mesh(folder / "objs" / f"{name}.obj") for name in names]) for _, names in leaves]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{tree} is not a PartNet hierarchy") from error
    scale = length / np.ptp(Mesh.joined(meshes).vertices, axis=0).max()
    parts = []
    for (label, _), mesh in zip(leaves, meshes, strict=True):
        vertices = scale * mesh.vertices @ _FROM_PARTNET.T
        on_the_right = label == "left_arm" and vertices[:, 1].mean() < 0
        parts.append(Part("right_arm" if on_the_right else label, Mesh(vertices, mesh.faces)))
    if category == "cabinet" and not {"door", "drawer", "chest_box"} & {part.label for part in parts}:
        category = "bookshelf"
    return category, parts


def _leaves(node: dict[str, Any], labels: dict[str, str], label: str) -> Iterator[tuple[str, list[str]]]:
    label = labels.get(node["name"], label)
    if not node.get("children"):
        yield label, node["objs"]
    for child in node.get("children", []):
        yield from _leaves(child, labels, label)
