import os
import platform
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from part_completion.ros.isolation import isolated_environment

# Before anything starts DDS, and inherited by every process that a test starts.
os.environ.update(isolated_environment())


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings, models and kits, which is not part of the project."""
    if not os.environ.get("PART_COMPLETION_DATA"):
        pytest.skip("PART_COMPLETION_DATA is not set")
    return Path(os.environ["PART_COMPLETION_DATA"])


@pytest.fixture(scope="session")
def ros():
    """rclpy, started. Where there are wheels or a sourced ROS, a failure to import it is an error."""
    has_wheels = (sys.platform, platform.machine()) == ("linux", "x86_64") and sys.version_info < (3, 14)
    if not (has_wheels or "ROS_DISTRO" in os.environ or find_spec("rclpy")):
        pytest.skip("no ROS is sourced, and this platform has no ROS wheels")
    import rclpy

    from part_completion.ros.spin import start

    start([])
    yield rclpy
    rclpy.shutdown()


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `part-completion` in this process, which spares each call torch's import. Gives its status and its text."""
    from part_completion.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["part-completion", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return (1, out + err + stop.value.code) if isinstance(stop.value.code, str) else (stop.value.code, out + err)

    return run
