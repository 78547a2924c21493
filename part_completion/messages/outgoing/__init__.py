"""Results to messages. They are built from the classes handed in, so a node and a bag write the same ones."""

from __future__ import annotations

from typing import Any

from part_completion.messages.outgoing import clouds, frames, markers
from part_completion.messages.outgoing.builder import Builder, MessageClass
from part_completion.results import Result
from part_completion.topics import TOPICS

__all__ = ["TOPICS", "Outgoing"]

_DETECTIONS = {
    "objects": frames.objects,
    "parts": frames.parts,
    "missing_parts": frames.missing_parts,
    "loose_parts": frames.loose_parts,
    "next_step": frames.next_step,
}


class Outgoing:
    def __init__(self, message_class: MessageClass, frame_prefix: str = "") -> None:
        self._message_class, self._frame_prefix = message_class, frame_prefix

    def message(self, topic: str, result: Result) -> Any:
        """What `result` puts on one of `TOPICS`, or None."""
        build = Builder(self._message_class, result.world, result.stamp, self._frame_prefix)
        if topic in _DETECTIONS:
            return build.detections(_DETECTIONS[topic](result, self._frame_prefix))
        return _OTHERS[topic](build, result)


def _transforms(build: Builder, result: Result) -> Any:
    transforms = [build.transform(*link) for link in frames.links(result, build.frame_prefix)]
    return build("tf2_msgs/TFMessage", transforms=transforms) if transforms else None


def _status(build: Builder, result: Result) -> Any:
    assembly = result.assembly
    if assembly is None:
        return build.status("assembly", "ok", "no kit", {})
    values = {"kit": assembly.kit, "state": assembly.state, "reason": assembly.reason, "units": assembly.units}
    values |= {f"part/{name}": state for name, state in assembly.part_states.items()}
    level = "ok" if assembly.state in ("building", "finished") else "warn"
    return build.status("assembly", level, f"{assembly.state}: {assembly.reason}", values)


def _debug_image(build: Builder, result: Result) -> Any:
    picture = result.assembly.debug_image if result.assembly else None
    return None if picture is None else build.image(picture, "rgb8")


_OTHERS = {
    "tf": _transforms,
    "status": _status,
    "completed_cloud": clouds.completed,
    "missing_cloud": clouds.missing,
    "markers": markers.markers,
    "debug_image": _debug_image,
}
