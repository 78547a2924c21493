"""Starts the nodes and, if asked, a bag, a simulated camera and RViz. Each of them also runs alone."""

import re
from pathlib import Path

from ament_index_python import get_package_share_path
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    SetEnvironmentVariable,
)
from launch.event_handlers import OnProcessIO
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from part_completion.demo import CAD_KIT
from part_completion.ros.bringup import FIXED_FRAME, READY, bag_command, rviz_arguments
from part_completion.ros.isolation import REPLAY_DOMAIN, isolated_environment

PACKAGE = "part_completion"
ARGUMENTS = {
    "kit": "A kit's folder, or a CAD assembly file. With none, only objects are completed.",
    "camera": "A driver preset, a depth topic, or auto (the default).",
    "bag": "A bag to play, on a ROS domain of its own.",
    "demo": "true adds a simulated camera on a bundled kit, on a ROS domain of its own.",
    "rviz": "true opens RViz, with the first frame.",
    "device": "auto (the default), cpu or cuda.",
    "target_frame": "The fixed frame. By default, the root of the camera's TF tree.",
    "namespace": "The robot's namespace. It is also put before the names of our TF frames.",
    "use_sim_time": "true follows /clock. It is the default with a bag.",
    "params_file": "A YAML file of parameters. The arguments above override it.",
}


def generate_launch_description():
    declared = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])


def actions(context):
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    demo, rviz, sim_time = (flag(name, given[name]) for name in ("demo", "rviz", "use_sim_time"))
    kit, bag, params_file = (existing(name, given[name]) for name in ("kit", "bag", "params_file"))
    if demo and bag:
        raise ValueError("give demo or bag, not both")
    robot = given["namespace"].strip("/")

    # Only what was given, so that the rest of `params_file` stands.
    texts = {name: given[name] for name in ("camera", "device", "target_frame")} | {"kit": kit or (demo and CAD_KIT)}
    overrides = {name: ParameterValue(str(text), value_type=str) for name, text in texts.items() if text}
    clock = {"use_sim_time": sim_time or not given["use_sim_time"]} if bag or given["use_sim_time"] else {}
    parameters = [robot and {"frame_prefix": f"{robot}/"}, params_file, overrides | clock]
    nodes = Node(
        package=PACKAGE,
        executable="part-completion",
        namespace=f"{robot}/{PACKAGE}".lstrip("/"),
        arguments=["node", *(["--recorded-tf"] if bag else [])],
        parameters=[each for each in parameters if each],
        output="screen",
        on_exit=fail_with,
    )

    def play(_):
        return ExecuteProcess(cmd=bag_command(bag, nodes.expanded_node_namespace), output="screen", on_exit=fail_with)

    def view(fixed_frame):
        layout = get_package_share_path(PACKAGE) / "config" / "part_completion.rviz"
        arguments = rviz_arguments(layout, fixed_frame, nodes.expanded_node_namespace)
        return Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=[clock] if clock else [])

    started = [*(isolation() if demo or bag else []), nodes]
    if demo:
        camera = ["demo", "--camera-only"]
        started.append(Node(package=PACKAGE, executable="part-completion", namespace=robot or None, arguments=camera))
    waiting = [when_logged(nodes, READY, play)] if bag else []
    waiting += [when_logged(nodes, FIXED_FRAME, view)] if rviz else []
    return waiting + started


def fail_with(event, context):
    """Launch would otherwise go on, or end with a status of 0."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"{event.process_name} has failed: its error is above")


def flag(name, text):
    if text.lower() not in ("", "true", "false", "1", "0"):
        raise ValueError(f"{name} is {text}: give true or false")
    return text.lower() in ("true", "1")


def existing(name, text):
    """The shell does not expand the ~ in kit:=~/stool."""
    if text and not Path(text).expanduser().exists():
        raise ValueError(f"{name} {text} does not exist")
    return text and str(Path(text).expanduser().absolute())


def isolation():
    variables = isolated_environment(REPLAY_DOMAIN)
    notice = f"Off the robot's graph. To look on, set ROS_DOMAIN_ID={variables['ROS_DOMAIN_ID']}"
    return [*(SetEnvironmentVariable(*each) for each in variables.items()), LogInfo(msg=notice)]


def when_logged(process, phrase, action):
    """Run `action(word)` once, when the process first logs `phrase` and a word."""
    pending = [action]

    def read(event):
        found = re.search(rf"{phrase} ([^\s\x1b]+)", event.text.decode(errors="replace"))
        return pending.pop()(found[1]) if found and pending else None

    return RegisterEventHandler(OnProcessIO(target_action=process, on_stdout=read, on_stderr=read))
