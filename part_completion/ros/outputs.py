"""Publishes results: the robot's topics with every frame, and the rest when they change."""

from __future__ import annotations

from dataclasses import replace
from time import monotonic

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from part_completion.messages.outgoing import TOPICS, Outgoing
from part_completion.results import AssemblyResult, Result
from part_completion.ros.interfaces import message_class, output_qos

_OF_OBJECTS = {"objects", "parts", "completed_cloud"}
_OF_ASSEMBLY = {"status", "missing_cloud", "debug_image"}
_FOR_THE_ROBOT = {"missing_parts", "loose_parts", "next_step"}
_REPEAT = 1.0  # seconds after which a topic is sent again, for poses that crept and listeners that came


class _Unwatched(ReentrantCallbackGroup):
    """Keeps the publishers' QoS events from the executor, which would spend half of each wait on them."""

    def can_execute(self, entity: object) -> bool:
        return False


class Outputs:
    def __init__(self, scene: Node, assembly: Node, frame_prefix: str) -> None:
        self._outgoing = Outgoing(message_class, frame_prefix)
        self._publishers = {
            topic: (assembly if topic in _OF_ASSEMBLY | _FOR_THE_ROBOT else scene).create_publisher(
                message_class(kind), "/tf" if topic == "tf" else topic, output_qos(topic), callback_group=_Unwatched()
            )
            for topic, kind in TOPICS.items()
        }
        self._last: Result | None = None
        self._sent_at = dict.fromkeys(TOPICS, -_REPEAT)

    def publish(self, result: Result, *, everything: bool = False) -> None:
        now, last = monotonic(), self._last
        due = {topic for topic, then in self._sent_at.items() if everything or now - then >= _REPEAT}
        if last is None or result.objects is not last.objects:
            due |= {"markers", *_OF_OBJECTS}
        if last is None or _gist(result.assembly) != _gist(last.assembly):
            due |= {"markers", *_OF_ASSEMBLY}
        if last is None or result.stamp != last.stamp or result.assembly is not last.assembly:
            due |= _FOR_THE_ROBOT
        self._last = result
        if not result.world:
            due &= {"status"}
        if not due:
            return
        for topic, publisher in self._publishers.items():
            if topic == "tf":
                # A room's hundreds of frames are too many to send at the camera's rate.
                self._send(topic, result if due & _OF_OBJECTS else replace(result, objects=()))
            elif topic in due and (topic == "status" or publisher.get_subscription_count()):
                self._send(topic, result)
        self._sent_at |= dict.fromkeys(due, now)

    def _send(self, topic: str, result: Result) -> None:
        if (message := self._outgoing.message(topic, result)) is not None:
            self._publishers[topic].publish(message)


def _gist(assembly: AssemblyResult | None) -> object:
    """What an onlooker should see change at once. Tracking gives a new result with every frame."""
    if assembly is None:
        return None
    parts = [(part.name, part.sure) for part in assembly.missing], [part.name for part in assembly.loose]
    return assembly.kit, assembly.state, assembly.reason, assembly.part_states, parts
