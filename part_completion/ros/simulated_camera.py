"""Publishes Frames as a driver and a robot would: images, CameraInfo, and the TF of a wrist camera."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage

from part_completion.messages.outgoing.builder import Builder
from part_completion.results import Array, Frame
from part_completion.ros.interfaces import STATIC_TF_QOS, TF_QOS, message_class

DEPTH, COLOUR = "camera/depth/image_raw", "camera/color/image_raw"
_OPTICAL = "camera_optical_frame"


class SimulatedCamera:
    def __init__(self, node: Node, T_tool_camera: Array, qos: Any = 5) -> None:
        self._node = node
        self.on_sent: Callable[[int], object] = lambda stamp: None
        kinds = {DEPTH: "Image", COLOUR: "Image"}
        kinds |= {"camera/depth/camera_info": "CameraInfo", "camera/color/camera_info": "CameraInfo"}
        self._publishers = {
            topic: node.create_publisher(message_class(f"sensor_msgs/msg/{kind}"), topic, qos)
            for topic, kind in kinds.items()
        }
        self._tf = node.create_publisher(TFMessage, "/tf", TF_QOS)
        self._static = node.create_publisher(TFMessage, "/tf_static", STATIC_TF_QOS)
        mount = Builder(message_class, _OPTICAL, 0).transform("tool0", _OPTICAL, T_tool_camera)
        self._static.publish(TFMessage(transforms=[mount]))

    def send(self, frame: Frame, T_world_tool: Array, age: int = 0, **replaced: Any) -> None:
        """Publish, stamped `age` nanoseconds ago. `replaced` overwrites fields of the depth image."""
        stamp = self._node.get_clock().now().nanoseconds - age
        build, (height, width) = Builder(message_class, _OPTICAL, stamp), frame.depth.shape
        self._tf.publish(TFMessage(transforms=[build.transform(frame.world, "tool0", T_world_tool)]))
        lens = {"k": frame.intrinsics.ravel(), "r": np.eye(3).ravel(), "p": (frame.intrinsics @ np.eye(3, 4)).ravel()}
        info = CameraInfo(header=build.header(), height=height, width=width, distortion_model="plumb_bob", **lens)
        depth = build.image(np.rint(1000 * frame.depth).astype("<u2"), "16UC1")
        for field, value in replaced.items():
            setattr(depth, field, value)
        images = {DEPTH: depth, COLOUR: build.image(np.asarray(frame.colour), "rgb8")}
        for topic, publisher in reversed(self._publishers.items()):
            publisher.publish(images.get(topic, info))
        self.on_sent(stamp)

    def close(self) -> None:
        for publisher in (*self._publishers.values(), self._tf, self._static):
            self._node.destroy_publisher(publisher)
