"""Results as messages, checked after a trip through ROS's own serialisation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from part_completion.geometry.poses import rigid
from part_completion.messages.fields import stamp_of
from part_completion.messages.outgoing import TOPICS, Outgoing
from part_completion.messages.outgoing.frames import is_ours
from part_completion.results import (
    AssemblyResult,
    Box,
    LoosePart,
    MissingPart,
    NextStep,
    ObjectPart,
    Result,
    SceneObject,
)
from part_completion.synthetic.shapes import box, cylinder

NOW, SEEN, LOOSE_SEEN = 1_700_000_009_000_000_001, 1_700_000_005_000_000_002, 1_700_000_003_000_000_003


def pose(seed):
    rng = np.random.default_rng(seed)
    return rigid(Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3))


def matrix(place, turn):
    return rigid(Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix(), (place.x, place.y, place.z))


def pose_of(detection):
    return matrix(detection.results[0].pose.pose.position, detection.results[0].pose.pose.orientation)


def missing(name, seed, sure=True, mesh=None):
    mesh, covariance = mesh or box((0, 0, 0), (1, 2, 3)), np.arange(36.0).reshape(6, 6)
    outline = Box(pose(seed + 1), np.array([1.0, 2, 3]))
    return MissingPart(name, "a.ply", pose(seed), sure, 0.9, outline, mesh.vertices, mesh.faces, np.eye(3), covariance)


@pytest.fixture
def result():
    colours = np.array([[255, 128, 1], [0, 1, 255]], np.uint8)
    seat = ObjectPart("seat", "seat", 0.8, Box(pose(1), np.ones(3)), np.eye(2, 3), np.array([True, False]), colours)
    leg = replace(seat, name="leg_2", label="leg", box=Box(pose(2), np.ones(3)))
    chair = SceneObject(7, "chair", 0.7, pose(3), Box(pose(4), np.ones(3)), (seat, leg), SEEN)
    rail, guess = missing("rail", 10), missing("post", 20, sure=False)
    loose = LoosePart("rail", "a.ply", pose(30), 0.6, Box(pose(31), np.ones(3)), LOOSE_SEEN)
    assembly = AssemblyResult(
        *("stool", "building", "two parts are missing", SEEN, pose(40), (rail, guess)),
        debug_image=np.arange(18, dtype=np.uint8).reshape(2, 3, 3),
        loose=(loose,),
        next_step=NextStep(rail, pose(50), loose),
        part_states={"rail": "missing", "post": "unknown", "top": "present"},
    )
    return Result("base", NOW, (chair,), assembly)


@pytest.fixture
def sent(ros):
    from rclpy.serialization import deserialize_message, serialize_message

    from part_completion.ros.interfaces import message_class

    def send(topic, result, prefix=""):
        message = Outgoing(message_class, prefix).message(topic, result)
        return message and deserialize_message(serialize_message(message), message_class(TOPICS[topic]))

    return send


@pytest.mark.parametrize("prefix", ["", "left/"])
def test_tf_agrees_with_the_topics(sent, result, prefix):
    links = {each.child_frame_id: each for each in sent("tf", result, prefix).transforms}
    parents = {"object_7": "", "object_7/seat": "object_7", "object_7/leg_2": "object_7", "loose/rail": ""}
    parents |= {"assembly": "", "assembly/rail": "assembly"}
    assert {child: link.header.frame_id for child, link in links.items()} == {
        prefix + child: prefix + parent if parent else "base" for child, parent in parents.items()
    }
    assert all(stamp_of(link) == NOW and is_ours(child, prefix) for child, link in links.items())

    def in_base(frame):
        if frame == "base":
            return np.eye(4)
        link = links[frame]
        return in_base(link.header.frame_id) @ matrix(link.transform.translation, link.transform.rotation)

    truths = {"objects": [3], "parts": [1, 2], "missing_parts": [10], "loose_parts": [30]}
    for topic, seeds in truths.items():
        for detection, seed in zip(sent(topic, result, prefix).detections, seeds, strict=True):
            assert np.allclose(pose_of(detection), pose(seed)) and np.allclose(in_base(detection.id), pose(seed))


def test_other_frames_are_not_taken_for_ours():
    assert not any(is_ours(name, "") for name in ("assembly_table", "object_a", "loose", "left/assembly", "tool0"))


def test_a_detection_holds_its_class_box_covariance_and_last_sighting(sent, result):
    message = sent("missing_parts", result)
    (rail,) = message.detections
    assert (stamp_of(message), stamp_of(rail), rail.header.frame_id) == (NOW, SEEN, "base")
    assert (rail.results[0].hypothesis.class_id, rail.results[0].hypothesis.score) == ("rail", 0.9)
    assert list(rail.results[0].pose.covariance) == list(range(36))
    assert np.allclose(matrix(rail.bbox.center.position, rail.bbox.center.orientation), pose(11))
    assert (rail.bbox.size.x, rail.bbox.size.y, rail.bbox.size.z) == (1, 2, 3)


def test_next_step_gives_pick_approach_and_place(sent, result):
    step = sent("next_step", result).detections
    assert [(each.id, stamp_of(each)) for each in step] == [("pick", LOOSE_SEEN), ("approach", SEEN), ("place", SEEN)]
    assert np.allclose([pose_of(each) for each in step], [pose(30), pose(50), pose(10)])
    unfound = replace(result.assembly, next_step=replace(result.assembly.next_step, pick=None))
    assert [each.id for each in sent("next_step", replace(result, assembly=unfound)).detections] == [
        "approach",
        "place",
    ]


def test_an_unsure_guess_is_only_a_grey_marker(sent, result):
    guess = result.assembly.missing[1]
    unsure = replace(
        result.assembly, state="unsure", missing=(guess,), loose=(), next_step=NextStep(guess, pose(0), None)
    )
    result = replace(result, objects=(), assembly=unsure)
    assert sent("tf", result) is None
    assert not sent("missing_parts", result).detections and not sent("next_step", result).detections
    assert sent("missing_cloud", result).width == 0
    wipe, mesh, label = sent("markers", result).markers
    assert (wipe.action, mesh.type, len(mesh.points), label.text) == (wipe.DELETEALL, mesh.TRIANGLE_LIST, 36, "post")
    assert mesh.color.r == mesh.color.g == mesh.color.b and mesh.color.a < 1
    status = sent("status", result)
    assert status.level == status.WARN


def test_status_names_the_kit_and_each_part(sent, result):
    status = sent("status", result)
    values = {pair.key: pair.value for pair in status.values}
    assert (status.level, status.message) == (status.OK, "building: two parts are missing")
    assert (values["kit"], values["part/post"], values["part/top"]) == ("stool", "unknown", "present")


def test_the_cloud_is_what_its_fields_say(sent, result):
    cloud = sent("completed_cloud", result)
    formats = {2: "u1", 4: "<u2", 6: "<u4", 7: "<f4"}
    columns = {
        each.name: np.ndarray(cloud.width, formats[each.datatype], cloud.data, each.offset, cloud.point_step).copy()
        for each in cloud.fields
    }
    assert [columns[name].tolist() for name in ("x", "y", "z")] == [[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0]]
    assert columns["rgb"].view("<u4").tolist() == [0xFF8001, 0x0001FF] * 2
    assert [columns[name].tolist() for name in ("object", "part", "observed")] == [[7] * 4, [0, 0, 1, 1], [1, 0, 1, 0]]


def test_the_debug_image_keeps_its_pixels(sent, result):
    image = sent("debug_image", result)
    assert (image.height, image.width, image.step, image.encoding, list(image.data)) == (2, 3, 9, "rgb8", [*range(18)])


def test_a_fine_mesh_is_drawn_coarsely_at_its_full_size(sent, result):
    rod = missing("rod", 0, mesh=cylinder((0, 0, 0), (0, 0, 1), 0.2, corners=5000))
    assembly = replace(result.assembly, missing=(rod,), loose=())
    drawn = sent("markers", replace(result, objects=(), assembly=assembly)).markers[1]
    corners = np.array([[each.x, each.y, each.z] for each in drawn.points])
    assert len(corners) <= 6000 and np.allclose(np.ptp(corners, axis=0), (0.4, 0.4, 1), atol=0.02)


def test_nothing_gives_empty_arrays_and_deletes_the_markers(sent):
    nothing = Result("base", NOW)
    assert all(sent(topic, nothing).detections == [] for topic, kind in TOPICS.items() if "Detection" in kind)
    assert [marker.action for marker in sent("markers", nothing).markers] == [3]
    assert sent("completed_cloud", nothing).width == 0
