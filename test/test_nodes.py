"""The real nodes, in this process, fed and heard over DDS. Small images and no kit, unless a test needs one."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from part_completion import InputError, Pipeline, Settings
from part_completion import pipeline as stages
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import T_TOOL_CAMERA, Cell, around_chair
from part_completion.geometry.poses import rigid

VIEWS = around_chair(4)


@pytest.fixture(scope="module")
def shots():
    cell, halved = Cell(left_out=()), np.diag([0.5, 0.5, 1])
    frames = [cell.film(view) for view in VIEWS]
    return [
        (replace(f, depth=f.depth[::2, ::2], colour=f.colour[::2, ::2], intrinsics=halved @ f.intrinsics), view)
        for f, view in zip(frames, VIEWS, strict=True)
    ]


@pytest.fixture
def start(ros):
    """Starts the nodes and a rig; both are closed after the test."""
    from part_completion.ros.rig import Rig, running_nodes

    with ExitStack() as stack:

        def start(*arguments, robot="/", camera=T_TOOL_CAMERA, **parameters):
            parameters = {"device": "cpu", "max_age": 3600, "timeout": 300} | parameters
            nodes = stack.enter_context(running_nodes(*arguments, **parameters))
            return nodes, stack.enter_context(Rig(camera, robot, tf=f"{robot.rstrip('/')}/tf"))

        yield start


def scan(rig, shots):
    for shot in shots[:-1]:
        rig.show(*shot)
    return rig.complete(*shots[-1])


def diagnosed(rig, part, wanted):
    """Waits for a status on /diagnostics that `wanted(status, values)` accepts."""
    from diagnostic_msgs.msg import DiagnosticArray

    heard = []

    def hear(message):
        statuses = [each for each in message.status if each.name.endswith(part)]
        heard.extend(each for each in statuses if wanted(each, {pair.key: pair.value for pair in each.values}))

    subscription = rig.node.create_subscription(DiagnosticArray, "/diagnostics", hear, 10)
    rig.wait(lambda: heard)
    rig.node.destroy_subscription(subscription)
    return heard[0]


def trigger(rig, service, meanwhile=lambda: None):
    from std_srvs.srv import Trigger

    return rig.call(Trigger, service, Trigger.Request(), meanwhile)


def enable(rig, on):
    from std_srvs.srv import SetBool

    assert rig.call(SetBool, "enable", SetBool.Request(data=on)).success


def set_kit(rig, path):
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    request = SetParameters.Request(parameters=[Parameter("kit", value=str(path)).to_parameter_msg()])
    return rig.call(SetParameters, "assembly/set_parameters", request).results[0]


def chair_place(rig):
    ((_, pose),) = rig.poses("objects").values()
    return pose[:3, 3]


def test_complete_pause_and_reset(start, shots):
    nodes, rig = start()
    for topic in ("parts", "completed_cloud", "markers"):
        rig.listen(topic)
    before = rig.node.get_clock().now().nanoseconds
    stamp = scan(rig, shots)
    rig.wait(lambda: min(rig.stamp("parts"), rig.stamp("completed_cloud")) >= stamp)
    assert stamp > before and rig.latest["objects"].header.frame_id == "world"
    assert np.allclose(chair_place(rig), Cell().T_world_assembly[:3, 3], atol=0.04)
    earlier = {*rig.poses("objects"), *rig.poses("parts")}
    assert set(rig.frames()) == earlier and rig.latest["completed_cloud"].width > 1000
    assert rig.latest["status"].message == "no kit"

    enable(rig, False)
    diagnosed(rig, "camera", lambda status, _: "paused" in status.message)
    fused = nodes.worker.fused
    rig.camera.send(*shots[0])
    assert not rig.spin(lambda: nodes.worker.fused != fused, 0.7) and rig.poses("objects")
    enable(rig, True)

    assert trigger(rig, "reset").success
    rig.wait(lambda: not rig.poses("objects") and len(rig.latest["markers"].markers) == 1)
    assert not rig.spin(lambda: rig.poses("objects"), 1.2)
    rig.complete(*shots[0])
    assert rig.poses("objects") and earlier.isdisjoint(rig.poses("objects"))  # no frame changes its meaning


def test_a_camera_that_starts_late_and_restarts_with_another_qos(start, shots):
    from rclpy.qos import qos_profile_sensor_data

    from part_completion.ros.simulated_camera import DEPTH, SimulatedCamera

    nodes, rig = start(camera=None)
    diagnosed(rig, "camera", lambda status, _: status.level == status.WARN and "no depth streams" in status.message)
    for qos, reliability in (5, "RELIABLE"), (qos_profile_sensor_data, "BEST_EFFORT"), (5, "RELIABLE"):
        rig.camera = SimulatedCamera(rig.node, T_TOOL_CAMERA, qos)

        def chosen(reliability=reliability):
            ours = rig.node.get_subscriptions_info_by_topic(f"/{DEPTH}")
            return [each.qos_profile.reliability.name for each in ours] == [reliability]

        rig.wait(chosen)
        fused = nodes.worker.fused.frames
        rig.show(*shots[0])
        assert nodes.worker.fused.frames > fused
        rig.camera.close()


def test_a_corrupt_frame_is_counted_and_moves_nothing(start, shots):
    _, rig = start()
    scan(rig, shots)
    place, stamp = chair_place(rig), rig.stamp("next_step")
    rig.camera.send(*shots[0], height=999)
    status = diagnosed(rig, "camera", lambda status, _: status.level == status.WARN)
    assert "/camera/depth/image_raw" in status.message
    assert sum(int(pair.value) for pair in status.values if pair.key.startswith("dropped/")) >= 1
    assert rig.stamp("next_step") >= stamp and np.allclose(chair_place(rig), place, atol=0.005)
    rig.show(*shots[0])
    diagnosed(rig, "camera", lambda status, _: status.level == status.OK)


def test_when_time_jumps_back_the_scene_starts_afresh(start, shots):
    _, rig = start()
    stamp, earlier = scan(rig, shots), set(rig.poses("objects"))
    replay = partial(rig.camera.send, *shots[0], age=1000 * 10**9)
    rig.wait(lambda: rig.stamp("objects") < stamp and rig.poses("objects"), replay)
    assert earlier.isdisjoint(rig.poses("objects"))


def test_two_robots_keep_to_their_own_cameras_and_frames(start, shots):
    rigs = {}
    for robot in ("left", "right"):
        arguments = "-r", f"__ns:=/{robot}/part_completion", "-r", f"/tf:=/{robot}/tf"
        rigs[robot] = start(*arguments, robot=f"/{robot}", frame_prefix=f"{robot}/")[1]
    shift = rigid(None, (2, 0, 0))
    scan(rigs["left"], shots)
    scan(rigs["right"], [(frame, shift @ view) for frame, view in shots])
    apart = chair_place(rigs["right"]) - chair_place(rigs["left"])
    assert np.allclose(apart, (2, 0, 0), atol=0.03)
    for robot, rig in rigs.items():
        assert rig.frames() and all(frame.startswith(f"{robot}/object_") for frame in rig.frames())


def test_complete_times_out_with_the_cause_and_results_expire(start, shots):
    nodes, rig = start(timeout=1, max_age=4)
    rig.wait(lambda: rig.poses("objects"), partial(rig.camera.send, *shots[0]))
    rig.spin(lambda: False, 0.2)
    reply = trigger(rig, "complete")
    assert (reply.success, reply.message) == (False, "timed out: no frame came")
    rig.wait(lambda: not rig.poses("objects"))


def test_nothing_stands_in_for_the_target_frame_or_for_the_clock(start, shots):
    nodes, rig = start(target_frame="base_link", timeout=2)
    reply = trigger(rig, "complete", partial(rig.camera.send, *shots[0]))
    assert not reply.success and "no TF joins 'base_link'" in reply.message
    assert nodes.worker.fused.frames == 0 and not rig.frames()
    start(use_sim_time=True)
    diagnosed(rig, "camera", lambda status, _: "/clock" in status.message)


def test_a_bad_kit_is_refused_and_the_old_one_stays(start, tmp_path):
    nodes, rig = start()
    assert set_kit(rig, CAD_KIT).successful
    rig.wait(lambda: rig.status().get("kit") == "chair_cad")
    refusal = set_kit(rig, tmp_path / "absent")
    assert not refusal.successful and "absent does not exist" in refusal.reason
    assert nodes.assembly.get_parameter("kit").value == str(CAD_KIT) and nodes.worker.pipeline.kit.name == "chair_cad"
    assert set_kit(rig, "").successful
    rig.wait(lambda: rig.latest["status"].message == "no kit")


@pytest.mark.parametrize(
    ("parameters", "cause"), [({"kit": "absent"}, "absent does not exist"), ({"max_age": -1}, "parameter max_age")]
)
def test_a_bad_parameter_stops_the_start(start, parameters, cause):
    with pytest.raises(InputError, match=cause):
        start(**parameters)


def fail_once(monkeypatch, target, name, error):
    original = getattr(target, name)

    def failing(*_, **__):
        monkeypatch.setattr(target, name, original)
        raise error

    monkeypatch.setattr(target, name, failing)


@pytest.mark.parametrize("stage", ["add", "complete"])
def test_a_workers_exception_is_reported_and_the_next_frame_is_handled(start, shots, monkeypatch, stage):
    nodes, rig = start()
    fail_once(monkeypatch, nodes.worker.pipeline, stage, ZeroDivisionError("on purpose"))
    rig.wait(lambda: nodes.worker.errors, partial(rig.camera.send, *shots[0]))
    status = diagnosed(rig, "pipeline", lambda status, _: status.level == status.ERROR)
    assert status.message == "ZeroDivisionError: on purpose"
    rig.complete(*shots[1])
    assert rig.poses("objects")


def test_a_full_gpu_hands_over_to_the_cpu_with_its_map(start, shots, monkeypatch):
    """No GPU is needed: the stages are the CPU's, and only the error and the device's name are CUDA's."""
    from torch.cuda import OutOfMemoryError

    nodes, rig = start(device="auto")
    scan(rig, shots)
    pipeline = nodes.worker.pipeline
    pipeline.device = "cuda"
    fail_once(monkeypatch, pipeline, "complete", OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"))
    rig.complete(*shots[0])
    status = diagnosed(rig, "pipeline", lambda status, values: values["device"] == "cpu" and values["errors"] == "0")
    assert status.level == status.WARN and "out of memory" in status.message
    assert rig.poses("objects") and len(pipeline.snapshot().sightings.keyframes) >= len(shots)


def test_a_gpu_that_is_full_at_the_start_is_given_up_only_if_the_choice_was_ours(monkeypatch, caplog):
    monkeypatch.setattr(stages, "choose_device", lambda _: "cuda")
    fail_once(monkeypatch, stages, "SceneMap", RuntimeError("CUDA_ERROR_OUT_OF_MEMORY"))
    assert Pipeline().device == "cpu" and "carrying on on the CPU" in caplog.text
    fail_once(monkeypatch, stages, "SceneMap", RuntimeError("CUDA_ERROR_OUT_OF_MEMORY"))
    with pytest.raises(RuntimeError):
        Pipeline(Settings(device="cuda"))


def test_recorded_frames_of_ours_are_not_relayed(start):
    from tf2_msgs.msg import TFMessage

    from part_completion.messages.outgoing.builder import Builder
    from part_completion.ros.interfaces import message_class

    nodes, rig = start()
    nodes.inputs.relay_recorded_tf()
    links = ("base_link", "assembly", "assembly/leg", "loose/leg", "object_3/seat")
    recorded = [Builder(message_class, "", 1).transform("world", child, np.eye(4)) for child in links]
    publisher = rig.node.create_publisher(TFMessage, "/part_completion/recorded/tf", 1)
    rig.wait(rig.frames, partial(publisher.publish, TFMessage(transforms=recorded)))
    assert list(rig.frames()) == ["base_link"]


def test_a_real_recording_gives_live_what_it_gives_from_its_bag(start, shared):
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from rosbags.rosbag2 import Reader

    from part_completion.messages.bags import read_frames
    from part_completion.ros.interfaces import message_class

    bag, pipeline = shared / "data/recordings/rocking_chair", Pipeline()
    for frame in read_frames(bag):
        pipeline.add(frame)
    chair = max(pipeline.complete().objects, key=lambda whole: whole.score)

    _, rig = start(camera=None)
    rig.listen("parts")
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with Reader(bag) as reader:  # each topic holds one message, which goes out as it was recorded
        for connection, _, data in reader.messages():
            rig.node.create_publisher(message_class(connection.msgtype), connection.topic, latched).publish(bytes(data))
    rig.wait(lambda: rig.poses("objects") and rig.poses("parts"))
    category, pose = rig.poses("objects")[chair.name]
    assert category == chair.category == "chair" and np.allclose(pose, chair.T_world_object, atol=0.01)
    labels = {label for frame, (label, _) in rig.poses("parts").items() if frame.startswith(f"{chair.name}/")}
    assert labels == {part.label for part in chair.parts} > {"seat", "back"}
