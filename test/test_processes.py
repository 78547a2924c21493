"""The commands and the launch file, as processes of their own, heard from this one."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from part_completion import Kit
from part_completion.demo import PICTURE_KIT
from part_completion.demo.cell import LEFT_OUT, T_TOOL_CAMERA, Cell, around_chair
from part_completion.ros.bringup import bag_command, rviz_arguments
from part_completion.ros.isolation import REPLAY_DOMAIN, isolated_environment
from part_completion.topics import TOPICS

COMMAND = [sys.executable, "-m", "part_completion.cli.main"]


@contextmanager
def until_ctrl_c(command, log):
    """Runs a command, which must then stop cleanly when its process group is interrupted, as a terminal does it."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        yield lambda: process.poll() is not None and pytest.fail(log.read_text())
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0, log.read_text()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert "Traceback" not in log.read_text() and "[ERROR]" not in log.read_text()


def errors_of_missing_frames(rig, cell, mesh_of):
    """By kit part: how far its TF frame is from where the simulation left it out."""
    rig.wait(lambda: set(rig.poses("missing_parts")) <= set(rig.frames()))
    frames, errors = rig.frames(), {}
    for frame, (name, _) in rig.poses("missing_parts").items():
        assert (frames["assembly"][0], frames[frame][0]) == ("world", "assembly")
        errors[name] = cell.error(mesh_of(name), frames["assembly"][1] @ frames[frame][1])
    return errors


def test_another_process_receives_the_frames_of_the_parts_that_the_picture_shows_missing(ros, tmp_path):
    from part_completion.ros.rig import Rig

    cell, candidates = Cell(["leg_1", "seat"]), {part.name: part.mesh for part in Kit.load(PICTURE_KIT).parts}
    parameters = ["-p", f"kit:={PICTURE_KIT}", "-p", "max_age:=3600", "-p", "timeout:=300"]
    with (
        until_ctrl_c([*COMMAND, "node", "--ros-args", *parameters], tmp_path / "log") as alive,
        Rig(T_TOOL_CAMERA) as rig,
    ):
        rig.wait(rig.status, alive)
        *views, last = around_chair(12)
        for view in views:
            rig.show(cell.film(view), view)
        rig.complete(cell.film(last), last)
        errors = errors_of_missing_frames(rig, cell, lambda name: candidates[name.partition("_")[0]])
    assert sorted(name.partition("_")[0] for name in errors) == ["leg", "seat"]
    assert max(errors.values()) < 0.018  # a picture places a part to 2% of the product's length


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ros-args", "-p", "kit:=absent"], "kit absent does not exist"),
        (["--ros-args", "-p", "device:=tpu"], "parameter device"),
        (["--ros-args", "--params-file", "absent.yaml"], "absent.yaml"),
        (["--kit", "stool"], "--ros-args"),
    ],
)
def test_a_bad_argument_is_one_line_and_a_failure(ros, arguments, cause):
    run = subprocess.run([*COMMAND, "node", *arguments], capture_output=True, text=True, timeout=300)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert run.stderr.splitlines()[-1].startswith("error: ") and cause in run.stderr.splitlines()[-1]


def test_the_launch_file_runs_the_demo_and_stops_on_ctrl_c(ros, tmp_path):
    pytest.importorskip("launch_ros")
    from ament_index_python import get_resources

    if not (shutil.which("ros2") and "part_completion" in get_resources("packages")):
        pytest.skip("the package has not been built with colcon and sourced")
    from part_completion.ros.rig import Rig

    cell, context = Cell(), ros.Context()
    context.init(domain_id=int(isolated_environment(REPLAY_DOMAIN)["ROS_DOMAIN_ID"]))
    command = ["ros2", "launch", "part_completion", "bringup.launch.py", "demo:=true"]
    with until_ctrl_c(command, tmp_path / "log") as alive, Rig(None, context=context) as rig:
        rig.wait(lambda: len(rig.poses("missing_parts")) == len(LEFT_OUT), alive)
        errors = errors_of_missing_frames(rig, cell, cell.meshes.get)
    context.shutdown()
    assert max(errors.values()) < 0.005
    assert (tmp_path / "log").read_text().count("process has finished cleanly") == 2


def remapped(ros, arguments, topic):
    node = ros.create_node("remapped", cli_args=arguments)
    resolved = node.resolve_topic_name(topic)
    node.destroy_node()
    return resolved


def test_a_bag_is_played_with_a_clock_and_away_from_our_topics(ros):
    command = bag_command("/bags/my cell", "/left/part_completion")
    assert command[:9] == ["ros2", "bag", "play", "/bags/my cell", "--clock", "100", "--delay", "3", "--remap"]
    rules = ["--ros-args", *(word for rule in command[9:] for word in ("--remap", rule))]  # as `ros2 bag` passes them
    for name in TOPICS:
        recorded = "/tf" if name == "tf" else f"/left/part_completion/{name}"
        assert remapped(ros, rules, recorded) == f"/left/part_completion/recorded/{name}"
    assert remapped(ros, rules, "/tf_static") == "/tf_static"


def test_rviz_gets_the_layout_the_fixed_frame_and_the_robots_topics(ros):
    arguments = rviz_arguments(Path("/a b/layout.rviz"), "base_link", "/left/part_completion")
    assert arguments[:4] == ["-d", "/a b/layout.rviz", "-f", "base_link"]
    assert remapped(ros, arguments, "/part_completion/markers") == "/left/part_completion/markers"


@pytest.mark.parametrize(("distro", "confinement"), [("humble", "1"), ("jazzy", "LOCALHOST")])
def test_a_replay_stays_on_this_machine_and_off_the_users_domain(monkeypatch, distro, confinement):
    monkeypatch.setenv("ROS_DISTRO", distro)
    monkeypatch.setenv("ROS_DOMAIN_ID", str(REPLAY_DOMAIN))
    variables = isolated_environment(REPLAY_DOMAIN)
    assert variables["ROS_DOMAIN_ID"] != str(REPLAY_DOMAIN)
    assert variables["ROS_LOCALHOST_ONLY" if distro == "humble" else "ROS_AUTOMATIC_DISCOVERY_RANGE"] == confinement
