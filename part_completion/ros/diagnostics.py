"""How the nodes are doing, on /diagnostics."""

from __future__ import annotations

from time import monotonic

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from part_completion.messages.fields import SECOND
from part_completion.messages.outgoing.builder import Builder
from part_completion.messages.stream import FrameStream
from part_completion.ros.interfaces import message_class
from part_completion.ros.worker import Worker


class Diagnostics:
    def __init__(self, node: Node, stream: FrameStream, worker: Worker) -> None:
        self._node, self._stream, self._worker = node, stream, worker
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 1)
        self._then, self._counts = monotonic(), np.zeros(3)

    def publish(self, problem: str) -> None:
        """`problem` is what keeps frames from the map, if anything."""
        stream, worker, now = self._stream, self._worker, self._node.get_clock().now().nanoseconds
        counts = np.array([stream.received, worker.fused.frames, worker.searches])
        received, fused, searches = (counts - self._counts) / (monotonic() - self._then)
        self._then, self._counts = monotonic(), counts

        camera = {"topics": " ".join(stream.topics), "received_hz": f"{received:.1f}", "fused_hz": f"{fused:.1f}"}
        camera |= {"received": str(stream.received), "fused": str(worker.fused.frames)}
        camera |= {f"dropped/{cause}": str(count) for cause, count in stream.drops.copy().items()}
        searched = worker.answer.searched
        pipeline = {"device": worker.pipeline.device, "searches_hz": f"{searches:.1f}", "errors": str(worker.errors)}
        pipeline |= {"result_age_s": f"{(now - searched.stamp) / SECOND:.3f}" if searched.frames else "none"}
        pipeline |= {f"{stage}_ms": f"{1000 * took:.1f}" for stage, took in worker.pipeline.seconds.copy().items()}

        build, name = Builder(message_class, "", now), self._node.get_namespace().lstrip("/")
        error, notice = worker.recent_error, worker.pipeline.notice
        health = ("error", error) if error else ("warn", notice) if notice else ("ok", "running")
        statuses = [
            build.status(f"{name}: camera", "warn" if problem else "ok", problem or "connected", camera),
            build.status(f"{name}: pipeline", *health, pipeline),
        ]
        self._publisher.publish(DiagnosticArray(header=build.header(), status=statuses))
