"""The `scene` and `assembly` nodes. They share one process and one Pipeline, so that no map crosses DDS."""

from __future__ import annotations

from dataclasses import replace

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from part_completion.assembly.kit import Kit
from part_completion.messages.stream import FrameStream
from part_completion.pipeline import Pipeline
from part_completion.results import InputError
from part_completion.ros.bringup import FIXED_FRAME, READY
from part_completion.ros.calls import CompleteService
from part_completion.ros.diagnostics import Diagnostics
from part_completion.ros.inputs import Inputs
from part_completion.ros.outputs import Outputs
from part_completion.ros.parameters import declare_settings
from part_completion.ros.worker import Worker
from part_completion.topics import NAMESPACE

_KIT = ParameterDescriptor(description="A kit's folder or a CAD assembly file; empty for none.", dynamic_typing=True)


class Nodes:
    """Spin `executor`, which only receives and publishes, and `close` afterwards. `arguments` are ROS's."""

    def __init__(self, arguments: list[str] | None = None) -> None:
        self.scene = scene = Node("scene", namespace=NAMESPACE, cli_args=arguments)
        self.assembly = assembly = Node("assembly", namespace=NAMESPACE, cli_args=arguments)
        self._log = scene.get_logger()
        settings = declare_settings(scene)
        pipeline = Pipeline(settings, _load(assembly.declare_parameter("kit", "", _KIT).value))

        self._stream = FrameStream(settings, self._warn)
        self.worker = Worker(
            pipeline,
            self._stream,
            clock=lambda: scene.get_clock().now().nanoseconds,
            on_answer=scene.create_guard_condition(self._publish).trigger,
            on_error=lambda text: self._log.error(text, throttle_duration_sec=5.0),
        )
        self.inputs = Inputs(scene, settings, self._stream, self.worker.wake)
        self._outputs = Outputs(scene, assembly, settings.frame_prefix)
        self._diagnostics = Diagnostics(scene, self._stream, self.worker)
        self._complete = CompleteService(scene, self.worker)
        self._world, self._stamp, self._warned = "", 0, ""  # the last of each that went out
        self._ticks, self._fused = 0, self.worker.fused
        scene.create_service(Trigger, "reset", self._reset)
        scene.create_service(SetBool, "enable", self._enable)
        assembly.add_on_set_parameters_callback(self._change_kit)
        # On a clock of its own, to be able to report that simulated time is not running.
        scene.create_timer(0.25, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

        self.executor = SingleThreadedExecutor()
        self.executor.add_node(scene)
        self.executor.add_node(assembly)
        self.worker.start()
        self._log.info(f"{READY} {pipeline.device}")

    def close(self) -> None:
        self.worker.stop()
        self.executor.shutdown()
        self.scene.destroy_node()
        self.assembly.destroy_node()

    def _publish(self) -> None:
        answer = self.worker.answer
        result = answer.result
        answered = self._complete.answered_by(answer.searched)
        if self._complete.waiting and not answered and result.world == self._world:
            # The stamp stands still, so that no earlier answer goes out under the stamp that the reply will name.
            result = replace(result, stamp=min(self._stamp, result.stamp))
        if result.world != self._world:
            self._log.info(f"{FIXED_FRAME} {result.world}")
        self._world, self._stamp = result.world, result.stamp
        self._outputs.publish(result, everything=answered)
        self._complete.reply(answer.searched, result.stamp)

    def _tick(self) -> None:
        if self._ticks % 4 == 0 or self._fused == self.worker.fused:  # less often while frames flow
            self.inputs.follow_graph()
        self._fused = self.worker.fused
        self._complete.expire(self.worker.recent_error or self._problem())
        self._publish()
        self._ticks += 1
        if self._ticks % 4 == 0:
            self._diagnostics.publish(problem := self._problem())
            if problem and problem not in (self._warned, self._stream.problem):
                self._warn(problem)
            self._warned = problem

    def _problem(self) -> str:
        """What keeps frames from the map. Silence is none: a triggered camera is silent between captures."""
        if self.scene.get_parameter("use_sim_time").value and self.scene.get_clock().now().nanoseconds == 0:
            return "use_sim_time is set, but nothing has come on /clock"
        if not self.inputs.enabled:
            return "paused by the `enable` service"
        return self.inputs.problem or self._stream.problem

    def _warn(self, text: str) -> None:
        self._log.warning(text)

    def _reset(self, _: Trigger.Request, __: Trigger.Response) -> Trigger.Response:
        self.worker.reset()
        self._publish()
        return Trigger.Response(success=True, message="the scene is forgotten")

    def _enable(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        self.inputs.enabled = request.data
        if not request.data:
            self._stream.clear()
        return SetBool.Response(success=True, message="fusing" if request.data else "paused")

    def _change_kit(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == "kit":
                try:
                    self.worker.use_kit(_load(parameter.value))
                except (InputError, OSError) as error:
                    return SetParametersResult(successful=False, reason=str(error))
                self._publish()
        return SetParametersResult(successful=True)


def _load(kit: object) -> Kit | None:
    if not isinstance(kit, str):
        raise InputError(f"parameter kit: {kit!r} is not a path")
    return Kit.load(kit) if kit else None
