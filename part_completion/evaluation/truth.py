"""The right answer to a case: from a file in the answers' form, or from TF frames in its bag."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from part_completion.assembly.kit import Kit, KitPart
from part_completion.evaluation.answers import VERSION, Json
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse
from part_completion.messages.fields import SECOND, BadFrame, stamp_of
from part_completion.messages.storage import TF, Bag
from part_completion.messages.transforms import TransformBuffer
from part_completion.results import Array, InputError, Result

_SURFACE_SAMPLES = 60_000


@dataclass(frozen=True, eq=False)
class TruePart:
    name: str
    mesh: Mesh  # in the world
    T_world_part: Array


@dataclass(frozen=True, eq=False)
class TrueObject:
    category: str
    points: Array  # on its whole surface, in the world
    T_world_object: Array  # its grid's axes


@dataclass(frozen=True, eq=False)
class Truth:
    missing: tuple[TruePart, ...] = ()
    built: tuple[Mesh, ...] = ()  # in the world; empty if that is not known
    loose: tuple[TruePart, ...] = ()
    objects: tuple[TrueObject, ...] = ()


class FileTruth:
    """One truth for the whole of a case."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._truth: Truth | None = None

    def at(self, result: Result, kit: Kit | None) -> Truth:
        if self._truth is None:
            try:
                self._truth = self._read(json.loads(self._file.read_text(encoding="utf-8-sig")), kit)
            except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
                raise InputError(f"{self._file} is no truth in the answers' form: {error!r}") from None
        return self._truth

    def _read(self, content: Json, kit: Kit | None) -> Truth:
        if content.get("version", VERSION) > VERSION:
            raise ValueError(f"its format is version {content['version']}")
        missing, built, loose = (
            tuple(self._part(entry, kit) for entry in content.get(key, ())) for key in ("parts", "built", "loose")
        )
        objects = tuple(self._object(entry) for entry in content.get("objects", ()))
        return Truth(missing, tuple(part.mesh for part in built) or _rest(kit, missing), loose, objects)

    def _part(self, entry: Json, kit: Kit | None) -> TruePart:
        """A kit's part by its name or its file; else a mesh beside the truth."""
        parts = kit.parts if kit else ()
        known = [part for part in parts if part.name == entry.get("name")]
        known += [part for part in parts if part.file == entry.get("mesh")]
        if known:
            return _placed(known[0], _pose(entry))
        mesh = self._mesh(entry["mesh"]).moved(_pose(entry))
        return TruePart(entry.get("name", Path(entry["mesh"]).stem), mesh, _pose(entry))

    def _object(self, entry: Json) -> TrueObject:
        if "mesh" in entry:
            points = self._mesh(entry["mesh"]).sample(_SURFACE_SAMPLES, np.random.default_rng(0))[0]
        else:
            points = np.asarray(trimesh.load(self._file.parent / entry["cloud"]).vertices)  # type: ignore[attr-defined]
        return TrueObject(entry["category"], points, _pose(entry))

    def _mesh(self, name: str) -> Mesh:
        mesh = trimesh.load_mesh(self._file.parent / name, process=False)
        return Mesh(np.asarray(mesh.vertices), np.asarray(mesh.faces))


class TfTruth:
    """`PREFIXname` is where a part belongs, for as long as it is missing, and `PREFIXloose/name` where it lies."""

    def __init__(self, bag: Path, prefix: str) -> None:
        self._prefix, self._buffer, self._read_to = prefix.lstrip("/"), TransformBuffer(), -1
        self._stamps = self._read(bag)

    def at(self, result: Result, kit: Kit | None) -> Truth:
        while self._read_to <= result.stamp + SECOND and (stamp := next(self._stamps, None)) is not None:
            self._read_to = stamp
        if kit is None:
            raise InputError("truth from TF places a kit's parts, and the case has no kit")
        missing, loose = (tuple(self._parts(prefix, result, kit)) for prefix in (self._prefix, f"{self._prefix}loose/"))
        if not any(name.startswith(self._prefix) for name in self._buffer.frames()):
            raise InputError(f"no TF frame in the bag starts with {self._prefix!r}")
        return Truth(missing, _rest(kit, missing), loose)

    def _parts(self, prefix: str, result: Result, kit: Kit) -> Iterator[TruePart]:
        for part in kit.parts:
            if (frame := prefix + part.name) in self._buffer.frames():
                if self._buffer.ancestry(frame)[-1] != self._buffer.ancestry(result.world)[-1]:
                    raise InputError(f"no TF joins the truth {frame!r} and the fixed frame {result.world!r}")
                with suppress(BadFrame):  # not sent at that time
                    yield _placed(part, self._buffer.lookup(result.world, frame, result.stamp))

    def _read(self, path: Path) -> Iterator[int]:
        """Fills the buffer, and yields how far in time it has come."""
        with Bag(path, report=lambda _: None) as bag:
            for topic, _, message in bag.messages([name for name, kind in bag.topics.items() if kind == TF]):
                if message is not None:
                    self._buffer.add(message, static := topic.endswith("_static"))
                    if message.transforms and not static:
                        yield stamp_of(message.transforms[0])


def _pose(entry: Json) -> Array:
    pose = np.array(entry.get("pose", np.eye(4)), float).reshape(4, 4)
    if not (np.allclose(pose @ inverse(pose), np.eye(4), atol=1e-3) and np.linalg.det(pose) > 0):
        raise ValueError("a pose is not a rotation and a translation")
    return pose


def _placed(part: KitPart, pose: Array) -> TruePart:
    return TruePart(part.name, part.mesh.moved(pose), pose)


def _rest(kit: Kit | None, missing: tuple[TruePart, ...]) -> tuple[Mesh, ...]:
    """What is built, where a CAD kit tells it."""
    poses = {part.name: part.T_assembly_part for part in kit.parts if part.T_assembly_part is not None} if kit else {}
    if kit is None or not missing or any(part.name not in poses for part in missing):
        return ()
    T_world_assembly = missing[0].T_world_part @ inverse(poses[missing[0].name])
    absent = {part.name for part in missing}
    return tuple(part.mesh.moved(T_world_assembly @ poses[part.name]) for part in kit.parts if part.name not in absent)
