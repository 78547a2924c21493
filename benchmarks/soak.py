"""Streams VGA at 30 Hz through the nodes, which run in a process of their own, and watches what they publish.

    python benchmarks/soak.py --minutes 30           # the camera restarts, kits change, one frame in twenty is corrupt
    python benchmarks/soak.py --minutes 1 --calm     # none of that: the rate and the latency of tracking

It fails if a wrong pose is published, or if memory passes its limit or keeps growing.
"""

import json
import os
import signal
import subprocess
import sys
from itertools import count
from time import monotonic

import numpy as np
import psutil
import typer
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from part_completion import Kit
from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.demo.cell import T_TOOL_CAMERA, Cell, around_chair, looking
from part_completion.messages.fields import SECOND, stamp_of
from part_completion.ros import spin
from part_completion.ros.isolation import isolated_environment
from part_completion.ros.rig import Rig, pose_of
from part_completion.ros.simulated_camera import SimulatedCamera

RATE, LOOP, UPSET_PERIOD = 30, 90, 30  # Hz; frames in which the camera sways there and back; seconds
CORRUPTIONS = [{"height": 999}, {"encoding": "rgb8"}, {"step": 7}, {"width": 0}]
KITS = [PICTURE_KIT, "absent", CAD_KIT]
MAX_MEGABYTES, MAX_GROWTH = 2000, 1.1  # the latter from the run's second quarter to its last


class Watch:
    """Times each image's first TF, and keeps each missing part's pose: judging it now would slow the nodes."""

    def __init__(self, rig: Rig) -> None:
        self.poses, self.latencies, self._rig = list[tuple[str, np.ndarray]](), dict[int, float](), rig

    def __call__(self, topic: str, message) -> None:
        if topic == "tf" and any(each.child_frame_id == "assembly" for each in message.transforms):
            stamp = stamp_of(message.transforms[0])
            self.latencies.setdefault(stamp, (self._rig.node.get_clock().now().nanoseconds - stamp) / SECOND)
        for each in message.detections if topic == "missing_parts" else ():
            self.poses.append((each.results[0].hypothesis.class_id.partition("_")[0], pose_of(each)))


def soak(minutes: float = 30, calm: bool = False, device: str = "auto") -> None:
    os.environ.update(isolated_environment())
    spin.start([])
    cell = Cell()
    sway = [looking((0, 0, 0.45), 1.45, 0.8 + 0.04 * np.sin(2 * np.pi * i / LOOP), 0.4) for i in range(LOOP)]
    loop, survey = ([(cell.film(view), view) for view in views] for views in (sway, around_chair(8)))
    command = [sys.executable, "-m", "part_completion.cli.main", "node", "--ros-args", "-p", f"kit:={CAD_KIT}"]
    command += ["-p", "timeout:=300", "-p", f"device:={device}"]
    with subprocess.Popen(command) as nodes, Rig(T_TOOL_CAMERA) as rig:
        try:
            for shot in survey:
                rig.show(*shot)
            rig.complete(*loop[0])
            rig.on_message = watch = Watch(rig)
            sent, megabytes = stream(rig, loop, 60 * minutes, calm, psutil.Process(nodes.pid))
        finally:
            nodes.send_signal(signal.SIGINT)

    latencies, quarters = np.array([*watch.latencies.values()]), np.array_split(megabytes, 4)
    meshes = {part.name: part.mesh for part in Kit.load(PICTURE_KIT).parts}
    wrong = sum(cell.error(meshes[name], pose) > 0.018 for name, pose in watch.poses)  # 2% of the chair's height
    figures = {
        "sent_hz": sent / (60 * minutes),
        "tf_hz": len(latencies) / (60 * minutes),
        "frames_within_two_periods": np.count_nonzero(latencies <= 2 / RATE) / sent,
        "median_latency_ms": 1000 * np.median(latencies),
        "poses": len(watch.poses),
        "wrong_poses": wrong,
        "peak_megabytes": max(megabytes),
        "growth": np.median(quarters[3]) / np.median(quarters[1]),
        "exit_status": nodes.returncode,
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}, indent=2))
    leaks = max(megabytes) > MAX_MEGABYTES or figures["growth"] > MAX_GROWTH
    raise typer.Exit(int(bool(wrong or not watch.poses or leaks or nodes.returncode)))


def stream(rig: Rig, loop: list, seconds: float, calm: bool, nodes: psutil.Process) -> tuple[int, list[float]]:
    """The frames sent, and the nodes' resident megabytes at each second."""
    start, megabytes, upsets = monotonic(), [], 0
    kits = rig.node.create_client(SetParameters, "part_completion/assembly/set_parameters")
    for sent in count():
        rig.spin(lambda: False, max(start + sent / RATE - monotonic(), 0.002))
        if (elapsed := monotonic() - start) >= seconds:
            break
        corrupt = not calm and sent % 20 == 19
        rig.camera.send(*loop[sent % LOOP], **(CORRUPTIONS[sent // 20 % len(CORRUPTIONS)] if corrupt else {}))
        if elapsed > len(megabytes):
            megabytes.append(nodes.memory_info().rss / 1e6)
        if not calm and elapsed > (upsets + 1) * UPSET_PERIOD:
            if upsets % 2:
                kit = Parameter("kit", value=str(KITS[upsets // 2 % len(KITS)]))
                kits.call_async(SetParameters.Request(parameters=[kit.to_parameter_msg()]))
            else:
                rig.camera.close()
                rig.camera = SimulatedCamera(rig.node, T_TOOL_CAMERA)
            upsets += 1
    return sent, megabytes


if __name__ == "__main__":
    typer.run(soak)
