"""Messages in, Frames out: the one path that a live graph and a bag share."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import RLock

import numpy as np

from part_completion.geometry.poses import rigid
from part_completion.messages.capture import Capture
from part_completion.messages.discovery import CLOUD, Camera
from part_completion.messages.fields import SECOND, BadFrame, Message, frame_of, stamp_of
from part_completion.messages.transforms import TransformBuffer
from part_completion.results import Array, Box, Frame
from part_completion.settings import Settings, volumes

MAX_QUEUED = 32  # images of each topic
_REPORT_PERIOD = 5 * SECOND
_LEAP = 5 * SECOND  # by which a stamp may outrun the clock before it needs a second one to confirm it
_SAME_EXPOSURE, _COLOUR_REACH, _COLOUR_WAIT = SECOND // 50, SECOND * 3 // 20, SECOND // 5
_HOUSING = 0.2  # metres: a fixed frame bolted nearer than this to the camera is the camera's own


@dataclass(frozen=True, eq=False)
class _Arrival:
    message: Message
    frame: str
    stamp: int
    time: int


@dataclass(eq=False)
class _Feed:
    """What one camera has sent."""

    camera: Camera
    depths: deque[_Arrival] = field(default_factory=deque)
    colours: deque[_Arrival] = field(default_factory=lambda: deque(maxlen=MAX_QUEUED))
    first: int | None = None  # when its first image came
    latest: _Arrival | None = None
    suspect: _Arrival | None = None  # its stamp or its frame has jumped: the next image tells whether it is corrupt
    previous: int = 0  # the stamp of the last image to leave the queue
    colourless: int = 0  # images in a row that found no colour


class FrameStream:
    """Any thread may `receive`; one thread calls `take`. `now` is in nanoseconds, on a clock that never falls."""

    def __init__(self, settings: Settings, report: Callable[[str], object] = lambda _: None) -> None:
        self.transforms = TransformBuffer()
        self.drops: Counter[str] = Counter()  # frames, by cause
        self.problem = ""  # why the latest frame was dropped
        self.reasons: dict[str, str] = {}  # the latest message for each cause, of a drop or of a warning
        self.heard: Counter[str] = Counter()  # messages, by topic
        self._settings, self._report, self._lock = settings, report, RLock()
        self._volumes = volumes(settings.exclude)
        self._feeds: list[_Feed] = []
        self._infos: dict[str, Message] = {}
        self._reported: dict[str, int] = {}
        self._now = 0

    def connect(self, cameras: Sequence[Camera]) -> None:
        """Take messages from these cameras. What has come from one that stays is kept."""
        with self._lock:
            known = {feed.camera.depth: feed for feed in self._feeds}
            self._feeds = [known.get(camera.depth) or _Feed(camera) for camera in cameras]
            for feed, camera in zip(self._feeds, cameras, strict=True):
                feed.camera = camera

    @property
    def topics(self) -> dict[str, str]:
        """The types of the cameras' topics, by name."""
        return {name: kind for feed in self._feeds for name, kind in feed.camera.topics.items()}

    @property
    def depth_topics(self) -> list[str]:
        return [feed.camera.depth for feed in self._feeds]

    @property
    def received(self) -> int:
        return sum(self.heard[topic] for topic in self.depth_topics)

    def receive(self, topic: str, message: Message, now: int) -> None:
        with self._lock:
            self._now = now
            self.heard[topic] += 1
            stamp = stamp_of(message) + round(self._settings.time_offset * SECOND)
            arrival = _Arrival(message, frame_of(message), stamp, now)
            for feed in self._feeds:
                if topic == feed.camera.depth:
                    self._admit(feed, arrival)
                elif topic == feed.camera.colour:
                    feed.colours.append(arrival)
                elif topic in feed.camera.topics:
                    self._infos[topic] = message

    def receive_tf(self, message: Message, static: bool) -> None:
        with self._lock:
            for link in self.transforms.add(message, static):
                self._say("transform", f"ignoring TF {link}, which is not a rigid transform between two frames")

    def clear(self) -> None:
        """Forget the images that wait."""
        with self._lock:
            for feed in self._feeds:
                feed.depths.clear()
                feed.suspect = None

    def take(self, now: int, newest: bool = False) -> list[Frame]:
        """The frames that are ready, oldest first; with `newest`, only the last of each camera."""
        with self._lock:
            self._now = now
            ready = [self._ready(feed, now) for feed in self._feeds]
            if newest and (skipped := sum(len(captures[:-1]) for captures in ready)):
                self.drops["superseded"] += skipped
        frames = []
        for capture in sorted((c for each in ready for c in each[-1 if newest else 0 :]), key=lambda c: c.stamp):
            try:
                frames.append(capture.decode(self._settings, self._colourless))
                self.problem = ""
            except BadFrame as error:
                self.drop(capture.camera.depth, error)
        return frames

    def drop(self, topic: str, error: BadFrame) -> None:
        with self._lock:
            self.drops[error.cause] += 1
            self.problem = f"{topic}: {error}"
            self._say(error.cause, self.problem, "dropping frames from ")

    def _admit(self, feed: _Feed, arrival: _Arrival) -> None:
        latest, suspect, feed.suspect = feed.latest, feed.suspect, None
        if latest is None:
            feed.first = arrival.time
        elif suspect is not None:
            if _jumped(latest, arrival) or suspect.stamp < arrival.stamp == latest.stamp:
                self._accept_jump(feed, suspect)
                return self._admit(feed, arrival)
            offset = (suspect.stamp - latest.stamp) / SECOND
            odd = f"one image is stamped {offset:+.3f} s from the last, in {suspect.frame!r}"
            self.drop(feed.camera.depth, BadFrame("header", f"{odd}, and the next does not follow it"))
        elif _jumped(latest, arrival):
            feed.suspect = arrival
            return
        self._enqueue(feed, arrival)

    def _accept_jump(self, feed: _Feed, arrival: _Arrival) -> None:
        assert feed.latest
        if arrival.stamp < feed.latest.stamp:
            self._say(
                "time", f"time jumped back by {(feed.latest.stamp - arrival.stamp) / SECOND:.3f} s: starting afresh"
            )
            self.transforms.forget_after(max((arrival.stamp + feed.latest.stamp) // 2, arrival.stamp + SECOND))
            feed.depths.clear()
            feed.previous = 0
        feed.suspect = None
        self._enqueue(feed, arrival)

    def _enqueue(self, feed: _Feed, arrival: _Arrival) -> None:
        feed.latest = arrival
        feed.depths.append(arrival)
        if len(feed.depths) > MAX_QUEUED:
            del feed.depths[MAX_QUEUED // 2]  # the oldest may be the only one that late TF has reached
            self.drops["superseded"] += 1

    def _ready(self, feed: _Feed, now: int) -> list[Capture]:
        patience, captures = round(self._settings.max_wait * SECOND), []
        if feed.suspect and not feed.depths and now - feed.suspect.time >= patience:
            self._accept_jump(feed, feed.suspect)
        waiting: list[BadFrame] = []
        for arrival in list(feed.depths):
            overdue = now - arrival.time >= patience
            if not overdue and self._awaits_colour(feed, arrival, now):
                break
            try:
                captures.append(self._gather(feed, arrival, settled=now - (feed.first or 0) >= patience))
            except BadFrame as error:
                waiting.append(error)
                if error.cause != "too fast" and not overdue:
                    continue
            # What has come for this image would have come for the earlier ones by now.
            for cause in waiting:
                self.drop(feed.camera.depth, cause)
            while feed.depths.popleft() is not arrival:
                pass
            feed.previous, waiting = arrival.stamp, []
        return captures

    @staticmethod
    def _awaits_colour(feed: _Feed, arrival: _Arrival, now: int) -> bool:
        came = bool(feed.colours) and 0 <= feed.colours[-1].stamp - arrival.stamp + _SAME_EXPOSURE < _LEAP
        return bool(feed.camera.colour) and not came and feed.colourless < 3 and now - arrival.time < _COLOUR_WAIT

    def _gather(self, feed: _Feed, arrival: _Arrival, settled: bool) -> Capture:
        camera, stamp, tf = feed.camera, arrival.stamp, self.transforms
        info = self._infos.get(camera.depth_info)
        if info is None and not camera.intrinsics and camera.depth_type != CLOUD:
            raise BadFrame("calibration", f"no CameraInfo has come on {camera.depth_info}: set `intrinsics` by hand")
        sensor = _sensor(feed, arrival)
        lead = next(each for each in self._feeds if each.latest)
        world = self._settings.target_frame.lstrip("/") or tf.ancestry(_sensor(lead, lead.latest or arrival))[-1]
        pose = tf.lookup(world, sensor, stamp)
        if not (tf.may_move(world, sensor) or settled or self._settings.target_frame):
            raise BadFrame("tf", "the rest of the TF tree may be yet to come")
        if (speed := tf.speed(world, sensor, stamp, feed.previous)) > self._settings.max_speed:
            raise BadFrame("too fast", f"the camera moves at {speed:.2f}, past `max_speed` (m/s plus rad/s)")
        excluded = tuple(
            Box(tf.lookup(world, frame, stamp) @ rigid(None, centre), np.array(size))
            for frame, size, centre in self._volumes
        )
        posed = tf.has_moved(world, sensor) or len(self._feeds) > 1 or bool(np.linalg.norm(pose[:3, 3]) > _HOUSING)
        colour, T_colour_depth = self._colour(feed, arrival)
        paired = info, colour, self._infos.get(camera.colour_info), T_colour_depth
        return Capture(camera, arrival.message, *paired, stamp, world, sensor, pose, posed, excluded)

    def _colour(self, feed: _Feed, depth: _Arrival) -> tuple[Message | None, Array]:
        nearest = min(reversed(feed.colours), key=lambda colour: abs(colour.stamp - depth.stamp), default=None)
        if nearest is None or abs(nearest.stamp - depth.stamp) > _COLOUR_REACH:
            feed.colourless += 1
            return None, np.eye(4)
        feed.colourless = 0
        while feed.colours[0] is not nearest:
            feed.colours.popleft()
        try:
            if nearest.frame == depth.frame:
                return nearest.message, np.eye(4)
            return nearest.message, self.transforms.lookup(nearest.frame, _sensor(feed, depth), depth.stamp)
        except BadFrame as error:
            self._colourless(error)
            return None, np.eye(4)

    def _colourless(self, error: BadFrame) -> None:
        self._say("colour", f"going on without colour: {error}")

    def _say(self, cause: str, text: str, lead: str = "") -> None:
        self.reasons[cause] = text
        if cause not in self._reported or self._now - self._reported[cause] >= _REPORT_PERIOD:
            self._reported[cause] = self._now
            self._report(lead + " ".join(text.split()))


def _sensor(feed: _Feed, arrival: _Arrival) -> str:
    return feed.camera.optical_frame or arrival.frame or "camera"


def _jumped(before: _Arrival, after: _Arrival) -> bool:
    return after.frame != before.frame or not 0 <= after.stamp - before.stamp <= after.time - before.time + _LEAP
