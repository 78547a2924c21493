"""Reads a kit from a folder or from one CAD assembly file."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from part_completion.assembly.kit import METRES_PER, Kit, KitPart
from part_completion.assembly.kit_meshes import ASSEMBLY_SUFFIXES, MAX_FACES, MESH_SUFFIXES, read_mesh_file
from part_completion.assembly.kit_yaml import MAX_PARTS, KitOptions, read_options
from part_completion.geometry.kernel import together
from part_completion.geometry.poses import inverse
from part_completion.results import InputError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def read_kit(path: Path) -> Kit:
    try:
        if path.is_dir():
            return _read_folder(path)
        if not path.exists():
            raise InputError(f"kit {path} does not exist")
        if path.suffix.lower() not in ASSEMBLY_SUFFIXES:
            raise InputError(f"kit {path} is neither a folder nor a STEP, glTF or 3MF assembly")
        return _read_parts(path.stem, path.parent, [path], KitOptions(), split=True)
    except OSError as error:
        raise InputError(f"kit {path} cannot be read: {error}") from error


def frame_names(wanted: Sequence[str]) -> list[str]:
    """Names that are valid in TF, and unique. A name that needs no change is never given to another."""
    plain = [unicodedata.normalize("NFKD", name) for name in wanted]
    plain = ["".join(letter for letter in name if not unicodedata.combining(letter)) for name in plain]
    plain = [re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_") or "part" for name in plain]
    names, taken = [""] * len(plain), set[str]()
    for index in sorted(range(len(plain)), key=lambda index: plain[index] != wanted[index]):
        name, number = plain[index], 1
        while name in taken or (number > 1 and name in plain):
            number += 1
            name = f"{plain[index]}_{number}"
        names[index] = name
        taken.add(name)
    return names


def _read_folder(folder: Path) -> Kit:
    name, options = folder.resolve().name, read_options(folder / "kit.yaml")
    assemblies, pictures = _named(folder, "assembly", ASSEMBLY_SUFFIXES), _named(folder, "reference", PICTURE_SUFFIXES)
    if len(assemblies) + (folder / "assembly").is_dir() > 1:
        raise InputError(f"kit {folder} holds more than one assembly")
    if assemblies:
        return _read_parts(name, folder, assemblies, options, split=True)
    if (folder / "assembly").is_dir():
        return _read_parts(name, folder, _mesh_files(folder / "assembly"), options, split=False)
    if not pictures or not (folder / "parts").is_dir():
        raise InputError(f"kit {folder} needs assembly/, one assembly.* CAD file, or reference.png with parts/")
    from part_completion.assembly.picture.reference import Reference

    kit, reference = together(
        lambda: _read_parts(name, folder, _mesh_files(folder / "parts"), options, split=False, posed=False),
        lambda: Reference.load(pictures[0], next(iter(_named(folder, "mask", (".png",))), None)),
    )
    return replace(kit, reference=reference)


def _named(folder: Path, stem: str, suffixes: Sequence[str]) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.stem.lower() == stem and file.suffix.lower() in suffixes)


def _mesh_files(folder: Path) -> list[Path]:
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() in MESH_SUFFIXES and not f.name.startswith("."))
    if not files:
        raise InputError(f"{folder} holds no mesh ({', '.join(MESH_SUFFIXES)})")
    _check_count(len(files), folder)
    return files


def _check_count(count: int, where: Path) -> None:
    if count > MAX_PARTS:
        raise InputError(f"{where} holds {count} parts, past the limit of {MAX_PARTS}")


def _read_parts(
    name: str, root: Path, files: list[Path], options: KitOptions, *, split: bool, posed: bool = True
) -> Kit:
    """One part a file, or with `split`, one for each instance in it."""
    found, scales, faces = [], [], 0
    for file in files:
        content = read_mesh_file(file, options.units, MAX_FACES - faces)
        content = content if split else content.as_one_part(file.stem)
        _check_count(len(content.instances), file)
        found += [(file, instance) for instance in content.instances]
        faces += sum(len(instance.mesh.faces) for instance in content.instances)
        scales.append(content.metres_per_unit)
    if None in scales and any(scales):
        raise InputError(f"{files[scales.index(None)]} states no units, though other files do: set `units` in kit.yaml")

    names = frame_names([instance.name for _, instance in found])
    # kit.yaml may call a part by our name for it, by its own, or by its file's.
    known = {file.name: ours for (file, _), ours in zip(found, names, strict=True) if not split}
    known |= {instance.name: ours for (_, instance), ours in zip(found[::-1], names[::-1], strict=True)}
    known |= {ours: ours for ours in names}
    for given in (*options.parts, *options.order):
        if given not in known:
            raise InputError(f"{root / 'kit.yaml'} names {given!r}, which is not a part of the kit")
    order = tuple(known[given] for given in options.order)
    if len(set(order)) < len(order):
        raise InputError(f"{root / 'kit.yaml'}: order names a part twice")

    parts, chosen = [], {known[given]: part for given, part in options.parts.items()}
    for (file, instance), ours in zip(found, names, strict=True):
        part = KitPart(ours, file.relative_to(root).as_posix(), instance.mesh)
        T_instance_part = np.eye(4)
        if ours in chosen:
            if posed and chosen[ours].count > 1:
                raise InputError(f"{root / 'kit.yaml'}: {ours} has a count, but a CAD assembly lists each copy itself")
            T_instance_part = chosen[ours].frame.pose(METRES_PER[options.units] if options.units else scales[0] or 1)
            mesh = instance.mesh.moved(inverse(T_instance_part))
            part = replace(part, mesh=mesh, count=chosen[ours].count, symmetry=chosen[ours].turns())
        parts.append(replace(part, T_assembly_part=instance.T_file_instance @ T_instance_part) if posed else part)
    total = sum(part.count for part in parts)
    _check_count(total, root)
    if (options.missing or 0) > total:
        raise InputError(f"{root / 'kit.yaml'}: missing is {options.missing}, but the kit has {total} parts")
    own = next((units for units, metres in METRES_PER.items() if np.isclose(metres, scales[0] or 0)), "m")
    return Kit(name, tuple(parts), None, options.missing, order, options.units or (own if scales[0] else None))
