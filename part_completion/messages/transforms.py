"""A TF buffer. tf2's own is not there when a bag is read without ROS."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

import numpy as np

from part_completion.geometry.poses import inverse, rigid, rotation_of
from part_completion.messages.fields import SECOND, BadFrame, Message, frame_of, stamp_of
from part_completion.results import Array

MAX_LINKS = 2048
_MEMORY = 10 * SECOND
_MAX_SAMPLES = 10_000
_LATE = SECOND // 10  # a sample further back than this may mean that time has jumped
_LONGEST_GAP = 2 * SECOND
_SPEED_SPAN = SECOND // 20


@dataclass(eq=False)
class _Link:
    """The poses of a frame in its parent, by rising stamp: x, y, z and an xyzw quaternion."""

    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    poses: list[tuple[float, ...]] = field(default_factory=list)
    has_moved: bool = False  # drivers may repeat a fixed transform on /tf
    before_jump: tuple[list[int], list[tuple[float, ...]]] | None = None  # until it is clear that time has jumped

    def add(self, stamp: int, pose: tuple[float, ...]) -> None:
        self.has_moved |= not self.static and self.poses[-1:] not in ([], [pose])
        if self.static:
            self.stamps, self.poses = [], []
        elif self.before_jump and stamp >= self.before_jump[0][-1]:  # it has not: those samples were only late
            (self.stamps, self.poses), self.before_jump = self.before_jump, None
        elif self.stamps and stamp < self.stamps[-1] - _LATE:
            self.before_jump, self.stamps, self.poses = (self.stamps, self.poses), [], []
        elif self.stamps and stamp > self.stamps[0] + _LATE:
            self.before_jump = None
        at = slice(bisect_left(self.stamps, stamp), bisect_right(self.stamps, stamp))
        self.stamps[at], self.poses[at] = [stamp], [pose]
        expired = max(bisect_left(self.stamps, stamp - _MEMORY) - 1, len(self.stamps) - _MAX_SAMPLES, 0)
        del self.stamps[:expired], self.poses[:expired]

    def at(self, stamp: int) -> Array:
        if not self.stamps:
            raise BadFrame("tf", f"no TF {self.parent} -> {self.child} has come since time jumped back")
        first, last = self.stamps[0], self.stamps[-1]
        if not self.static and not first <= stamp <= last:
            offset, side = (stamp - last, "after the latest") if stamp > last else (first - stamp, "before the first")
            hint = "check the clocks, `use_sim_time` and `time_offset`" if offset > SECOND else "is TF late?"
            raise BadFrame(
                "tf", f"the stamp is {offset / SECOND:.3f} s {side} TF {self.parent} -> {self.child}: {hint}"
            )
        after = 0 if self.static else bisect_left(self.stamps, stamp)
        pose = np.array(self.poses[after])
        if not self.static and self.stamps[after] != stamp:
            before, gap = np.array(self.poses[after - 1]), self.stamps[after] - self.stamps[after - 1]
            pose[3:] *= math.copysign(1, pose[3:] @ before[3:])
            if gap > _LONGEST_GAP and np.abs(pose - before).max() > 1e-3:
                raise BadFrame("tf", f"TF {self.parent} -> {self.child} moved during a gap of {gap / SECOND:.1f} s")
            pose = _between(before, pose, (stamp - self.stamps[after - 1]) / gap)
        return rigid(rotation_of(*pose[3:]), pose[:3])


def _between(a: Array, b: Array, share: float) -> Array:
    """Linear in the translation, spherical in the quaternion."""
    angle = max(math.acos(min(float(a[3:] @ b[3:]), 1.0)), 1e-6)
    turn = a[3:] * math.sin((1 - share) * angle) + b[3:] * math.sin(share * angle)
    return np.append(a[:3] + share * (b[:3] - a[:3]), turn / math.sin(angle))


class TransformBuffer:
    """Poses at a stamp, interpolated and never extrapolated. Not thread-safe."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child, the least lately heard first

    def add(self, message: Message, static: bool) -> list[str]:
        """Take a TFMessage. Returns the links that were refused for not being rigid transforms."""
        refused = []
        for each in message.transforms:
            parent, child = frame_of(each), each.child_frame_id.lstrip("/")
            t, q = each.transform.translation, each.transform.rotation
            norm = math.hypot(q.x, q.y, q.z, q.w)
            if not (abs(norm - 1) < 0.01 and math.hypot(t.x, t.y, t.z) < 1e8 and "" != parent != child != ""):
                refused.append(f"{parent} -> {child}")
                continue
            link = self._links.pop(child, None)
            if link is None or (link.parent, link.static) != (parent, static):
                link = _Link(parent, child, static)
            link.add(stamp_of(each), (t.x, t.y, t.z, q.x / norm, q.y / norm, q.z / norm, q.w / norm))
            self._links[child] = link
            if len(self._links) > MAX_LINKS:
                del self._links[min(self._links, key=lambda name: self._links[name].static)]
        return refused

    def forget_after(self, stamp: int) -> None:
        """Time has jumped back: empty the moving links that are still past `stamp`. The tree keeps its shape."""
        for link in self._links.values():
            if not link.static and link.stamps[-1:] > [stamp]:
                link.stamps, link.poses, link.before_jump = [], [], None

    def frames(self) -> list[str]:
        return sorted(self._links)

    def ancestry(self, frame: str) -> list[str]:
        """`frame`, its parent, and so on to the root."""
        names = [frame]
        while link := self._links.get(names[-1]):
            if link.parent in names:
                raise BadFrame("tf", f"TF has a loop through {link.parent}")
            names.append(link.parent)
        return names

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """T_target_source at `stamp`."""
        return self._pose(*self._path(target, source), stamp)

    def may_move(self, target: str, source: str) -> bool:
        return any(not link.static for side in self._path(target, source) for link in side)

    def has_moved(self, target: str, source: str) -> bool:
        return any(link.has_moved for side in self._path(target, source) for link in side)

    def speed(self, target: str, source: str, stamp: int, previous: int) -> float:
        """Metres plus radians a second, just before `stamp`; as far as an error in that stamp would matter.

        A link with one pose for each image, `previous` being the last image's stamp, comes from SLAM or a
        simulator. It shares the image's clock, and so counts as still.
        """
        path = self._path(target, source)
        previous = max(previous, stamp - 2 * _SPEED_SPAN)
        timed = [
            link
            for link in path[0] + path[1]
            if not link.static and link.stamps[bisect_right(link.stamps, previous) :][:1] != [stamp]
        ]
        start = max([stamp - _SPEED_SPAN, *(link.stamps[0] for link in timed)])
        if not timed or start >= stamp:
            return 0.0
        before = self._pose(*path, stamp, dict.fromkeys(timed, start))
        step = inverse(before) @ self._pose(*path, stamp)
        turned = np.arccos(np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1))
        return float((np.linalg.norm(step[:3, 3]) + turned) * SECOND / (stamp - start))

    def _path(self, target: str, source: str) -> tuple[list[_Link], list[_Link]]:
        """The links from each frame up to the nearest ancestor of both."""
        above_target, above_source = self.ancestry(target), self.ancestry(source)
        if above_target[-1] != above_source[-1]:
            trees = f"their trees end at {above_target[-1]!r} and {above_source[-1]!r}"
            raise BadFrame("tf", f"no TF joins {target!r} and {source!r}: {trees}")
        shared = set(above_target) & set(above_source)
        to_target, to_source = (
            [self._links[n] for n in side if n not in shared] for side in (above_target, above_source)
        )
        return to_target, to_source

    @staticmethod
    def _pose(target: list[_Link], source: list[_Link], stamp: int, stamps: dict[_Link, int] | None = None) -> Array:
        poses = [np.eye(4), np.eye(4)]
        for side, links in enumerate((target, source)):
            for link in links:
                poses[side] = link.at((stamps or {}).get(link, stamp)) @ poses[side]
        return inverse(poses[0]) @ poses[1]
