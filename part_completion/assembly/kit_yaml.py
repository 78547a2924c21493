"""What `kit.yaml` may say."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from scipy.spatial.transform import Rotation

from part_completion.geometry.poses import rigid, unit
from part_completion.results import Array, InputError

MAX_PARTS = 500
MAX_YAML_BYTES = 200_000
_ANY_ANGLE = 72  # turns that stand for a round part's

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Vector = tuple[Coordinate, Coordinate, Coordinate]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PartFrame(_Section):
    """The part's frame in its file's frame, as in URDF: the file's units, and radians."""

    xyz: Vector = (0, 0, 0)
    rpy: Vector = (0, 0, 0)

    def pose(self, metres_per_unit: float) -> Array:
        return rigid(Rotation.from_euler("xyz", self.rpy).as_matrix(), np.multiply(self.xyz, metres_per_unit))


class Axis(_Section):
    """The part fits equally in `order` turns about `axis`, in the part's frame; 0 is any angle."""

    axis: Vector
    order: int = Field(default=0, ge=0, le=360)

    @field_validator("axis")
    @classmethod
    def _has_direction(cls, axis: Vector) -> Vector:
        if np.linalg.norm(axis) < 1e-6:
            raise ValueError("it has no direction")
        return axis


class PartOptions(_Section):
    count: int = Field(default=1, ge=1, le=MAX_PARTS)
    frame: PartFrame = PartFrame()
    symmetry: Literal["auto", "none"] | Axis = "auto"

    def turns(self) -> Array | None:
        if isinstance(self.symmetry, str):
            return None if self.symmetry == "auto" else np.eye(3)[None]
        angles = np.linspace(0, 2 * np.pi, self.symmetry.order or _ANY_ANGLE, endpoint=False)
        return Rotation.from_rotvec(angles[:, None] * unit(self.symmetry.axis)).as_matrix()


class KitOptions(_Section):
    version: int = Field(default=1, ge=1, le=1)
    units: Literal["m", "cm", "mm", "in"] | None = None
    missing: int | None = Field(default=None, ge=0, le=MAX_PARTS)
    order: list[str] = Field(default=[], max_length=MAX_PARTS)
    parts: dict[str, PartOptions] = Field(default={}, max_length=MAX_PARTS)

    @field_validator("units", mode="before")
    @classmethod
    def _abbreviated(cls, units: object) -> object:
        return "in" if units in ("inch", "inches") else units


def read_options(file: Path) -> KitOptions:
    if not file.is_file():
        return KitOptions()
    if file.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_YAML_BYTES} bytes")
    try:
        # Every scalar stays text until pydantic types it, or parts named `010` and `no` would become 8 and False.
        return KitOptions.model_validate(yaml.load(file.read_bytes(), yaml.BaseLoader) or {})
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = " ".join(".".join(map(str, first["loc"])).split()) or "its top level"
        raise InputError(f"{file}: {where}: {first['msg']}") from None
