"""Keeps demos, replays and tests off a live robot's graph."""

from __future__ import annotations

import os
from pathlib import Path

REPLAY_DOMAIN = 91
PROFILE = Path(__file__).with_name("large_images.xml")


def isolated_environment(domain: int | None = None) -> dict[str, str]:
    """Variables that confine DDS to this machine, on a domain that is not the user's. By default, one per process."""
    domain = 20 + os.getpid() % 70 if domain is None else domain
    if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
        domain += 1
    variables = {"ROS_DOMAIN_ID": str(domain), "ROS_STATIC_PEERS": "", "ROS_DISCOVERY_SERVER": ""}
    variables["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(PROFILE)  # the user's own might name a robot as a peer
    if os.environ.get("ROS_DISTRO") == "humble":
        return variables | {"ROS_LOCALHOST_ONLY": "1"}
    return variables | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
