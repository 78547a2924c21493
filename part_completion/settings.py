"""Each setting, declared once. ROS parameters, command-line flags and the docs derive from this."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", description="Where networks and kernels run.")
    camera: str = Field(default="auto", description="A driver preset, or `auto` to find the one depth stream.")
    target_frame: str = Field(default="", description="The fixed frame. Unset, it is the root of the camera's TF tree.")
    voxel_size: float = Field(default=0.015, ge=0.002, le=0.1, description="Spacing of the room's map, in metres.")
    max_range: float = Field(default=6.0, gt=0, le=30, description="Depth beyond this many metres is not mapped.")
    max_age: float = Field(default=60.0, gt=0, description="Seconds for which a result stays while it is unseen.")
    weights: str = Field(default="", description="Semantic network weights (safetensors). Unset, the shipped ones.")
