"""What the launch file and the nodes must agree on. `ros2 launch` imports this outside the virtual environment."""

from __future__ import annotations

from pathlib import Path

from part_completion.topics import NAMESPACE, TOPICS

# How the log lines begin that the launch file waits for.
READY = "Ready, computing on"
FIXED_FRAME = "The fixed frame is"
RECORDED = "recorded"  # under the nodes' namespace: where a bag's TF goes, and any outputs of ours that it holds


def bag_command(bag: str, namespace: str) -> list[str]:
    """Plays a bag, after a delay in which the nodes find its camera. `namespace` is theirs."""
    remaps = [f"{'' if name == 'tf' else namespace}/{name}:={namespace}/{RECORDED}/{name}" for name in TOPICS]
    return ["ros2", "bag", "play", bag, "--clock", "100", "--delay", "3", "--remap", *remaps]


def rviz_arguments(layout: Path, fixed_frame: str, namespace: str) -> list[str]:
    remaps = [word for name in TOPICS if name != "tf" for word in ("-r", f"/{NAMESPACE}/{name}:={namespace}/{name}")]
    return ["-d", str(layout), "-f", fixed_frame, "--ros-args", *remaps, "--"]
