"""A bag to Frames, by the path that the live node takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from part_completion.messages import realsense
from part_completion.messages.discovery import choose_topics
from part_completion.messages.fields import SECOND, BadFrame
from part_completion.messages.storage import TF, Bag
from part_completion.messages.stream import FrameStream
from part_completion.results import Frame, InputError
from part_completion.settings import Settings


def read_frames(path: Path, settings: Settings | None = None) -> Iterator[Frame]:
    """Every usable frame of a bag, streamed. Raises InputError, with the cause, if there is none."""
    return iter(BagFrames(Path(path), settings or Settings()))


class BagFrames:
    """Iterates over a bag's frames. `stream` then holds the drops, and the TF around the current frame."""

    def __init__(self, path: Path, settings: Settings, report: Callable[[str], object] = lambda _: None) -> None:
        self._path, self._settings, self._report = path, settings, report
        self.stream = FrameStream(settings)
        self.damage: list[str] = []  # what is wrong with the file

    def __iter__(self) -> Iterator[Frame]:
        with Bag(self._path, self._damaged) as bag:
            settings = self._settings.model_copy(update={"depth_scale": realsense.depth_scale(bag, self._settings)})
            self.stream, count = FrameStream(settings, self._report), 0
            try:
                self.stream.connect(choose_topics(bag.topics, settings))
            except InputError as error:
                raise InputError(f"{self._path}: {error}") from None
            for frame in self._frames(bag):
                count += 1
                yield frame
        if count == 0:
            raise InputError(f"{self._path} has no usable frame: {self.stream.problem or 'its images are unreadable'}")

    def _damaged(self, text: str) -> None:
        self.damage.append(text)
        self._report(text)

    def _frames(self, bag: Bag) -> Iterator[Frame]:
        stream, topics, now = self.stream, self.stream.topics, 0
        stream.receive_tf(realsense.extrinsics(bag), static=True)
        tf = tf_topics(bag.topics, next(iter(topics)))
        for topic, time, message in bag.messages([*topics, *tf]):
            if time > now:  # all that was recorded at one time is taken together
                yield from stream.take(now)
                now = time
            if message is None:
                if topic in stream.depth_topics:
                    stream.drop(topic, BadFrame("malformed", "a message cannot be parsed"))
            elif topic in tf:
                stream.receive_tf(message, static=topic.endswith("_static"))
            else:
                message.header.frame_id = realsense.stream_of(topic) or message.header.frame_id
                stream.receive(topic, message, now)
        for _ in range(2):  # the second lets through a last frame whose stamp had jumped
            yield from stream.take(now + 60 * SECOND)


def tf_topics(topics: dict[str, str], camera: str) -> list[str]:
    """/tf and /tf_static; of a robot that has its own, those in the camera's namespace."""
    found = []
    for name in ("tf", "tf_static"):
        named = [topic for topic, kind in topics.items() if kind == TF and topic.endswith(f"/{name}")]
        above = [topic for topic in named if camera.startswith(topic.removesuffix(name))]
        found += [max(above, key=len)] if above else named if len(named) == 1 else []
    return found
