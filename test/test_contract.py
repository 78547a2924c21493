"""Holds the docs, the configuration and the layering against the code."""

import ast
import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml

from part_completion.evaluation.report import FIGURES
from part_completion.messages.discovery import PRESETS
from part_completion.topics import NAMESPACE, TOPICS

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/interfaces.md").read_text()
LAYERS = [
    {"cli"},
    {"demo"},
    {"ros"},
    {"evaluation", "training"},
    {"pipeline"},
    {"semantic", "assembly"},
    {"scene", "synthetic"},
    {"messages"},
    {"geometry"},
    {"settings", "files", "topics", "weight_files", "convolution"},
    {"results"},
]


def table(heading):
    """The first two cells of each row under a heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([^`]+)` \| `?([^`|]*)", section, re.MULTILINE))


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_down_the_layers_and_only_ros_imports_ros():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    offences = []
    for file in set((ROOT / "part_completion").rglob("*.py")) - {ROOT / "part_completion/__init__.py"}:
        own = file.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(file):
            top, _, rest = name.partition(".")
            upward = top == "part_completion" and depth[rest.partition(".")[0]] < depth[own]
            if upward or (own != "ros" and re.fullmatch(r"rclpy|rcl_interfaces|\w+_(msgs|srvs)", top)):
                offences.append(f"{file.relative_to(ROOT)} imports {name}")
    assert offences == []


def test_the_benchmarks_and_scripts_import_only_what_the_package_has():
    """They are too slow to be run here, and would otherwise break unnoticed."""
    files = [*(ROOT / "benchmarks").rglob("*.py"), *(ROOT / "scripts").glob("*.py")]
    names = {name for file in files for name in imports(file) if name.startswith("part_completion.")}
    names -= {name for name in names if name.startswith("part_completion.ros")}  # ROS may be absent
    assert len(names) > 20 and all(resolve_name(name) is not None for name in names)


def test_the_parameters_are_written_from_the_settings():
    writer = runpy.run_path(str(ROOT / "scripts/write_parameters.py"))
    advice = "run scripts/write_parameters.py"
    assert (ROOT / "config/parameters.yaml").read_text() == writer["parameter_file"](), advice
    assert writer["with_table"](PAGE) == PAGE and "max_age" in table("Parameters"), advice


def test_the_launch_arguments_are_documented():
    module = ast.parse((ROOT / "launch/bringup.launch.py").read_text())
    (declared,) = (n.value for n in module.body if isinstance(n, ast.Assign) and n.targets[0].id == "ARGUMENTS")
    assert list(table("Launch arguments")) == list(ast.literal_eval(declared))


def test_the_presets_the_figures_and_the_limits_are_documented():
    cameras, evaluation, limits = (
        (ROOT / f"docs/{name}.md").read_text() for name in ("cameras", "evaluation", "limits")
    )
    assert all(f"| `{name}` | `{depth}` | `{colour}` |" in cameras for name, (depth, colour) in PRESETS.items())
    assert all(f"`{name}`" in evaluation for name in FIGURES)
    stated = {
        "assembly.kit_meshes": "MAX_FACES MAX_FILE_BYTES",
        "assembly.kit_yaml": "MAX_PARTS MAX_YAML_BYTES",
        "assembly.picture.reference": "MAX_PIXELS",
        "geometry.clouds": "MAX_EXTENT",
        "messages.cloud_files": "MAX_POINTS",
        "messages.fields": "MAX_PIXELS",
        "messages.stream": "MAX_QUEUED",
        "messages.transforms": "MAX_LINKS",
        "scene.detection": "MAX_CLUSTERS",
        "scene.frames": "MAX_MAPPED_PIXELS",
        "scene.fusion": "MAX_SURFELS",
        "scene.sightings": "MAX_KEYFRAMES",
    }
    for module, names in stated.items():
        for name in names.split():
            assert f"| {getattr(import_module(f'part_completion.{module}'), name):,.0f} " in limits, name


def test_package_xml_names_each_ros_package_that_is_imported():
    files = [*(ROOT / "part_completion/ros").glob("*.py"), ROOT / "launch/bringup.launch.py"]
    used = {name.partition(".")[0] for file in files for name in imports(file)}
    used = {name for name in used if re.fullmatch(r"rcl.*|launch.*|ament.*|\w+_(msgs|srvs)", name)}
    used |= {kind.partition("/")[0] for kind in TOPICS.values()}
    assert used <= set(re.findall(r"<exec_depend>(.*)</", (ROOT / "package.xml").read_text()))


def test_the_launch_file_needs_none_of_our_libraries():
    """`ros2 launch` reads it with the system's Python, outside the virtual environment."""
    ours = {name.rpartition(".")[0] for name in imports(ROOT / "launch/bringup.launch.py") if "part_completion" in name}
    subprocess.run([sys.executable, "-S", "-c", f"import {', '.join(ours)}"], cwd=ROOT, check=True)


def test_every_data_file_is_packaged():
    package, setup = ROOT / "part_completion", ast.parse((ROOT / "setup.py").read_text())
    (given,) = (n.value for n in ast.walk(setup) if isinstance(n, ast.keyword) and n.arg == "package_data")
    packaged = {file for pattern in ast.literal_eval(given.values[0]) for file in package.glob(pattern)}
    files = {file for file in package.rglob("*.*") if file.suffix != ".py" and "__pycache__" not in file.parts}
    assert files <= packaged


@pytest.fixture(scope="module")
def nodes(ros):
    from part_completion.ros.rig import running_nodes

    with running_nodes() as running:
        yield running.scene, running.assembly


def named(entities, kind):
    """Those under our namespace, without the ones that every node has."""
    found = {getattr(each, kind).removeprefix(f"/{NAMESPACE}/"): each for each in entities}
    return {name: each for name, each in found.items() if "/" not in name}


def type_name(cls):
    return f"{cls.__module__.partition('.')[0]}/{cls.__name__}"


def test_the_documented_topics_services_and_parameters_are_the_nodes(nodes):
    publishers = named([each for node in nodes for each in node.publishers], "topic_name")
    assert {name: type_name(each.msg_type) for name, each in publishers.items()} == table("Topics")
    for name, each in publishers.items():
        qos, durability = each.qos_profile, "TRANSIENT_LOCAL" if name == "status" else "VOLATILE"
        assert (qos.reliability.name, qos.depth, qos.durability.name) == ("RELIABLE", 1, durability)
    services = named([each for node in nodes for each in node.services], "srv_name")
    assert {name: type_name(each.srv_type) for name, each in services.items()} == table("Services")
    scene, assembly = nodes
    assert all(map(scene.has_parameter, table("Parameters"))) and assembly.has_parameter("kit")


def test_each_rviz_display_matches_a_publisher(nodes):
    publishers = {each.topic_name: each for node in nodes for each in node.publishers}
    layout = yaml.safe_load((ROOT / "config/part_completion.rviz").read_text())
    displays = [each for each in layout["Visualization Manager"]["Displays"] if "Topic" in each]
    assert len(displays) == 4
    for display in displays:
        topic = display["Topic"]
        publisher = publishers[topic["Value"]]
        assert display["Class"] == f"rviz_default_plugins/{publisher.msg_type.__name__}"
        assert topic["Reliability Policy"].upper() == publisher.qos_profile.reliability.name
        assert topic["Durability Policy"].upper() == publisher.qos_profile.durability.name
