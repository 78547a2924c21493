"""`part-completion run`."""

import json
import subprocess
import sys
from dataclasses import replace

import cases
import cv2
import numpy as np
import pytest
import wire
from PIL import Image
from rosbags.rosbag2 import Reader

from part_completion.demo import CAD_KIT
from part_completion.files import written
from part_completion.geometry.raster import pixel_rays
from part_completion.messages.cloud_files import read_cloud
from part_completion.topics import TOPICS


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return wire.write_bag(tmp_path_factory.mktemp("run") / "bag", wire.filmed(cases.frames()))


def answer_to(command, source, out, *options):
    status, text = command("run", source, "--kit", CAD_KIT, "--out", out, *options)
    assert status == 0, text
    return json.loads((out / "result.json").read_text())


def test_a_bag_gives_the_missing_parts_and_the_same_again(command, bag, tmp_path):
    answer, again = (answer_to(command, bag, tmp_path) for _ in range(2))
    assert len(cases.errors(answer)) == 2 and max(cases.errors(answer)) < 0.005
    assert (answer["version"], answer["frame"], answer["stamp"]) == (1, "world", cases.frames()[-1].stamp)
    assert answer | {"seconds": 0} == again | {"seconds": 0}
    assert all(len(read_cloud(tmp_path / each["cloud"]).points) > 100 for each in answer["parts"] + answer["objects"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clouds", "picture.png", "result.json"]
    assert Image.open(tmp_path / "picture.png").size == (1800, 600)


def resent(depth_message, topic=wire.DEPTH):
    """The scene's messages, with each depth image sent in another way."""
    for frame in cases.frames():
        for name, message, time in wire.filmed([frame]):
            yield (topic, depth_message(frame), time) if name == wire.DEPTH else (name, message, time)


def as_png(frame):
    message = wire.compressed_depth("32FC1", "png", frame.depth)
    return replace(message, header=wire.header(frame.stamp))


def as_cloud(frame):
    points = pixel_rays(frame.intrinsics, frame.depth.shape) * frame.depth[..., None]
    return wire.cloud(points, frame.colour, stamp=frame.stamp)


def through_a_lens():
    k, shape, d = cases.frames()[0].intrinsics, (480, 640), np.array([0.12, -0.05, 0.002, -0.001, 0])
    pixels = np.indices(shape, np.float32)[::-1].transpose(1, 2, 0).reshape(-1, 1, 2)
    source = cv2.undistortPoints(pixels, k, d, P=k).reshape(*shape, 2)
    yield wire.DEPTH_INFO, wire.info(k, shape, d=d)
    bent = resent(lambda f: wire.image(cv2.remap(f.depth, source, None, cv2.INTER_NEAREST), "32FC1", stamp=f.stamp))
    yield from (message for message in bent if message[0] != wire.DEPTH_INFO)


WAYS = {
    "ros1.bag": lambda: resent(lambda f: wire.image(np.rint(1000 * f.depth).astype("u2"), "16UC1", stamp=f.stamp)),
    "compressed": lambda: resent(as_png, f"{wire.DEPTH}/compressedDepth"),
    "clouds": lambda: resent(as_cloud, "/camera/points"),
    "distorted": through_a_lens,
    "triggered": lambda: wire.filmed(
        replace(cases.frames()[i], stamp=wire.START + 8000 * i * wire.MS) for i in (0, 1, 3)
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_one_scene_saved_in_each_way_gives_one_answer(command, tmp_path, way):
    errors = cases.errors(answer_to(command, wire.write_bag(tmp_path / way, WAYS[way](), "SQLITE3"), tmp_path / "out"))
    assert len(errors) == 2 and max(errors) < 0.005


def test_a_fixed_and_a_wrist_camera_give_one_answer(command, tmp_path):
    fixed, *wrist = cases.frames()
    messages = [*wire.filmed([replace(fixed, stamp=f.stamp) for f in wrist], "/fixed", "fixed")]
    messages += wire.filmed(wrist, "/wrist", "wrist")
    bag = wire.write_bag(tmp_path / "bag", sorted(messages, key=lambda message: message[2]))
    answer = answer_to(command, bag, tmp_path / "out", "--camera", "/fixed/depth/image_raw,/wrist/depth/image_raw")
    assert answer["frames"] == 10 and len(cases.errors(answer)) == 2 and max(cases.errors(answer)) < 0.005


def test_a_recording_holds_each_topic_as_ros_reads_it(command, ros, bag, tmp_path):
    from rclpy.serialization import deserialize_message

    from part_completion.ros.interfaces import message_class
    from part_completion.ros.rig import pose_of

    answer = answer_to(command, bag, tmp_path, "--record", "--every", 2)
    with Reader(tmp_path / "topics") as reader:
        assert [each.msgtype for each in reader.connections] == list(TOPICS.values())
        assert reader.topics["/part_completion/missing_parts"].msgcount == 3
        last = {c.topic: deserialize_message(bytes(data), message_class(c.msgtype)) for c, _, data in reader.messages()}
    detections = last["/part_completion/missing_parts"].detections
    np.testing.assert_allclose([*map(pose_of, detections)], [part["pose"] for part in answer["parts"]], atol=1e-9)
    assert {each.id for each in detections} < {each.child_frame_id for each in last["/tf"].transforms}
    assert last["/part_completion/completed_cloud"].width > 1000 and len(last["/part_completion/markers"].markers) > 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "absent does not exist"),
        ([__file__], "is not a readable bag"),
        (["BAG", "--kit", "absent"], "kit absent does not exist"),
        (["BAG", "--camera", "realsense"], "the depth streams are /camera/depth/image_raw"),
        (["BAG", "--target-frame", "map"], "no TF joins 'map'"),
        (["BAG", "--voxel-size", "15"], "--voxel-size 15.0: Input should be less than or equal to 0.1"),
        (["BAG", "--device", "cuda"], "device cuda is not available"),
        (["BAG", "--weights", __file__], "test_run.py"),
    ],
)
def test_a_bad_input_is_one_line_that_names_the_cause(command, monkeypatch, bag, tmp_path, arguments, cause):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    status, text = command("run", *(bag if word == "BAG" else word for word in arguments), "--out", tmp_path / "out")
    assert status == 1 and text.splitlines()[-1].startswith("error: ") and cause in text.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(command, tmp_path):
    bag = wire.write_bag(tmp_path / "topics", wire.capture())
    before = {path: path.read_bytes() for path in bag.iterdir()}
    for out in (tmp_path, bag):
        status, text = command("run", bag, "--record", "--out", out)
        assert status == 1 and "overlaps the input" in text
    assert {path: path.read_bytes() for path in bag.iterdir()} == before


def test_an_interrupted_output_leaves_the_earlier_one(tmp_path):
    (file := tmp_path / "result.json").write_text("whole")
    with pytest.raises(KeyboardInterrupt), written(file) as draft:
        draft.write_text("ha")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_help_needs_neither_torch_nor_ros():
    code = "import sys; sys.modules.update(torch=None, rclpy=None); from part_completion.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "run", "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "voxel" in done.stdout, done.stderr
