"""The checks behind `doctor`. Each says what it found and, where that is wrong, what to change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from part_completion.results import Frame, InputError
from part_completion.settings import Settings

if TYPE_CHECKING:  # the rest is imported late, so that a broken install is reported and not tripped over
    from part_completion.messages.stream import FrameStream
    from part_completion.pipeline import Pipeline

_LIBRARIES = (
    "cv2",
    "PIL",
    "scipy",
    "numba",
    "torch",
    "safetensors",
    "open3d",
    "trimesh",
    "cascadio",
    "rosbags",
    "yaml",
)
_SUBJECTS = {"tf": "TF", "calibration": "calibration", "header": "clocks", "too fast": "motion"}  # by cause of a drop
_LEVEL = np.radians(5)


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    subject: str
    text: str


def check_install() -> Iterator[Finding]:
    broken = [f"{name} does not import ({error})" for name in _LIBRARIES if (error := _import_error(name))]
    for text in broken:
        yield Finding("fail", "install", f"{text}: run `make install`, which also sees to the system's libraries")
    if not broken:
        yield Finding("ok", "install", f"every library imports, with numpy {np.__version__}")
    if find_spec("rclpy") is None:
        yield Finding("warn", "ROS", "there is no rclpy, so only bags and files can be read: source a ROS 2")
    elif error := _import_error("rclpy") or _import_error("vision_msgs.msg") or _import_error("tf2_msgs.msg"):
        yield Finding("fail", "ROS", f"{error}: source the ROS 2 that this was installed for, with its vision_msgs")
    else:
        yield Finding("ok", "ROS", "rclpy and the messages import")


def _import_error(module: str) -> str:
    try:
        import_module(module)
    except Exception as error:  # a binary built for another numpy raises all sorts
        return str(error) or repr(error)
    return ""


def check_kit(path: Path) -> Finding:
    from part_completion.assembly.kit import Kit

    try:
        kit = Kit.load(path)
    except InputError as error:
        return Finding("fail", "kit", str(error))
    text = (
        f"{kit.name} has {len(kit.parts)} parts and {'their finished poses' if kit.reference is None else 'a picture'}"
    )
    if kit.units is None:
        return Finding("warn", "kit", f"{text}; the scan has to decide their units: give `units` in kit.yaml")
    return Finding("ok", "kit", f"{text}, in {kit.units}")


def check_bag(path: Path, pipeline: Pipeline, seconds: float) -> Iterator[Finding]:
    from part_completion.messages.bags import BagFrames

    bag = BagFrames(path, pipeline.settings)

    def beginning() -> Iterator[Frame]:
        start = None
        for frame in bag:
            yield frame
            start = frame.stamp if start is None else start
            if frame.stamp - start > seconds * 1e9:
                return

    try:
        frame, count = fuse(beginning(), pipeline)
    except InputError as error:
        if not bag.stream.received:
            yield Finding("fail", "camera", str(error))
            return
        frame, count = None, 0
    yield from (Finding("warn", "bag", text) for text in bag.damage)
    yield from check_stream(bag.stream, frame, count, pipeline)


def fuse(frames: Iterable[Frame], pipeline: Pipeline) -> tuple[Frame | None, int]:
    """The last frame, and how many there were."""
    last, count = None, 0
    for last in frames:
        pipeline.add(last)
        count += 1
    return last, count


def check_stream(stream: FrameStream, frame: Frame | None, count: int, pipeline: Pipeline) -> Iterator[Finding]:
    """What came of the messages, of which `count` frames went into `pipeline`, and `frame` last."""
    for topic in stream.depth_topics:
        if stream.heard[topic]:
            yield Finding("ok", "camera", f"{stream.heard[topic]} messages on {topic}")
        else:
            yield Finding("fail", "camera", f"nothing came on {topic}: start the driver, or trigger a capture")
    for cause, reason in stream.reasons.items():
        if cause in stream.drops:
            text = f"{stream.drops[cause]} of {stream.received} frames dropped: {reason}"
            yield Finding("fail" if count <= stream.drops[cause] else "warn", _SUBJECTS.get(cause, "images"), text)
        else:
            yield Finding("warn", cause, reason)
    if frame is not None:
        yield from _check_frame(frame)
        yield from _check_views(frame, pipeline)


def _check_frame(frame: Frame) -> Iterator[Finding]:
    (height, width), focal = frame.depth.shape, frame.intrinsics[0, 0]
    angle = np.degrees(2 * np.arctan(width / 2 / focal))
    text = f"{width}x{height}, with a focal length of {focal:.0f} pixels: a view {angle:.0f} degrees wide"
    usual = 15 < angle < 140
    yield Finding("ok" if usual else "warn", "calibration", text + ("" if usual else ", which is unusual: check K"))
    measured = frame.depth[frame.depth > 0]
    text = f"{len(measured) / frame.depth.size:.0%} of the pixels read, {np.median(measured):.2f} m at the median"
    yield Finding("ok", "images", f"{text}; {'no' if frame.colour is None else 'with'} colour")
    if frame.posed:
        yield Finding("ok", "TF", f"{frame.camera} is placed in {frame.world}")
    else:
        text = f"the fixed frame {frame.world} rides on the camera, so a move restarts the map"
        yield Finding("warn", "TF", f"{text}: publish the camera's pose if it moves")


def _check_views(frame: Frame, pipeline: Pipeline) -> Iterator[Finding]:
    from part_completion.scene.detection import detect

    scene, settings = pipeline.snapshot(), pipeline.settings
    if len(scene.surface) == 0:
        yield Finding("fail", "images", f"nothing is mapped within {settings.max_range:g} m: raise `max_range`")
        return
    if scene.doubt:
        yield Finding("fail", "hand-eye", scene.doubt)
    elif scene.disagreement:
        yield Finding("ok", "hand-eye", f"views from different places agree to {1000 * scene.disagreement:.1f} mm")
    else:
        yield Finding("warn", "hand-eye", "not measured: it takes overlapping views 15 degrees or more apart")
    if frame.posed and (tilt := np.arccos(min(detect(scene).up[2], 1))) > _LEVEL:
        advice = "if it should be level, check the TF, and that the images name an optical frame (`optical_frame`)"
        yield Finding(
            "warn", "TF", f"the support is {np.degrees(tilt):.0f} degrees from level in {frame.world}: {advice}"
        )


def check_device(settings: Settings) -> tuple[Finding, Pipeline | None]:
    """Starts a pipeline, which loads the weights onto the device."""
    from part_completion.geometry.kernel import choose_device
    from part_completion.pipeline import Pipeline

    try:
        pipeline = Pipeline(settings)
    except InputError as error:
        return Finding("fail", "device", str(error)), None
    text = f"the weights load, on {pipeline.device}"
    if settings.device == "auto":
        try:
            choose_device("cuda")
        except InputError as error:
            text += f" ({error})"
    return Finding("ok", "device", text), pipeline
