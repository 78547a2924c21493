"""What goes into the pipeline, and what comes out. Metres; `world` is the fixed frame."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
AssemblyState = Literal["searching", "unsure", "building", "finished"]
PartState = Literal["present", "missing", "unknown"]


class InputError(Exception):
    """Something that the user gave cannot be used. The message is one line and names the cause."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One depth image from an undistorted pinhole camera: x right, y down, z forward."""

    depth: Array  # (H, W) float32 metres along z, 0 where nothing was measured
    intrinsics: Array  # (3, 3)
    T_world_camera: Array = field(default_factory=lambda: np.eye(4))
    colour: Array | None = None  # (H, W, 3) uint8 RGB, aligned to `depth`
    stamp: int = 0  # nanoseconds
    world: str = "world"  # the fixed frame's name
    posed: bool = True  # False when `world` rides on the camera, so that a move of the camera goes unreported
    camera: str = ""  # tells apart several cameras that feed one map
    excluded: tuple[Box, ...] = ()  # what lies in these, such as a gripper and its load, only hides what is behind


@dataclass(frozen=True, eq=False)
class Box:
    """An oriented box, centred on its frame."""

    T_world_box: Array  # (4, 4)
    size: Array  # (3,)


@dataclass(frozen=True, eq=False)
class ObjectPart:
    """A semantic part of an object. Its TF frame, `<object>/<name>`, is its box's."""

    name: str  # unique in the object
    label: str
    score: float
    box: Box
    points: Array  # (N, 3) the completed surface, in the world
    observed: Array  # (N,) bool: seen by the camera, not completed
    colours: Array  # (N, 3) uint8


@dataclass(frozen=True, eq=False)
class SceneObject:
    """A detected object. Its parts hold all of its points."""

    id: int  # stays with the object, and is never given to another
    category: str
    score: float
    T_world_object: Array  # on its support, x to its front, z up
    box: Box
    parts: tuple[ObjectPart, ...]
    stamp: int  # when it was last seen

    @property
    def name(self) -> str:
        return f"object_{self.id}"

    @property
    def points(self) -> Array:
        return np.vstack([part.points for part in self.parts])


@dataclass(frozen=True, eq=False)
class MissingPart:
    """A kit part, and where it belongs. A robot may act on it only when it is `sure`."""

    name: str  # unique in the kit, and valid in a TF frame's name
    mesh: str  # its file, relative to the kit
    T_world_part: Array
    sure: bool
    score: float  # 0 to 1
    box: Box
    vertices: Array  # (V, 3) in the part's frame
    faces: Array  # (F, 3)
    points: Array  # (N, 3) on its surface, in the world
    covariance: Array = field(default_factory=lambda: np.zeros((6, 6)))  # of x, y, z and turns about the world's axes
    stamp: int | None = None  # when its place was last seen empty; None if that is the assembly's stamp


@dataclass(frozen=True, eq=False)
class LoosePart:
    """A missing part, found lying about. Picked here and placed at its `MissingPart` with one grasp, it fits."""

    name: str  # that of its `MissingPart`
    mesh: str
    T_world_part: Array
    score: float
    box: Box
    stamp: int  # when it was last seen
    covariance: Array = field(default_factory=lambda: np.zeros((6, 6)))


@dataclass(frozen=True, eq=False)
class NextStep:
    """The part to fit next. It moves in a straight line from `T_world_approach` to `place`."""

    place: MissingPart
    T_world_approach: Array
    pick: LoosePart | None  # None while the part has not been found


@dataclass(frozen=True, eq=False)
class AssemblyResult:
    """What the assembly in view lacks."""

    kit: str
    state: AssemblyState
    reason: str  # why it is in that state, in a sentence
    stamp: int  # when the assembly was last seen
    T_world_assembly: Array | None = None  # None until the assembly is recognised
    missing: tuple[MissingPart, ...] = ()  # in assembly order, unsure guesses included
    points: Array = field(default_factory=lambda: np.empty((0, 3)))  # what is built, as scanned
    debug_image: Array | None = None  # (H, W, 3) uint8 RGB: the reference, the differential map, the answer
    loose: tuple[LoosePart, ...] = ()  # sure ones only
    next_step: NextStep | None = None  # None unless sure
    part_states: dict[str, PartState] = field(default_factory=dict)  # by name
    units: str = "m"  # those in which the kit's files were read


@dataclass(frozen=True, eq=False)
class Result:
    """Everything known about the scene after the frame at `stamp`."""

    world: str
    stamp: int
    objects: tuple[SceneObject, ...] = ()
    assembly: AssemblyResult | None = None  # None without a kit
