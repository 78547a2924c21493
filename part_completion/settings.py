"""Each setting, declared once. ROS parameters, command-line flags and the docs derive from this."""

from __future__ import annotations

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", description="Where networks and kernels run.")
    camera: str = Field(
        default="auto",
        description="A driver preset, a depth or cloud topic, or `auto` to find the one. Commas separate several.",
    )
    colour_topic: str = Field(default="", description="Each camera's colour images, or `none`. Unset, they are found.")
    info_topic: str = Field(default="", description="Each camera's depth CameraInfo. Unset, the one beside the images.")
    intrinsics: str = Field(default="", description="`fx fy cx cy` of each camera's depth, in place of its CameraInfo.")
    optical_frame: str = Field(default="", description="Each camera's optical TF frame, if its images name another.")
    lens: Literal["auto", "raw", "rectified"] = Field(
        default="auto", description="Whether images are distorted. `auto` takes topics named `rect` as rectified."
    )
    depth_scale: float = Field(default=0.001, gt=0, le=1, description="Metres in one step of 16-bit depth.")
    time_offset: float = Field(default=0.0, ge=-1e9, le=1e9, description="Seconds added to the images' stamps.")
    max_wait: float = Field(default=0.5, ge=0, le=5, description="Seconds for which an image waits for its TF.")
    max_speed: float = Field(
        default=0.3, gt=0, description="Frames are not fused while the camera's m/s and rad/s add up to more."
    )
    exclude: str = Field(
        default="",
        description="Boxes that ride on TF frames and are never mapped: `tool0 SX SY SZ [X Y Z]`, commas between.",
    )
    target_frame: str = Field(default="", description="The fixed frame. Unset, it is the root of the camera's TF tree.")
    frame_prefix: str = Field(default="", description="Put before the names of our TF frames, as in `robot_1/`.")
    voxel_size: float = Field(default=0.015, ge=0.002, le=0.1, description="Spacing of the room's map, in metres.")
    max_range: float = Field(default=6.0, gt=0, le=30, description="Depth beyond this many metres is not mapped.")
    view_tolerance: float = Field(
        default=0.005, gt=0, description="Metres by which views may disagree before no pose is called sure."
    )
    workspace: str = Field(
        default="", description="`X Y Z X Y Z`: two corners, in the fixed frame, of where the assembly is looked for."
    )
    max_age: float = Field(default=60.0, gt=0, description="Seconds for which a result stays while it is unseen.")
    timeout: float = Field(default=30.0, gt=0, description="Seconds after which the `complete` service fails.")
    weights: str = Field(default="", description="Semantic network weights (safetensors). Unset, the shipped ones.")
    method: Literal["both", "search", "network"] = Field(
        default="both", description="How a picture kit is completed. `network` alone calls nothing sure."
    )
    sure_chance: float = Field(
        default=0.95,
        ge=0.5,
        le=1,
        description="With a picture kit, the chance of being placed from which a part is sure.",
    )
    cloud_sure_chance: float = Field(
        default=0.85, ge=0.5, le=1, description="The same, in its stead, for a cloud that comes with no camera."
    )
    assembly_weights: str = Field(default="", description="Assembly network weights. Unset, the shipped ones.")

    @field_validator("intrinsics")
    @classmethod
    def _check_intrinsics(cls, text: str) -> str:
        for entry in filter(None, entries(text)):
            values = numbers(entry)
            if len(values) != 4 or min(values[:2]) <= 0:
                raise ValueError("give `fx fy cx cy` in pixels, with spaces between")
        return text

    @field_validator("workspace")
    @classmethod
    def _check_workspace(cls, text: str) -> str:
        if len(numbers(text)) not in (0, 6):
            raise ValueError("give two opposite corners in metres, as in `0.3 -0.5 0 1.1 0.5 1`")
        return text

    @field_validator("exclude")
    @classmethod
    def _check_exclude(cls, text: str) -> str:
        volumes(text)
        return text


def entries(text: str) -> list[str]:
    """The comma-separated entries of a setting."""
    return [entry.strip() for entry in text.split(",")]


def numbers(text: str) -> list[float]:
    values = [float(word) for word in text.split()]
    if not all(map(math.isfinite, values)):
        raise ValueError("numbers must be finite")
    return values


def volumes(exclude: str) -> list[tuple[str, list[float], list[float]]]:
    """The TF frame, the size and the centre of each box in `Settings.exclude`."""
    found = []
    for entry in filter(None, entries(exclude)):
        frame, _, rest = entry.partition(" ")
        values = numbers(rest)
        if len(values) not in (3, 6) or min(values[:3]) <= 0:
            raise ValueError("give a TF frame, a size and optionally a centre, as in `tool0 0.2 0.2 0.3 0 0 0.1`")
        found.append((frame.lstrip("/"), values[:3], values[3:] or [0.0, 0.0, 0.0]))
    return found
