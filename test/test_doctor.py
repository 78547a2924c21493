"""`part-completion doctor`, on bags and on a live graph."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import wire
from scipy.spatial.transform import Rotation

from part_completion import Pipeline
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import T_TOOL_CAMERA, Cell, looking
from part_completion.geometry.poses import rigid


def findings(command, *options):
    """The status, and the text of each (level, subject)."""
    status, text = command("doctor", *options)
    return status, {(line[:5].strip(), line[6:18].strip()): line[19:] for line in text.splitlines()}


@pytest.fixture(scope="module")
def arc():
    cell, views = Cell(), [looking((0, 0, 0.45), 1.45, yaw, 0.5) for yaw in (0, 0.5, 1, 1.5)]
    return [replace(cell.film(view), stamp=wire.START + 500 * wire.MS * i) for i, view in enumerate(views)]


def test_a_sound_set_up_passes_every_check(command, arc, tmp_path):
    status, found = findings(command, "--bag", wire.write_bag(tmp_path / "bag", wire.filmed(arc)), "--kit", CAD_KIT)
    subjects = {"install", "device", "kit", "camera", "calibration", "images", "TF", "hand-eye"}
    assert status == 0 and {subject for level, subject in found if level == "ok"} >= subjects
    assert "640x480, with a focal length of 570 pixels" in found["ok", "calibration"]


def test_a_wrong_hand_eye_calibration_is_measured(command, arc, tmp_path):
    error = rigid(Rotation.from_rotvec([0, np.radians(1), 0]).as_matrix(), (0.01, 0, 0))
    frames = [replace(frame, T_world_camera=frame.T_world_camera @ error) for frame in arc]
    status, found = findings(command, "--bag", wire.write_bag(tmp_path / "bag", wire.filmed(frames)))
    assert status == 1 and "check the camera's hand-eye calibration" in found["fail", "hand-eye"]


@pytest.mark.parametrize(
    ("changes", "options", "subject", "advice"),
    [
        ({"depth_info": None}, [], "calibration", "set `intrinsics`"),
        ({"tf": wire.tf(stamp=wire.START - 90_000 * wire.MS)}, [], "TF", "90.000 s after the latest TF"),
        ({}, ["--target-frame", "base_link"], "TF", "no TF joins 'base_link'"),
        ({"depth": wire.image(1000 * wire.METRES, "32FC1")}, [], "images", "must be in metres"),
        ({}, ["--max-range", "0.5"], "images", "raise `max_range`"),
        ({}, ["--camera", "zed"], "camera", f"the depth streams are {wire.DEPTH}"),
        ({}, ["--kit", "absent"], "kit", "absent does not exist"),
        ({}, ["--weights", "absent"], "device", "absent"),
    ],
)
def test_each_fault_is_named_with_what_to_change(command, tmp_path, changes, options, subject, advice):
    status, found = findings(command, "--bag", wire.write_bag(tmp_path / "bag", wire.capture(**changes)), *options)
    assert status == 1 and advice in found["fail", subject]


def test_a_library_that_does_not_import_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cascadio", None)
    status, found = findings(command)
    assert status == 1 and "cascadio does not import" in found["fail", "install"]


def test_a_live_graph_shows_its_qos_and_clocks_or_that_it_is_empty(ros):
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

    from part_completion.messages.storage import typestore
    from part_completion.ros.interfaces import message_class
    from part_completion.ros.probe import check_graph
    from part_completion.ros.simulated_camera import SimulatedCamera

    def found(namespace):
        return {finding[:2]: finding.text for finding in check_graph(Pipeline(), namespace, 2.0)}

    assert "is the driver running" in found("/nobody")["fail", "camera"]
    node = ros.create_node("driver", namespace="/lossy")
    SimulatedCamera(node, T_TOOL_CAMERA, qos_profile_sensor_data)
    silent = found("/lossy")
    assert "make the driver reliable" in silent["warn", "QoS"] and "trigger a capture" in silent["fail", "camera"]
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    for topic, message in wire.capture(tf=None):
        publisher = node.create_publisher(message_class(message.__msgtype__), f"/old{topic}", latched)
        publisher.publish(bytes(typestore().serialize_cdr(message, message.__msgtype__)))
    old = found("/old")
    node.destroy_node()
    assert "is reliable" in old["ok", "QoS"] and "synchronise the machines" in old["warn", "clocks"]
