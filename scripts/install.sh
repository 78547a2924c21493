#!/usr/bin/env bash
# Install the project, and all that it needs, into .venv. docs/install.md explains the three cases.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

apt_install() {
  local sudo=sudo
  [ "$(id -u)" != 0 ] || sudo=
  echo "Installing system packages: $*"
  $sudo apt-get update -qq
  $sudo apt-get install -qq -y --no-install-recommends "$@"
}

holds() { "$python" -c "import platform, sys; sys.exit(not ($1))"; }

holds "sys.version_info >= (3, 10)" || { echo "Python 3.10 or newer is needed: set PYTHON." >&2; exit 1; }
"$python" -c "import ensurepip" 2>/dev/null || apt_install python3-venv

if [ -n "${ROS_DISTRO:-}" ]; then
  # ROS's messages are compiled against its numpy, and load beside any later one of the same major version.
  "$python" -m venv --system-site-packages .venv
  versions=("numpy==$("$python" -c 'import numpy; print(numpy.__version__[0])').*")
else
  "$python" -m venv .venv
  versions=()
  if holds "sys.version_info >= (3, 11)"; then versions=(--constraint requirements/pinned.txt); fi
fi
touch .venv/COLCON_IGNORE
.venv/bin/python -m pip install --quiet ${versions[@]+"${versions[@]}"} --editable ".[test,lint]"
.venv/bin/python -c "import open3d" 2>/dev/null || apt_install libusb-1.0-0 libgl1 libegl1 libgomp1

if [ -n "${ROS_DISTRO:-}" ]; then
  .venv/bin/python -c "import vision_msgs" 2>/dev/null || apt_install "ros-$ROS_DISTRO-vision-msgs"
elif holds "(sys.platform, platform.machine()) == ('linux', 'x86_64') and sys.version_info < (3, 14)"; then
  command -v cmake >/dev/null && command -v g++ >/dev/null || apt_install cmake g++
  holds "__import__('os').path.exists(__import__('sysconfig').get_path('include') + '/Python.h')" ||
    apt_install python3-dev
  .venv/bin/python -m pip install --quiet --requirement requirements/ros-wheels.txt
  .venv/bin/python scripts/generate_interfaces.py
else
  echo "No ROS is sourced, and this platform has no ROS wheels: all but the nodes will work."
fi
