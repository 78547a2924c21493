"""Opens a ROS 1 or ROS 2 bag of any form, and streams its messages."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from posixpath import join

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from part_completion.messages import salvage
from part_completion.messages.fields import Message
from part_completion.results import InputError

TF = "tf2_msgs/msg/TFMessage"


@cache
def typestore(ros1: bool = False) -> Typestore:
    """The standard messages. Those that we read are the same in every release, so a bag's own are not parsed."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    if ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store


class Bag:
    """A context manager. One that is damaged is read up to the damage, and `report` is told."""

    def __init__(self, path: Path, report: Callable[[str], object]) -> None:
        self.path, self._report, self._stack = path, report, ExitStack()
        self._ros1 = ".bag" in path.suffixes[-2:] and path.is_file()
        self._reader: rosbag1.Reader | rosbag2.Reader | None = None
        self.topics: dict[str, str] = {}  # types by absolute name

    def __enter__(self) -> Bag:
        if not self.path.exists():
            raise InputError(f"{self.path} does not exist")
        try:
            reader = rosbag1.Reader(self.path) if self._ros1 else rosbag2.Reader(self.path)
            self._stack.enter_context(reader)
            self._reader = reader
            named = {(each.topic, each.msgtype) for each in reader.connections if each.msgcount}
        except Exception as error:  # the readers, their codecs and SQLite each have their own
            named = {(topic, kind) for topic, kind, _, _ in salvage.records(self.path)}
            if not named:
                raise InputError(f"{self.path} is not a readable bag: {error}") from None
            self._report(f"{self.path} was not closed properly: reading what there is")
        self.topics = {join("/", topic): kind.replace("tf/msg/tfMessage", TF) for topic, kind in sorted(named)}
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Message | None]]:
        """The topic, the time of recording and the message, which is None if it cannot be parsed."""
        store = typestore(self._ros1)
        parse = store.deserialize_ros1 if self._ros1 else store.deserialize_cdr
        for topic, time, data in self._records(topics):
            try:
                message = parse(data, self.topics[topic])
            except Exception:  # the parsers are generated code, and fail in many ways on bad bytes
                message = None
            yield topic, time, message

    def _records(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        if self._reader is None:
            records = ((join("/", topic), time, data) for topic, _, time, data in salvage.records(self.path))
            yield from (record for record in records if record[0] in topics)
        elif connections := [each for each in self._reader.connections if join("/", each.topic) in topics]:
            try:
                for connection, time, data in self._reader.messages(connections):
                    yield join("/", connection.topic), time, data
            except Exception as error:
                self._report(f"{self.path} is damaged, and was read up to there: {error}")
