"""The simulated robot, the demo without ROS, and the examples."""

import re
import runpy
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from part_completion.demo import CAD_KIT
from part_completion.demo.animation import Animation
from part_completion.demo.cell import T_TOOL_CAMERA, Cell
from part_completion.demo.robot import EXCLUDE, Robot
from part_completion.demo.tour import complete_directly
from part_completion.geometry.poses import about_z, inverse, rigid
from part_completion.results import AssemblyResult, Box, LoosePart, MissingPart, NextStep, Result

EXAMPLES = Path(__file__).parent.parent / "examples"
PICK, PLACE = rigid(about_z(0.5), (1, 2, 0.02)), rigid([[1, 0, 0], [0, 0, -1], [0, 1, 0]], (0, 0, 0.6))
APPROACH = rigid(None, (0, 0, 0.1)) @ PLACE


def test_a_robot_builds_the_chair_from_next_step_alone(ros, tmp_path):
    """Each pose is judged against the cell as it was filmed for the image whose stamp it bears as last seen."""
    from part_completion.messages.fields import stamp_of
    from part_completion.ros.rig import Rig, pose_of, running_nodes

    cell = Cell(("leg_1", "rail", "backrest"), lying=True, seed=1)
    animation, captions, filmed, errors = Animation(cell), [], {}, []

    def judge(topic, message):
        for each in message.detections if topic in ("missing_parts", "loose_parts", "next_step") else ():
            if each.id != "approach":
                mesh, loose = cell.meshes[each.results[0].hypothesis.class_id], each.id.startswith(("loose", "pick"))
                errors.append(
                    (filmed[stamp_of(each)].error(mesh, pose_of(each), loose=loose), topic, each.id, captions[-1:])
                )

    nodes = running_nodes(kit=str(CAD_KIT), exclude=EXCLUDE, max_age=3600, timeout=300)
    with nodes, Rig(T_TOOL_CAMERA) as rig:
        rig.on_message, rig.camera.on_sent = judge, lambda stamp: filmed.update({stamp: deepcopy(cell)})
        for caption in Robot(cell, rig).build():
            captions.append(caption)
            if caption.startswith("next_step"):
                animation.add(caption, list(rig.poses("missing_parts").values()), rig.poses("next_step"))
    assert not cell.loose and cell.worst_fit() < 0.005
    assert "the chair is pushed" in captions and sum(caption.endswith("dropped") for caption in captions) == 1
    assert len(errors) > 20 and [each for each in errors if each[0] > 0.005] == []
    animation.save(tmp_path / "build.gif")
    assert Image.open(tmp_path / "build.gif").n_frames == 4


def test_the_demo_without_ros_places_both_parts_and_draws_them(tmp_path, capsys):
    complete_directly("cpu", tmp_path / "demo.png")
    errors = dict(re.findall(r"assembly/([a-z]+)\S* is ([\d.]+) mm", capsys.readouterr().out))
    assert errors.keys() == {"leg", "backrest"} and max(map(float, errors.values())) < 5
    picture = np.asarray(Image.open(tmp_path / "demo.png"))
    assert picture.shape[1] == 3 * picture.shape[0] and all(panel.std() > 10 for panel in np.hsplit(picture, 3))


def test_the_python_example_finds_the_backrest():
    script = EXAMPLES / "python_api.py"
    names = runpy.run_path(str(script))
    (part,) = names["result"].assembly.missing
    assert part.sure and part.name == "backrest" and len(script.read_text().splitlines()) <= 20
    assert names["cell"].error(names["cell"].meshes["backrest"], part.T_world_part) < 0.005
    assert [whole.category for whole in names["result"].objects] == ["chair"]


@pytest.fixture
def gripper(ros):
    """A function that sends the example's node a step seen some seconds ago, and returns its answer."""
    from geometry_msgs.msg import PoseArray
    from rclpy.executors import SingleThreadedExecutor
    from vision_msgs.msg import Detection3DArray

    from part_completion.messages.fields import stamp_of
    from part_completion.messages.outgoing import Outgoing
    from part_completion.ros.interfaces import message_class

    example = runpy.run_path(str(EXAMPLES / "gripper_poses.py"))
    node, executor, heard = example["GripperPoses"](), SingleThreadedExecutor(), []
    executor.add_node(node)
    publisher = node.create_publisher(Detection3DArray, "part_completion/next_step", 1)
    node.create_subscription(PoseArray, "gripper_poses", heard.append, 1)

    def answer(pick_age=0, place_age=0):
        now = node.get_clock().now().nanoseconds
        outline, nothing = Box(PICK @ rigid(None, (0.1, 0, 0)), np.array([0.2, 0.02, 0.04])), np.empty((0, 3))
        place = MissingPart("rail", "", PLACE, True, 1, outline, nothing, nothing, nothing)
        pick = None if pick_age is None else LoosePart("rail", "", PICK, 1, outline, now - pick_age * 10**9)
        step = NextStep(place, APPROACH, pick)
        result = Result("base", now, (), AssemblyResult("kit", "building", "", now - place_age * 10**9, next_step=step))
        for _ in range(1000):
            publisher.publish(Outgoing(message_class).message("next_step", result))
            executor.spin_once(timeout_sec=0.1)
            if heard and stamp_of(heard[-1]) == now:
                return [example["to_matrix"](pose) for pose in heard[-1].poses]
        pytest.fail("the example did not answer")

    yield answer
    node.destroy_node()


def test_the_gripper_example_carries_one_grasp_from_pick_to_place(gripper):
    at_pick, at_approach, at_place = gripper()
    assert np.allclose(at_pick[:3, 3], (PICK @ [0.1, 0, 0.1, 1])[:3])
    assert np.allclose(at_pick[:3, 2], (0, 0, -1)) and np.allclose(at_pick[:3, 1], PICK[:3, 1])
    T_gripper_part = inverse(at_pick) @ PICK
    assert np.allclose(at_approach @ T_gripper_part, APPROACH) and np.allclose(at_place @ T_gripper_part, PLACE)


@pytest.mark.parametrize("ages", [(60, 0), (0, 60), (-60, 0), (None, 0)])
def test_the_gripper_example_refuses_a_stale_or_partial_step(gripper, ages):
    assert len(gripper()) == 3 and gripper(*ages) == []
