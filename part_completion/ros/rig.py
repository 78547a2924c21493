"""Drives the nodes over DDS as a robot would, for the demo, the tests and the benchmarks."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread
from time import monotonic
from typing import TYPE_CHECKING, Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Trigger

from part_completion.geometry.poses import rigid, rotation_of
from part_completion.messages.fields import SECOND, stamp_of
from part_completion.results import Array, Frame
from part_completion.ros.interfaces import message_class, output_qos
from part_completion.ros.simulated_camera import SimulatedCamera
from part_completion.topics import NAMESPACE, TOPICS

if TYPE_CHECKING:
    from part_completion.ros.nodes import Nodes

_ROBOTS_TOPICS = ("tf", "status", "objects", "missing_parts", "loose_parts", "next_step")
_PATIENCE, _RESEND = 300.0, 1.5  # seconds


@contextmanager
def running_nodes(*ros_arguments: str, **parameters: object) -> Iterator[Nodes]:
    """The real nodes, spinning in a thread of this process."""
    from part_completion.ros.nodes import Nodes

    flags = [word for name, value in parameters.items() for word in ("-p", f"{name}:={json.dumps(value)}")]
    nodes, stopped = Nodes(["--ros-args", *ros_arguments, *flags]), Event()

    def spin() -> None:
        while not stopped.is_set():
            nodes.executor.spin_once(timeout_sec=0.1)

    thread = Thread(target=spin, name="executor")
    thread.start()
    try:
        yield nodes
    finally:
        stopped.set()
        thread.join()
        nodes.close()


class Rig:
    """A simulated wrist camera and a listener. Messages are received only inside its methods."""

    def __init__(self, T_tool_camera: Array | None, namespace: str = "/", tf: str = "/tf", context: Any = None) -> None:
        """With no `T_tool_camera`, it only listens."""
        remap = ["--ros-args", "-r", f"/tf:={tf}"]
        self.node = Node("rig", namespace=namespace, cli_args=remap, context=context, start_parameter_services=False)
        self.latest: dict[str, Any] = {}  # by topic
        self.on_message: Callable[[str, Any], None] = lambda topic, message: None
        self._transforms: dict[str, Any] = {}  # by child
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        if T_tool_camera is not None:
            self.camera = SimulatedCamera(self.node, T_tool_camera)
        for topic in _ROBOTS_TOPICS:
            self.listen(topic)

    def __enter__(self) -> Rig:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def listen(self, topic: str) -> None:
        name = "/tf" if topic == "tf" else f"{NAMESPACE}/{topic}"
        kind = message_class(TOPICS[topic])
        self.node.create_subscription(kind, name, partial(self._receive, topic), output_qos(topic))

    def spin(self, until: Callable[[], object], seconds: float) -> bool:
        """Receive for at most `seconds`, and tell whether `until` came true."""
        deadline = monotonic() + seconds
        while not until() and (left := deadline - monotonic()) > 0:
            self._executor.spin_once(timeout_sec=min(left, 0.05))
        return bool(until())

    def wait(self, until: Callable[[], object], meanwhile: Callable[[], object] = lambda: None) -> None:
        """Receive until `until` is true, doing `meanwhile` now and then."""
        deadline = monotonic() + _PATIENCE
        while not until():
            if monotonic() > deadline:
                raise TimeoutError(f"the nodes have not answered in {_PATIENCE:.0f} s; their status is {self.status()}")
            meanwhile()
            self.spin(until, _RESEND)

    def show(self, frame: Frame, T_world_tool: Array) -> None:
        """Send a frame, and again if need be, until it is in the map."""
        now = self.node.get_clock().now().nanoseconds
        self.wait(lambda: self.stamp("next_step") >= now, partial(self.camera.send, frame, T_world_tool))

    def call(self, kind: Any, service: str, request: Any, meanwhile: Callable[[], object] = lambda: None) -> Any:
        client = self.node.create_client(kind, f"{NAMESPACE}/{service}")
        self.wait(client.service_is_ready)
        reply = client.call_async(request)
        self.spin(reply.done, 0.1)
        self.wait(reply.done, meanwhile)
        self.node.destroy_client(client)
        return reply.result()

    def complete(self, frame: Frame, T_world_tool: Array) -> int:
        """Call `complete` while showing a frame, and wait until the answer is here. Returns its stamp."""
        reply = self.call(Trigger, "complete", Trigger.Request(), partial(self.camera.send, frame, T_world_tool))
        if not reply.success:
            raise TimeoutError(reply.message)
        seconds, nanoseconds = map(int, reply.message.split("."))
        stamp = seconds * SECOND + nanoseconds
        self.wait(lambda: min(self.stamp(topic) for topic in _ROBOTS_TOPICS[2:]) >= stamp)
        self.spin(lambda: False, 0.1)  # `status` has no stamp to wait for
        return stamp

    def stamp(self, topic: str) -> int:
        return stamp_of(self.latest[topic]) if topic in self.latest else -1

    def status(self) -> dict[str, str]:
        return {pair.key: pair.value for pair in self.latest["status"].values} if "status" in self.latest else {}

    def poses(self, topic: str) -> dict[str, tuple[str, Array]]:
        """The class and the pose of each of the latest detections, by id."""
        detections = self.latest[topic].detections if topic in self.latest else ()
        return {each.id: (each.results[0].hypothesis.class_id, pose_of(each)) for each in detections}

    def frames(self) -> dict[str, tuple[str, Array]]:
        """The parent and T_parent_child of the frames that are still sent: those of the latest `objects`, or newer."""
        return {
            child: (each.header.frame_id, _matrix(each.transform.translation, each.transform.rotation))
            for child, each in self._transforms.items()
            if stamp_of(each) >= self.stamp("objects") and child != "tool0"
        }

    def _receive(self, topic: str, message: Any) -> None:
        self.latest[topic] = message
        if topic == "tf":
            self._transforms |= {each.child_frame_id: each for each in message.transforms}
        self.on_message(topic, message)


def pose_of(detection: Any) -> Array:
    pose = detection.results[0].pose.pose
    return _matrix(pose.position, pose.orientation)


def _matrix(place: Any, turn: Any) -> Array:
    return rigid(rotation_of(turn.x, turn.y, turn.z, turn.w), (place.x, place.y, place.z))
