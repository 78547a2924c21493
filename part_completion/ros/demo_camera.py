"""The node that `demo:=true` adds: it shows some views of a scene, over and over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import cycle

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from part_completion.results import Array, Frame
from part_completion.ros.simulated_camera import SimulatedCamera
from part_completion.ros.spin import spin_until_stopped

_PERIOD = 0.5  # seconds


def film_until_stopped(film: Callable[[Array], Frame], views: Sequence[Array], T_tool_camera: Array) -> None:
    node, route, executor = Node("demo_camera"), cycle(views), SingleThreadedExecutor()
    camera = SimulatedCamera(node, T_tool_camera)

    def show_next() -> None:
        T_world_tool = next(route)
        camera.send(film(T_world_tool), T_world_tool)

    node.create_timer(_PERIOD, show_next)
    executor.add_node(node)
    spin_until_stopped(executor)
    node.destroy_node()
