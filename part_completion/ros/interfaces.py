"""Message classes and qualities of service."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile

TF_QOS = QoSProfile(depth=100)
STATIC_TF_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@cache
def message_class(name: str) -> Any:
    """The class of a type such as "std_msgs/msg/Header"."""
    package, _, kind = name.rpartition("/")
    return getattr(import_module(package.replace("/", ".")), kind)


def output_qos(topic: str) -> QoSProfile:
    if topic == "tf":
        return TF_QOS
    latched = topic == "status"
    return QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE)
