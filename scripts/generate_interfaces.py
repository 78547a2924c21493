"""Generate tf2_msgs and vision_msgs, which have no wheels, into the environment that runs this script.

The fields are upstream's, so the messages are the same on the wire as those of an installed ROS.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy

PACKAGES = {
    "tf2_msgs": {"TFMessage": ["geometry_msgs/TransformStamped[] transforms"]},
    "vision_msgs": {
        "BoundingBox3D": ["geometry_msgs/Pose center", "geometry_msgs/Vector3 size"],
        "ObjectHypothesis": ["string class_id", "float64 score"],
        "ObjectHypothesisWithPose": ["ObjectHypothesis hypothesis", "geometry_msgs/PoseWithCovariance pose"],
        "Detection3D": [
            "std_msgs/Header header",
            "ObjectHypothesisWithPose[] results",
            "BoundingBox3D bbox",
            "string id",
        ],
        "Detection3DArray": ["std_msgs/Header header", "Detection3D[] detections"],
    },
}
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Generated</description>
  <maintainer email="maintainers@example.org">part_completion</maintainer><license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""
PREFIX = Path(sys.prefix)


def repair_include_paths() -> None:
    """The wheels' CMake files name the Python and numpy headers of the machine that built them."""
    for file in PREFIX.glob("share/*/cmake/*Export.cmake"):
        text = file.read_text()
        if "/opt/python" in text:
            text = re.sub(r'/opt/python/[^;"]*/numpy/_?core/include', numpy.get_include(), text)
            file.write_text(re.sub(r'/opt/python/[^;"]*/include/python[\d.]+', sysconfig.get_path("include"), text))


def generate(name: str, folder: Path) -> None:
    (folder / "msg").mkdir()
    for message, fields in PACKAGES[name].items():
        (folder / "msg" / f"{message}.msg").write_text("\n".join(fields) + "\n")
    files = " ".join(f"msg/{message}.msg" for message in PACKAGES[name])
    (folder / "package.xml").write_text(MANIFEST.format(name=name))
    (folder / "CMakeLists.txt").write_text(CMAKE_LISTS.format(name=name, files=files))
    options = {
        "CMAKE_INSTALL_PREFIX": PREFIX,
        "CMAKE_PREFIX_PATH": PREFIX,
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    environment = {**os.environ, "AMENT_PREFIX_PATH": str(PREFIX)}
    for arguments in (
        ["-S", ".", "-B", "build", *(f"-D{option}={value}" for option, value in options.items())],
        ["--build", "build", "--parallel", str(os.cpu_count() or 1)],
        ["--install", "build"],
    ):
        step = subprocess.run(["cmake", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
        if step.returncode:
            sys.exit(f"{step.stdout}{step.stderr}\ncould not generate {name}")


if __name__ == "__main__":
    repair_include_paths()
    for package in PACKAGES:
        if find_spec(package) is None:
            print(f"Generating {package}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                generate(package, Path(scratch))
