"""One depth message, with its calibration, colour and pose, to a Frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from part_completion.messages.calibration import Lens, aligned_colour
from part_completion.messages.clouds import decode_cloud, view_of
from part_completion.messages.discovery import CLOUD, Camera
from part_completion.messages.fields import BadFrame, Message
from part_completion.messages.images import decode_colour, decode_depth
from part_completion.results import Array, Box, Frame
from part_completion.settings import Settings

_PLAUSIBLE = 0.03, 60.0  # metres, for the median depth


@dataclass(frozen=True, eq=False)
class Capture:
    """All that a Frame is made from. Gathering it is quick; decoding it is not."""

    camera: Camera
    depth: Message
    depth_info: Message | None
    colour: Message | None
    colour_info: Message | None
    T_colour_depth: Array
    stamp: int
    world: str
    sensor: str
    T_world_sensor: Array
    posed: bool
    excluded: tuple[Box, ...]

    def decode(self, settings: Settings, warn: Callable[[BadFrame], None]) -> Frame:
        """Raises BadFrame for bad depth. Bad colour only goes to `warn`: the geometry does not need it."""
        view = view_of(*decode_cloud(self.depth)) if self.camera.depth_type == CLOUD else self._view(settings, warn)
        _check_plausible(view.depth)
        pose = self.T_world_sensor @ view.T_world_camera
        placed = replace(view, T_world_camera=pose, world=self.world, posed=self.posed, excluded=self.excluded)
        return replace(placed, stamp=self.stamp, camera=self.sensor)

    def _view(self, settings: Settings, warn: Callable[[BadFrame], None]) -> Frame:
        depth, given = decode_depth(self.depth, settings.depth_scale), self.camera.intrinsics
        if given:
            lens = Lens(*given[:4])  # type: ignore[arg-type]
        else:
            lens = Lens.of(self.depth_info, depth.shape, _rectified(self.camera.depth, settings))
        depth, colour = lens.undistorted(depth), None
        if self.colour is not None:
            try:
                colour = self._colour(depth, lens, settings)
            except BadFrame as error:
                warn(error)
        return Frame(depth, lens.intrinsics, colour=colour)

    def _colour(self, depth: Array, depth_lens: Lens, settings: Settings) -> Array:
        colour = decode_colour(self.colour)
        if self.colour_info is not None:
            lens = Lens.of(self.colour_info, colour.shape, _rectified(self.camera.colour, settings))
        elif colour.shape[:2] == depth.shape and np.allclose(self.T_colour_depth, np.eye(4)):
            lens = depth_lens
        else:
            raise BadFrame("calibration", f"no CameraInfo has come on {self.camera.colour_info}")
        return aligned_colour(depth, depth_lens, colour, lens, self.T_colour_depth)


def _rectified(topic: str, settings: Settings) -> bool:
    named = "rect" in topic.replace("_", "/").split("/")
    return named if settings.lens == "auto" else settings.lens == "rectified"


def _check_plausible(depth: Array) -> None:
    sparse = depth[::8, ::8] if depth[::8, ::8].any() else depth
    if not sparse.any():
        raise BadFrame("no data", "no pixel has a depth: is the scene too near, or the lens covered?")
    median = float(np.median(sparse[sparse > 0]))
    if not _PLAUSIBLE[0] <= median <= _PLAUSIBLE[1]:
        advice = "32FC1 depth and clouds must be in metres; for 16-bit depth, set `depth_scale`"
        raise BadFrame("implausible", f"the median depth is {median:.4g} m: {advice}")
