"""`part-completion demo`."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from part_completion.results import InputError
from part_completion.ros.isolation import isolated_environment


def demo(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The folder for demo.png and build.gif.")] = Path("demo"),
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda")] = "auto",
    camera_only: Annotated[
        bool, typer.Option("--camera-only", help="Only publish the camera, on the present ROS graph, until stopped.")
    ] = False,
) -> None:
    """Film a bundled kit with a simulated camera, and pass it through the nodes."""
    from part_completion.demo import cell, tour
    from part_completion.demo.robot import Stuck

    if context.args and not camera_only:
        raise InputError(f"{context.args[0]} is not an option")
    if find_spec("rclpy") is None and not camera_only:
        tour.complete_directly(device, out / "demo.png")
        return

    from part_completion.ros import spin
    from part_completion.ros.demo_camera import film_until_stopped

    if camera_only:
        spin.start(context.args)
        film_until_stopped(cell.Cell(lying=True).film, cell.around_chair(8) + cell.over_tray(), cell.T_TOOL_CAMERA)
    else:
        os.environ.update(isolated_environment())
        spin.start(["--ros-args", "--log-level", "error"])
        tour.complete_over_ros(device, out / "demo.png")
        try:
            tour.build_over_ros(device, out / "build.gif")
        except Stuck as error:
            raise SystemExit(f"error: the simulated robot is stuck: {error}") from None
    spin.leave()


demo.context_settings = {"allow_extra_args": True, "ignore_unknown_options": True}  # type: ignore[attr-defined]
