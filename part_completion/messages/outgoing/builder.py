"""Standard messages from numbers."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from part_completion.geometry.poses import quaternion_of
from part_completion.messages.outgoing.frames import Detection
from part_completion.results import Array

MessageClass = Callable[[str], Any]  # from a name such as "std_msgs/msg/Header"
_LEVELS = {"ok": b"\x00", "warn": b"\x01", "error": b"\x02"}


def octets(values: Array) -> array[int]:
    """rclpy takes this type whole, and checks any other element by element."""
    return array("B", values.tobytes())


@dataclass(frozen=True)
class Builder:
    """Builds messages in one frame, under one stamp."""

    message_class: MessageClass
    frame: str
    stamp: int
    frame_prefix: str = ""

    def __call__(self, kind: str, /, **fields: Any) -> Any:
        return self.message_class(kind.replace("/", "/msg/"))(**fields)

    def time(self, stamp: int) -> Any:
        seconds, nanoseconds = divmod(int(stamp), 10**9)
        return self("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)

    def header(self, frame: str | None = None, stamp: int | None = None) -> Any:
        time = self.time(self.stamp if stamp is None else stamp)
        return self("std_msgs/Header", stamp=time, frame_id=frame or self.frame)

    def xyz(self, kind: str, values: Array | Sequence[float]) -> Any:
        return self(f"geometry_msgs/{kind}", x=float(values[0]), y=float(values[1]), z=float(values[2]))

    def quaternion(self, pose: Array) -> Any:
        x, y, z, w = quaternion_of(pose[:3, :3])
        return self("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)

    def pose(self, pose: Array) -> Any:
        return self("geometry_msgs/Pose", position=self.xyz("Point", pose[:3, 3]), orientation=self.quaternion(pose))

    def transform(self, parent: str, child: str, T_parent_child: Array) -> Any:
        shift, turn = self.xyz("Vector3", T_parent_child[:3, 3]), self.quaternion(T_parent_child)
        moved = self("geometry_msgs/Transform", translation=shift, rotation=turn)
        return self("geometry_msgs/TransformStamped", header=self.header(parent), child_frame_id=child, transform=moved)

    def detections(self, detections: Sequence[Detection]) -> Any:
        built = [self._detection(each) for each in detections]
        return self("vision_msgs/Detection3DArray", header=self.header(), detections=built)

    def image(self, pixels: Array, encoding: str) -> Any:
        shape = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels[0].nbytes}
        return self("sensor_msgs/Image", header=self.header(), encoding=encoding, data=octets(pixels), **shape)

    def status(self, name: str, level: str, message: str, values: Mapping[str, object]) -> Any:
        pairs = [self("diagnostic_msgs/KeyValue", key=key, value=str(value)) for key, value in values.items()]
        return self("diagnostic_msgs/DiagnosticStatus", level=_LEVELS[level], name=name, message=message, values=pairs)

    def _detection(self, found: Detection) -> Any:
        covariance = np.array(found.covariance, np.float64).ravel()
        answer = self(
            "vision_msgs/ObjectHypothesisWithPose",
            hypothesis=self("vision_msgs/ObjectHypothesis", class_id=found.class_id, score=float(found.score)),
            pose=self("geometry_msgs/PoseWithCovariance", pose=self.pose(found.T_world_frame), covariance=covariance),
        )
        centre, size = self.pose(found.box.T_world_box), self.xyz("Vector3", found.box.size)
        box = self("vision_msgs/BoundingBox3D", center=centre, size=size)
        header = self.header(stamp=found.stamp)
        return self("vision_msgs/Detection3D", header=header, results=[answer], bbox=box, id=found.id)
