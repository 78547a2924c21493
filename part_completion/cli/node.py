"""`part-completion node`: what the launch file starts."""

from __future__ import annotations

import gc
from importlib.util import find_spec
from typing import Annotated

import typer

from part_completion.results import InputError


def node(
    context: typer.Context,
    recorded_tf: Annotated[
        bool, typer.Option("--recorded-tf", help="Relay a bag's TF from `recorded/tf`, without frames of ours.")
    ] = False,
) -> None:
    """Run the ROS nodes. Settings are ROS parameters: `--ros-args -p kit:=kits/stool -p camera:=realsense`."""
    if context.args and context.args[0] != "--ros-args":
        raise InputError(f"{context.args[0]} is not an option: give settings as `--ros-args -p NAME:=VALUE`")
    if find_spec("rclpy") is None:
        raise InputError("rclpy is not installed: source a ROS 2, or run `make install`")

    import torch

    from part_completion.ros.nodes import Nodes
    from part_completion.ros.spin import leave, spin_until_stopped, start

    start(context.args)
    torch.set_num_threads(max(torch.get_num_threads() - 1, 1))  # a core stays free for the camera's frames
    nodes = Nodes()
    gc.freeze()  # or each full collection would walk through torch's objects, for several frames' time
    if recorded_tf:
        nodes.inputs.relay_recorded_tf()
    spin_until_stopped(nodes.executor)
    nodes.close()
    leave()


node.context_settings = {"allow_extra_args": True, "ignore_unknown_options": True}  # type: ignore[attr-defined]
