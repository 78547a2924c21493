"""The `complete` service: each call waits for an answer from a frame taken after it."""

from __future__ import annotations

from dataclasses import dataclass
from time import monotonic

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from part_completion.messages.fields import SECOND
from part_completion.ros.worker import Moment, Worker


@dataclass(frozen=True, eq=False)
class _Call:
    made: Moment  # the frames fused by then, and the time
    deadline: float
    reply: Future


class CompleteService:
    def __init__(self, node: Node, worker: Worker) -> None:
        self._node, self._worker = node, worker
        self._calls: list[_Call] = []
        node.create_service(Trigger, "complete", self._serve, callback_group=ReentrantCallbackGroup())

    @property
    def waiting(self) -> bool:
        return bool(self._calls)

    def answered_by(self, searched: Moment) -> bool:
        return any(_serves(searched, call) for call in self._calls)

    def reply(self, searched: Moment, stamp: int) -> None:
        """The answer that a search of `searched` gave has been published under `stamp`."""
        for call in [call for call in self._calls if _serves(searched, call)]:
            self._end(call, True, f"{stamp // SECOND}.{stamp % SECOND:09d}")

    def expire(self, problem: str) -> None:
        fused = self._worker.fused
        for call in [call for call in self._calls if monotonic() > call.deadline]:
            if fused.frames == call.made.frames:
                cause = problem or "no frame came"
            elif fused.stamp < call.made.stamp:
                lag = (call.made.stamp - fused.stamp) / SECOND
                cause = f"the newest frame is stamped {lag:.3f} s before the call: check the clocks and `use_sim_time`"
            else:
                cause = problem or "the search has not finished"
            self._end(call, False, f"timed out: {cause}")

    async def _serve(self, _: Trigger.Request, __: Trigger.Response) -> Trigger.Response:
        made = Moment(self._worker.fused.frames, self._node.get_clock().now().nanoseconds)
        deadline = monotonic() + self._worker.pipeline.settings.timeout
        call = _Call(made, deadline, Future(executor=self._node.executor))
        self._calls.append(call)
        self._worker.hurried = True
        return await call.reply

    def _end(self, call: _Call, success: bool, message: str) -> None:
        self._calls.remove(call)
        self._worker.hurried = self.waiting
        call.reply.set_result(Trigger.Response(success=success, message=message))


def _serves(searched: Moment, call: _Call) -> bool:
    return searched.frames > call.made.frames and searched.stamp >= call.made.stamp
