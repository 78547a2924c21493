"""Bags from the RealSense SDK, which has no TF and keeps the depth's unit in an option."""

from __future__ import annotations

import re
from types import SimpleNamespace

from scipy.spatial.transform import Rotation

from part_completion.messages.fields import Message
from part_completion.messages.storage import Bag
from part_completion.settings import Settings

_STREAM = re.compile(r"/device_\d+/sensor_\d+/(\w+)/(image/data|tf/\d+)")


def depth_scale(bag: Bag, settings: Settings) -> float:
    """The bag's own, unless the user has given one."""
    if "depth_scale" not in settings.model_fields_set:
        for _, _, option in bag.messages([name for name in bag.topics if name.endswith("/option/Depth Units/value")]):
            if option is not None and 0 < option.data <= 1:
                return float(f"{option.data:.6g}")
    return settings.depth_scale


def extrinsics(bag: Bag) -> Message:
    """A TFMessage that joins the streams. Each records the transform that takes the reference's points to its own."""
    links = []
    for topic, _, pose in bag.messages([name for name in bag.topics if _STREAM.fullmatch(name) and "/tf/" in name]):
        if pose is not None:
            q, t = pose.rotation, pose.translation
            turn = Rotation.from_quat([q.x, q.y, q.z, q.w]).inv()
            shift = -turn.apply([t.x, t.y, t.z])
            back = SimpleNamespace(
                translation=SimpleNamespace(**dict(zip("xyz", shift, strict=True))),
                rotation=SimpleNamespace(**dict(zip("xyzw", turn.as_quat(), strict=True))),
            )
            header = SimpleNamespace(frame_id="realsense", stamp=SimpleNamespace(sec=0, nanosec=0))
            links.append(SimpleNamespace(header=header, child_frame_id=stream_of(topic), transform=back))
    return SimpleNamespace(transforms=links)


def stream_of(topic: str) -> str:
    """The stream's name, which serves as its frame; empty for a topic that is not the SDK's."""
    match = _STREAM.fullmatch(topic)
    return match[1] if match else ""
