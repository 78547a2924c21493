"""Seeded damage to messages. PART_COMPLETION_MUTATIONS=10000 runs the long form."""

import copy
import dataclasses
import os
import struct
import subprocess
import sys
import zlib
from collections import Counter
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pytest
import wire
from wire import COLOUR, DEPTH, METRES, MS, RGB, START, capture, image, info

from part_completion.geometry.raster import pixel_rays
from part_completion.messages.bags import read_frames
from part_completion.messages.cloud_files import read_cloud
from part_completion.messages.discovery import choose_topics
from part_completion.messages.storage import typestore
from part_completion.messages.stream import FrameStream
from part_completion.results import InputError
from part_completion.scene.map import SceneMap
from part_completion.settings import Settings

COUNT = int(os.environ.get("PART_COMPLETION_MUTATIONS", 600))
POINTS = pixel_rays(wire.K, wire.SHAPE) * METRES[..., None]
JPEG = wire.compressed("rgb8; jpeg compressed bgr8", wire.encoded(".jpg", RGB))
ORIGINALS = [
    capture(),
    capture(depth=image(METRES, "32FC1"), depth_info=info(d=[0.1, 0, 0, 0, 0]), colour=(f"{COLOUR}/compressed", JPEG)),
    capture(depth=(f"{DEPTH}/compressedDepth", wire.compressed_depth("16UC1", "rvl"))),
    capture(
        depth=(f"{DEPTH}/compressedDepth", wire.compressed_depth("32FC1", "png")),
        depth_info=info(model="equidistant", d=[0.1, 0, 0, 0]),
        colour=image(RGB[..., :2], "yuyv"),
    ),
    [("/tf", wire.tf()), ("/points", wire.cloud(POINTS, RGB))],
    [("/tf", wire.tf()), ("/points", wire.cloud(POINTS.reshape(1, -1, 3), RGB.reshape(1, -1, 3)))],
]
FLOATS = [0.0, -1.0, 1e-300, 1e-9, 1e9, 1e300, np.nan, np.inf, -np.inf]
WORDS = ["", "/", "world", "16UC1", "32FC1", "rgb8", "bayer_rggb8", "x", "32FC1; compressedDepth rvl", "é\n" * 500]


def leaves(message):
    for field in dataclasses.fields(message):
        value = getattr(message, field.name)
        if dataclasses.is_dataclass(value):
            yield from leaves(value)
        elif field.name != "__msgtype__" and not (field.name.isupper() and isinstance(value, int)):
            yield message, field.name
            for each in value if isinstance(value, list) else ():
                yield from leaves(each)


def damaged(value, rng):
    if isinstance(value, str):
        return WORDS[rng.integers(len(WORDS))]
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return FLOATS[rng.integers(len(FLOATS))]
    if isinstance(value, int):
        return int(rng.choice([0, 1, 2, value + 1, max(value - 1, 0), 2 * value, 255, 2**31 - 1]))
    if isinstance(value, list) or len(value) == 0 or rng.random() < 0.2:
        return value[: rng.integers(len(value) + 1)]
    value = value.copy()
    places = rng.integers(min(len(value), rng.choice([32, len(value)])), size=rng.choice([1, 3, 100, len(value)]))
    value[places] = rng.integers(256, size=len(places)) if value.dtype == np.uint8 else rng.choice(FLOATS)
    return value


def mutant(rng):
    """A frame's messages, one of them damaged. It is still one that DDS could deliver."""
    while True:
        messages = copy.deepcopy(ORIGINALS[rng.integers(len(ORIGINALS))])
        target = messages[-1 if rng.random() < 0.5 else rng.integers(len(messages))][1]
        for _ in range(rng.choice([1, 1, 2, 4])):
            options = list(leaves(target))
            holder, name = options[-2 if rng.random() < 0.2 and len(options) > 1 else rng.integers(len(options))]
            name = "data" if hasattr(holder, "data") and rng.random() < 0.3 else name
            setattr(holder, name, damaged(getattr(holder, name), rng))
        try:
            typestore().serialize_cdr(target, target.__msgtype__)
            return messages
        except Exception:  # the field's type cannot hold that value
            continue


def through(stream, messages, now):
    for topic, message in messages:
        stream.receive_tf(message, False) if topic == "/tf" else stream.receive(topic, message, now)
    return stream.take(now + 1000 * MS)


@pytest.mark.filterwarnings("error")
def test_a_damaged_frame_is_counted_or_well_formed_and_the_next_one_is_right():
    causes, scene_map = Counter(), SceneMap(0.03, 6.0, "cpu")
    for seed in range(COUNT):
        messages, stream = mutant(np.random.default_rng(seed)), FrameStream(Settings())
        stream.connect(choose_topics({topic: message.__msgtype__ for topic, message in messages}, Settings()))
        frames = through(stream, messages, 0)
        assert len(frames) + stream.drops.total() == 1, seed
        for frame in frames:
            assert all(np.isfinite(each).all() for each in (frame.depth, frame.intrinsics, frame.T_world_camera)), seed
            assert frame.depth.min() >= 0 and (frame.colour is None or frame.colour.shape == (*frame.depth.shape, 3))
            scene_map.reset()
            scene_map.add(frame)
        causes += stream.drops
        stream.connect(choose_topics({topic: message.__msgtype__ for topic, message in capture()}, Settings()))
        frames = through(stream, capture(), 2000 * MS)
        if "world" in stream.transforms.frames():  # the damage made a sound link above it, which has since been silent
            assert frames == [] and "-> world" in stream.problem, seed
            continue
        [frame] = frames
        np.testing.assert_allclose(frame.depth, METRES, atol=6e-4)
        assert frame.stamp == START
        np.testing.assert_allclose(frame.T_world_camera, wire.T_WORLD_CAMERA, atol=1e-9, err_msg=str(seed))
    print(causes)
    assert set(causes) >= {"malformed", "encoding", "calibration", "too large", "no data", "tf"}


@pytest.mark.parametrize(("name", "storage"), [("ros2", "MCAP"), ("ros2", "SQLITE3"), ("ros1.bag", None)])
def test_a_damaged_bag_is_read_or_refused(tmp_path, name, storage):
    tiny = {"depth": image(METRES[:8, :8], "32FC1"), "depth_info": info(shape=(8, 8)), "colour": None}
    bag = wire.write_bag(tmp_path / name, capture(**tiny), storage)
    file = bag if bag.is_file() else next(path for path in bag.iterdir() if path.suffix != ".yaml")
    original, outcomes = np.frombuffer(file.read_bytes(), np.uint8), set()
    for seed in range(COUNT // 20):
        file.write_bytes(damaged(original, np.random.default_rng(seed)).tobytes())
        try:
            outcomes.add(len(list(read_frames(file))))
        except InputError:
            outcomes.add(0)
    assert outcomes == {0, 1}


def oversized():
    """Small messages that claim to hold 60,000 pixels each way."""
    side, png = 60_000, bytearray(wire.encoded(".png", wire.MILLIMETRES))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    sized = {"width": side, "height": side}
    yield DEPTH, dataclasses.replace(image(METRES, "32FC1"), **sized)
    yield f"{DEPTH}/compressed", wire.compressed("16UC1; png compressed ", bytes(png))
    rvl = bytes(12) + struct.pack("<III", side, side, 0)
    yield f"{DEPTH}/compressedDepth", wire.compressed("16UC1; compressedDepth rvl", rvl)
    yield "/points", dataclasses.replace(wire.cloud(POINTS, RGB), point_step=0, row_step=0, **sized)


def refuse_oversized():
    import resource

    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + 2**28,) * 2)
    for topic, message in oversized():
        stream = FrameStream(Settings(intrinsics="70 70 40 30"))
        stream.connect(choose_topics({topic: message.__msgtype__}, Settings(intrinsics="70 70 40 30")))
        assert through(stream, [(topic, message)], 0) == [] and stream.drops == {"too large": 1}, stream.problem
    with NamedTemporaryFile(suffix=".pcd") as file, pytest.raises(InputError, match="past the limit"):
        Path(file.name).write_text("FIELDS x y z\nWIDTH 900000000\nHEIGHT 1\nPOINTS 900000000\nDATA binary\n")
        read_cloud(Path(file.name))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_images_and_clouds_past_the_limit_are_refused_under_a_cap_on_memory():
    script = "import test_mutations; test_mutations.refuse_oversized()"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
