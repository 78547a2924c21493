"""Frames in, results out."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import TypeVar

from part_completion.assembly.follower import AssemblyFollower
from part_completion.assembly.kit import Kit
from part_completion.geometry.kernel import choose_device
from part_completion.results import Array, AssemblyResult, Frame, Result, SceneObject
from part_completion.scene.detection import detect
from part_completion.scene.map import Scene, SceneMap
from part_completion.scene.tracks import Tracks
from part_completion.semantic.completer import PartCompleter
from part_completion.settings import Settings

T = TypeVar("T")


class Pipeline:
    """Synchronous. Live, one thread calls `add`, `reset` and `snapshot`, and another `complete(snapshot)`."""

    def __init__(self, settings: Settings | None = None, kit: Kit | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.device = choose_device(settings.device)
        self.kit = kit  # may be replaced at any time, from any thread
        self.seconds: dict[str, float] = {}  # what each stage last took
        self.notice = ""  # why the GPU was given up
        self._tracks = Tracks(settings.max_age)
        self._persisting(self._build_stages)

    @property
    def epoch(self) -> int:
        """Rises whenever the map restarts. A result from a snapshot of an earlier epoch is void."""
        return self._map.epoch

    @property
    def assembly(self) -> AssemblyResult | None:
        """The assembly as tracked up to the newest frame. Quick, from any thread; `complete` does the searching."""
        kit = self.kit
        return None if kit is None else self._follower.current(kit, self.epoch)

    def add(self, frame: Frame) -> None:
        """Fuse a frame into the map, and follow the assembly in it once `complete` has found one."""
        with self._timed("fusion"):
            self._persisting(lambda: self._map.add(frame))
        if (kit := self.kit) is not None:
            with self._timed("tracking"):
                self._follower.track(kit, self.epoch, self._map.sightings)

    def set_cloud(self, points: Array, colours: Array | None = None) -> None:
        """Take (N, 3) points that come with no camera as the whole scene. With a kit, they show all that is built."""
        self._map.set_cloud(points, colours)

    def reset(self) -> None:
        """Forget the scene."""
        self._map.reset()

    def snapshot(self) -> Scene:
        return self._map.snapshot()

    def complete(self, scene: Scene | None = None, *, objects: bool = True) -> Result:
        """Complete the objects in `scene` (by default, the map as it stands) and the kit's assembly."""
        if scene is None:
            return self._persisting(lambda: self.complete(self.snapshot(), objects=objects))
        kit = self.kit
        completed: tuple[SceneObject, ...] = ()
        searching = kit is not None and self._follower.is_due(kit, scene)
        if objects or searching:
            with self._timed("detection"):
                layout = detect(scene)
        if objects:
            with self._timed("semantic"):
                completed = self._completer.complete(scene, self._tracks.follow(scene, layout.clusters))
        if kit is not None and searching:
            with self._timed("assembly"):
                self._follower.follow(kit, scene, layout)
        assembly = None if kit is None else self._follower.current(kit, scene.epoch)
        return Result(scene.world, scene.stamp, completed, assembly)

    def recover(self, error: Exception) -> bool:
        """Move to the CPU, if `error` says that the GPU is full and `device` is `auto`. For the thread that adds."""
        # torch, CuPy and cuBLAS each have their own exception for this, or none.
        full = re.search("out.of.memory|alloc.failed", str(error), re.IGNORECASE)
        if not (full and self.device == "cuda" and self.settings.device == "auto"):
            return False
        self.device, self.notice = "cpu", "the GPU ran out of memory: carrying on on the CPU"
        logging.getLogger(__name__).warning(self.notice)
        abandoned: SceneMap | None = getattr(self, "_map", None)
        self._build_stages()
        if abandoned is not None:
            self._refill_map(abandoned)
        return True

    def _build_stages(self) -> None:
        settings = self.settings
        self._map = SceneMap(settings.voxel_size, settings.max_range, self.device, settings.view_tolerance)
        self._completer = PartCompleter(settings.weights, self.device)
        self._follower = AssemblyFollower(settings, self.device)

    def _refill_map(self, abandoned: SceneMap) -> None:
        self._map.epoch = abandoned.epoch + 1
        for keyframe in abandoned.sightings.keyframes:
            self._map.add(keyframe.frame)
        if not abandoned.sightings.keyframes and (cloud := abandoned.snapshot().cloud):
            self._map.set_cloud(cloud.points, cloud.colours)

    def _persisting(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except Exception as error:
            if not self.recover(error):
                raise
        return work()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds[stage] = perf_counter() - start
