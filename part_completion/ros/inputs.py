"""Subscribes to the cameras and to TF, and follows them as they come and go."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import monotonic_ns
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from tf2_msgs.msg import TFMessage

from part_completion.messages.discovery import choose_topics
from part_completion.messages.outgoing.frames import is_ours
from part_completion.messages.stream import FrameStream
from part_completion.results import InputError
from part_completion.ros.bringup import RECORDED
from part_completion.ros.interfaces import STATIC_TF_QOS, TF_QOS, message_class
from part_completion.settings import Settings
from part_completion.topics import NAMESPACE


class Inputs:
    def __init__(self, node: Node, settings: Settings, stream: FrameStream, on_message: Callable[[], None]) -> None:
        self.enabled = True
        self.problem = ""  # why no camera has been chosen
        self._node, self._settings, self._stream, self._on_message = node, settings, stream, on_message
        self._subscriptions: dict[str, tuple[QoSProfile, Any]] = {}
        self._tf = node.create_subscription(TFMessage, "/tf", self._drain_tf, TF_QOS)
        node.create_subscription(TFMessage, "/tf_static", partial(self._receive_tf, static=True), STATIC_TF_QOS)

    def relay_recorded_tf(self) -> None:
        """Pass a bag's transforms from `recorded/tf` on to /tf, without any that we once published."""
        publisher = self._node.create_publisher(TFMessage, "/tf", TF_QOS)
        self._node.create_subscription(
            TFMessage, f"{RECORDED}/tf", lambda tf: publisher.publish(self._theirs(tf)), TF_QOS
        )

    def follow_graph(self) -> None:
        """Choose the cameras afresh. While there is no clear choice, as during a restart, the last one stands."""
        node = self._node
        offered = {
            name: kinds[0]
            for name, kinds in node.get_topic_names_and_types()
            if kinds[0].startswith("sensor_msgs/") and f"/{NAMESPACE}/" not in name and node.count_publishers(name)
        }
        robot = node.get_namespace().removesuffix(f"/{NAMESPACE}") or "/"
        try:
            self._stream.connect(choose_topics(offered, self._settings, robot))
            self.problem = ""
        except InputError as error:
            self.problem = str(error)
        wanted = {topic: self._matching_qos(topic) for topic in self._stream.topics}
        for topic, (qos, subscription) in list(self._subscriptions.items()):
            if wanted.get(topic) != qos:
                node.destroy_subscription(subscription)
                del self._subscriptions[topic]
        for topic in wanted.keys() - self._subscriptions.keys():
            kind, qos = message_class(self._stream.topics[topic]), wanted[topic]
            self._subscriptions[topic] = qos, node.create_subscription(kind, topic, partial(self._receive, topic), qos)
            node.get_logger().info(f"Listening to {topic} ({qos.reliability.short_key})")

    def _matching_qos(self, topic: str) -> QoSProfile:
        """The most that every publisher offers: best effort loses large images, and calibration may be sent once."""
        offers = [publisher.qos_profile for publisher in self._node.get_publishers_info_by_topic(topic)]
        if not offers and topic in self._subscriptions:
            return self._subscriptions[topic][0]
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        latched = bool(offers) and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        return QoSProfile(
            depth=3,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )

    def _receive(self, topic: str, message: Any) -> None:
        if self.enabled or self._stream.topics.get(topic) == "sensor_msgs/msg/CameraInfo":
            self._stream.receive(topic, message, monotonic_ns())
            self._on_message()

    def _drain_tf(self, message: TFMessage) -> None:
        """The executor takes one message a topic in each round, at which TF would fall behind the images."""
        self._receive_tf(message, static=False)
        for _ in range(TF_QOS.depth):
            if (taken := self._tf.handle.take_message(TFMessage, False)) is None:
                break
            self._receive_tf(taken[0], static=False)

    def _receive_tf(self, message: TFMessage, *, static: bool) -> None:
        if (theirs := self._theirs(message)).transforms:
            self._stream.receive_tf(theirs, static)
            self._on_message()

    def _theirs(self, message: TFMessage) -> TFMessage:
        prefix = self._settings.frame_prefix
        return TFMessage(transforms=[each for each in message.transforms if not is_ours(each.child_frame_id, prefix)])
