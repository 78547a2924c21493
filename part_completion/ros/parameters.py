"""The settings, as ROS parameters."""

from __future__ import annotations

from pydantic import ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from part_completion.results import InputError
from part_completion.settings import Settings


def declare_settings(node: Node) -> Settings:
    values = {}
    for name, field in Settings.model_fields.items():
        # Typed by pydantic rather than by ROS, which would refuse `max_age:=60` for not being 60.0.
        described = ParameterDescriptor(description=field.description, read_only=True, dynamic_typing=True)
        values[name] = node.declare_parameter(name, field.default, described).value
    try:
        return Settings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"parameter {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
