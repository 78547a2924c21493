"""Listens to a live graph for a while, as the nodes would, for `doctor`."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic, monotonic_ns

from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import LoggingSeverity
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from part_completion.evaluation.diagnosis import Finding, check_stream, fuse
from part_completion.messages.stream import FrameStream
from part_completion.pipeline import Pipeline
from part_completion.results import Frame
from part_completion.ros.inputs import Inputs

_LARGEST_DATAGRAMS = 500_000  # bytes: Fast DDS loses best-effort messages that are larger
_CLOCKS_APART = 1.0  # seconds


def check_graph(pipeline: Pipeline, namespace: str, seconds: float) -> Iterator[Finding]:
    """rclpy must have been started."""
    node, executor = Node("part_completion_doctor", namespace=namespace), SingleThreadedExecutor()
    node.get_logger().set_level(LoggingSeverity.WARN)
    executor.add_node(node)
    stream, ages = FrameStream(pipeline.settings), []
    inputs = Inputs(node, pipeline.settings, stream, on_message=lambda: None)
    node.create_timer(0.2, inputs.follow_graph)

    def listen() -> Iterator[Frame]:
        end, worked = monotonic() + seconds, monotonic()
        while monotonic() < end:
            executor.spin_once(timeout_sec=0.02)
            if monotonic() - worked > 0.1:  # callbacks come first, or TF would fall behind
                for frame in stream.take(monotonic_ns(), newest=True):
                    ages.append((node.get_clock().now().nanoseconds - frame.stamp) / 1e9)
                    yield frame
                worked = monotonic()

    try:
        frame, count = fuse(listen(), pipeline)
        if not stream.topics:
            yield Finding("fail", "camera", f"{inputs.problem}; is the driver running, on this ROS_DOMAIN_ID?")
            return
        yield from check_stream(stream, frame, count, pipeline)
        yield from _check_qos(node, stream, frame)
        if ages:
            yield _check_clock(node, min(ages))
    finally:
        executor.shutdown()
        node.destroy_node()


def _check_qos(node: Node, stream: FrameStream, frame: Frame | None) -> Iterator[Finding]:
    for topic in stream.depth_topics:
        offers = [publisher.qos_profile.reliability for publisher in node.get_publishers_info_by_topic(topic)]
        if ReliabilityPolicy.BEST_EFFORT not in offers:
            yield Finding("ok", "QoS", f"{topic} is reliable")
        elif frame is None or 2 * frame.depth.size > _LARGEST_DATAGRAMS:
            yield Finding("warn", "QoS", f"{topic} is best effort, which loses large images: make the driver reliable")
        else:
            yield Finding("ok", "QoS", f"{topic} is best effort, which serves for images this small")


def _check_clock(node: Node, age: float) -> Finding:
    text = f"frames are stamped {abs(age):.3f} s {'before' if age >= 0 else 'after'} this machine's clock"
    if abs(age) < _CLOCKS_APART:
        return Finding("ok", "clocks", text)
    if node.count_publishers("/clock"):
        return Finding("warn", "clocks", f"{text}, and /clock is published: launch with `use_sim_time:=true`")
    return Finding("warn", "clocks", f"{text}: synchronise the machines, or play a bag with `--clock`")
