"""The two threads behind the nodes: one writes the map, the other searches snapshots of it."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event, Thread
from time import monotonic, monotonic_ns
from typing import Any

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.geometry.raster import pinhole
from part_completion.messages.fields import SECOND
from part_completion.messages.stream import FrameStream
from part_completion.pipeline import Pipeline
from part_completion.results import AssemblyResult, Frame, InputError, Result

_POLL = 0.05  # seconds, so that the stream's waits expire
_SEARCH_PERIOD, _OBJECTS_PERIOD = 0.2, 1.0  # the least seconds from the end of one search to the next
_ERROR_SHOWN = 5.0  # seconds
_UNSEARCHED = "nothing has been searched yet"


@dataclass(frozen=True)
class Moment:
    """The map as it was after some frame."""

    frames: int = 0  # fused since the start
    stamp: int = 0


@dataclass(frozen=True, eq=False)
class Answer:
    result: Result  # under the stamp of the newest frame, which has not contradicted it
    searched: Moment = Moment()  # what the last search for objects and assembly alike was shown
    era: int = 0


@dataclass(frozen=True, eq=False)
class _Search:
    result: Future[Result]
    shown: Moment
    with_objects: bool
    era: int
    epoch: int


class Worker:
    """One other thread, the executor's, may call the public methods."""

    def __init__(
        self,
        pipeline: Pipeline,
        stream: FrameStream,
        *,
        clock: Callable[[], int],
        on_answer: Callable[[], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.pipeline = pipeline
        self.fused = Moment()
        self.searches = 0
        self.errors = 0
        self.hurried = False  # someone waits for a whole answer
        self._stream, self._clock, self._on_answer, self._on_error = stream, clock, on_answer, on_error
        self._error = "", 0.0
        self._era = 0  # rises with each reset and change of kit
        self._resets_asked = self._resets_done = 0
        self._answer = Answer(Result("", 0, assembly=self._searching("no frame has come yet")))
        self._epoch = pipeline.epoch
        self._fused_at: int | None = None  # None while the map is empty, or too old to be searched
        self._search: _Search | None = None
        self._following = False  # whether what the pipeline tracks comes from a search that still counts
        self._shown = {False: Moment(), True: Moment()}  # to the last search, and to the last with objects
        self._rested_at = {False: 0.0, True: 0.0}
        self._searcher = ThreadPoolExecutor(1, thread_name_prefix="search")
        self._woken, self._stopped = Event(), False
        self._thread = Thread(target=self._run, name="map")

    def start(self) -> None:
        """Fusion is compiled first, or a first run would lose the frames of its first seconds."""
        self.pipeline.add(Frame(np.ones((48, 64), np.float32), pinhole(64, 48, 60.0)))
        self.pipeline.reset()
        self._epoch = self.pipeline.epoch
        self._thread.start()

    def stop(self) -> None:
        """A search or a compilation under way cannot be interrupted: it runs on, and its result is dropped."""
        self._stopped = True
        self._thread.join(timeout=2)
        self._searcher.shutdown(wait=False)

    def wake(self) -> None:
        self._woken.set()

    def reset(self) -> None:
        self._stream.clear()
        self._resets_asked += 1
        self._era += 1

    def use_kit(self, kit: Kit | None) -> None:
        self.pipeline.kit = kit
        self._era += 1

    @property
    def answer(self) -> Answer:
        """Empty from the moment of a reset or a change of kit, whatever the threads are in the middle of."""
        answer = self._answer
        if answer.era == self._era:
            return answer
        return Answer(replace(answer.result, objects=(), assembly=self._searching(_UNSEARCHED)))

    @property
    def recent_error(self) -> str:
        text, when = self._error
        return text if monotonic() - when < _ERROR_SHOWN else ""

    def _run(self) -> None:
        while not self._stopped:
            self._woken.wait(_POLL)
            self._woken.clear()
            before = self._answer
            try:
                self._step()
            except Exception as error:  # whatever it was, the next frame deserves its turn
                self._fail(error)
            if self._answer is not before and not self._stopped:
                self._on_answer()

    def _step(self) -> None:
        era = self._era  # read first: `reset` raises it last
        if self._resets_done != self._resets_asked:
            self._resets_done, self._fused_at = self._resets_asked, None
            self.pipeline.reset()
        self._fuse()
        if era != self._answer.era or self._epoch != self.pipeline.epoch:
            self._answer, self._epoch = replace(self._answer, era=era), self.pipeline.epoch
            self._shown = dict.fromkeys(self._shown, Moment())
            self._withdraw(_UNSEARCHED)
        self._collect_search()
        if self._following and self._answer.result.assembly is not (tracked := self.pipeline.assembly):
            self._revise(assembly=tracked)
        if self._fused_at is not None and self._clock() - self._fused_at > self.pipeline.settings.max_age * SECOND:
            self._fused_at = None
            self._withdraw("no frame has come for `max_age` seconds")
        if self._fused_at is not None and self._search is None:
            self._start_search()

    def _fuse(self) -> None:
        for frame in self._stream.take(monotonic_ns(), newest=True):
            self.pipeline.add(frame)
            self.fused, self._fused_at = Moment(self.fused.frames + 1, frame.stamp), self._clock()
            self._revise(world=frame.world, stamp=frame.stamp)

    def _start_search(self) -> None:
        for with_objects in (True, False) if self.pipeline.kit else (True,):
            rested = self.hurried or monotonic() >= self._rested_at[with_objects]
            if rested and self._shown[with_objects] != self.fused:
                self._shown |= {False: self.fused, with_objects: self.fused}
                result = self._searcher.submit(self.pipeline.complete, self.pipeline.snapshot(), objects=with_objects)
                result.add_done_callback(lambda _: self.wake())
                self._search = _Search(result, self.fused, with_objects, self._answer.era, self._epoch)
                return

    def _collect_search(self) -> None:
        search = self._search
        if search is None or not search.result.done():
            return
        self._search, self._rested_at[False] = None, monotonic() + _SEARCH_PERIOD
        if search.with_objects:
            # Objects give way to the assembly, on which a robot waits.
            self._rested_at[True] = monotonic() + max(_OBJECTS_PERIOD, 3 * self.pipeline.seconds.get("semantic", 0))
        found = search.result.result()
        if (search.era, search.epoch) == (self._answer.era, self._epoch) and self._fused_at is not None:
            self.searches, self._following = self.searches + 1, True
            if search.with_objects:
                self._revise(objects=found.objects)
                self._answer = replace(self._answer, searched=search.shown)

    def _fail(self, error: Exception) -> None:
        if self.pipeline.recover(error):
            return
        expected = isinstance(error, InputError)
        text = str(error) if expected else f"{type(error).__name__}: {error}"
        self.errors, self._error = self.errors + 1, (text, monotonic())
        self._on_error(text if expected else traceback.format_exc())
        self._withdraw(text)

    def _withdraw(self, reason: str) -> None:
        self._revise(objects=(), assembly=self._searching(reason))
        self._answer, self._following = replace(self._answer, searched=Moment()), False

    def _searching(self, reason: str) -> AssemblyResult | None:
        kit = self.pipeline.kit
        return None if kit is None else AssemblyResult(kit.name, "searching", reason, self.fused.stamp)

    def _revise(self, **changes: Any) -> None:
        self._answer = replace(self._answer, result=replace(self._answer.result, **changes))
