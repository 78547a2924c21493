"""Writes what the nodes would publish to an MCAP bag, for RViz or Foxglove."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import interfaces
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from part_completion.files import written
from part_completion.messages.outgoing import Outgoing
from part_completion.results import Result
from part_completion.topics import NAMESPACE, TOPICS

_VISION_MSGS = {
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
    "Detection3D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
}


@contextmanager
def recording(path: Path, frame_prefix: str) -> Iterator[Callable[[Result], None]]:
    """Yields a function that records one result."""
    store, outgoing = _typestore(), Outgoing(lambda kind: partial(_message, kind), frame_prefix)
    with written(path) as draft, Writer(draft, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        connections = {
            name: bag.add_connection(
                "/tf" if name == "tf" else f"/{NAMESPACE}/{name}",
                kind,
                typestore=store,
                offered_qos_profiles=[_qos(latched=name == "status")],
            )
            for name, kind in TOPICS.items()
        }

        def record(result: Result) -> None:
            for name, connection in connections.items():
                if (message := outgoing.message(name, result)) is not None:
                    bag.write(connection, result.stamp, store.serialize_cdr(message, TOPICS[name]))

        yield record


@cache
def _typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in _VISION_MSGS.items():
        store.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    return store


def _qos(latched: bool) -> interfaces.Qos:
    never, durability = interfaces.QosTime(0, 0), interfaces.QosDurability
    delivery = interfaces.QosHistory.KEEP_LAST, 1, interfaces.QosReliability.RELIABLE
    kept = durability.TRANSIENT_LOCAL if latched else durability.VOLATILE
    return interfaces.Qos(*delivery, kept, never, never, interfaces.QosLiveliness.AUTOMATIC, never, False)


def _message(kind: str, /, **given: Any) -> Any:
    """rosbags' class of that name, built as rclpy's is: a field that is left out takes its default."""
    fields = {name: _value(form, given.get(name)) for name, form in _typestore().fielddefs[kind][1]}
    return _typestore().types[kind](**fields)


def _value(form: Any, given: Any) -> Any:
    node, detail = form
    if node == Nodetype.NAME:
        return _message(detail) if given is None else given
    if node == Nodetype.BASE:
        return ord(given) if isinstance(given, bytes) else given or ("" if detail[0] == "string" else 0)
    (inner, element), length = detail
    if inner == Nodetype.NAME or element[0] == "string":
        return given or []
    return np.zeros(length * (node == Nodetype.ARRAY), element[0]) if given is None else np.asarray(given, element[0])
