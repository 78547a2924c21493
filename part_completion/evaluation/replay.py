"""Puts a bag or a point cloud through a pipeline, and times it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from part_completion.assembly.kit import Kit
from part_completion.messages import cloud_files
from part_completion.messages.bags import BagFrames
from part_completion.messages.fields import SECOND
from part_completion.pipeline import Pipeline
from part_completion.results import Frame, Result
from part_completion.settings import Settings


@dataclass(eq=False)
class Replay:
    """One input, from start to end."""

    source: Path
    kit_path: Path | None
    settings: Settings
    report: Callable[[str], object]
    seconds: float = 0.0  # preparing the kit, fusing and completing; not reading the input or loading the models
    stages: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # each call's seconds
    frames: int = 0
    start: int = 0  # the first frame's stamp

    def __post_init__(self) -> None:
        began = perf_counter()
        kit = None if self.kit_path is None else Kit.load(self.kit_path)
        self.seconds = perf_counter() - began
        if kit is not None:
            self.stages["kit"].append(self.seconds)
        self.bag = BagFrames(self.source, self.settings, self.report)
        self.pipeline = Pipeline(self.settings, kit)

    def results(self, every: float = 0.0, objects: bool = True) -> Iterator[Result]:
        """The answer after the last frame; and, with `every`, one for each so many seconds of the recording."""
        answered, pending = None, False
        for item in self._inputs():
            began, pending = perf_counter(), True
            if isinstance(item, Frame):
                self.pipeline.add(item)
                self.start, self.frames = self.start if self.frames else item.stamp, self.frames + 1
            else:
                self.pipeline.set_cloud(*item)
            self._count(began)
            if (
                every
                and isinstance(item, Frame)
                and (answered is None or not 0 <= item.stamp - answered < every * SECOND)
            ):
                answered, pending = item.stamp, False
                yield self._complete(objects)
        if pending:
            yield self._complete(objects)

    def _inputs(self) -> Iterator[Frame | cloud_files.Cloud]:
        if self.source.suffix.lower() in cloud_files.SUFFIXES:
            yield cloud_files.read_cloud(self.source)
        else:
            yield from self.bag

    def _complete(self, objects: bool) -> Result:
        began = perf_counter()
        result = self.pipeline.complete(objects=objects)
        self._count(began)
        return result

    def _count(self, began: float) -> None:
        self.seconds += perf_counter() - began
        while self.pipeline.seconds:
            stage, seconds = self.pipeline.seconds.popitem()
            self.stages[stage].append(seconds)
