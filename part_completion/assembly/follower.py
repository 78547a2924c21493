"""Follows the work on one assembly: slow searches of the map on one thread, and each new frame on another."""

from __future__ import annotations

from dataclasses import dataclass, replace
from threading import Lock

from part_completion.assembly.kit import Kit
from part_completion.assembly.report import report
from part_completion.assembly.searches import Searches
from part_completion.assembly.work import Work
from part_completion.geometry.kernel import Device
from part_completion.geometry.precedence import urgently
from part_completion.results import Array, AssemblyResult
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene
from part_completion.scene.sightings import Keyframe, Sightings
from part_completion.settings import Settings


@dataclass(frozen=True, eq=False)
class _State:
    kit: Kit
    epoch: int
    work: Work | None
    result: AssemblyResult
    debug_image: Array | None


class AssemblyFollower:
    def __init__(self, settings: Settings, device: Device) -> None:
        self._settings, self._device = settings, device
        self._searches: Searches | None = None
        self._state: _State | None = None
        self._newest = -1, Sightings()  # the map's epoch and frames
        self._lock = Lock()

    def current(self, kit: Kit, epoch: int) -> AssemblyResult:
        state = self._state_of(kit, epoch)
        return state.result if state else AssemblyResult(kit.name, "searching", "nothing has been searched yet", 0)

    def track(self, kit: Kit, epoch: int, sightings: Sightings) -> None:
        """Take account of the newest of `sightings`."""
        with self._lock, urgently():
            self._newest = epoch, sightings
            if state := self._state_of(kit, epoch):
                self._state = self._advanced(state, sightings.keyframes[-1:])

    def is_due(self, kit: Kit, scene: Scene) -> bool:
        """Whether a search of the scene could add to what tracking says."""
        state = self._state_of(kit, scene.epoch)
        return state is None or state.work is None or self._searches is None or self._searches.is_due(state.work, scene)

    def follow(self, kit: Kit, scene: Scene, layout: Layout) -> None:
        """Search a scene, and carry the answer through the frames that have come since."""
        if self._searches is None or self._searches.kit is not kit:
            self._searches = Searches(kit, self._settings, self._device)
        before = self._state_of(kit, scene.epoch)
        work, doubt = self._searches.search(before.work if before else None, scene, layout)
        debug_image = self._searches.debug_image
        if work is None or work.body.lost is not None:
            result = AssemblyResult(kit.name, "searching", doubt, scene.stamp, debug_image=debug_image)
        else:
            result = report(kit, work, self._settings, debug_image)

        state = _State(kit, scene.epoch, work, result, debug_image)
        state = self._caught_up(state)  # mostly without the lock, which would hold up the frames
        with self._lock:
            self._state = self._caught_up(state)

    def _state_of(self, kit: Kit, epoch: int) -> _State | None:
        state = self._state
        return state if state and state.kit is kit and state.epoch == epoch else None

    def _caught_up(self, state: _State) -> _State:
        epoch, sightings = self._newest
        if state.work is None or epoch != state.epoch:
            return state
        return self._advanced(state, tuple(each for each in sightings.keyframes if each.frame.stamp > state.work.stamp))

    def _advanced(self, state: _State, keyframes: tuple[Keyframe, ...]) -> _State:
        if state.work is None or not keyframes:
            return state
        work = state.work
        for keyframe in keyframes:
            work = work.after(keyframe)
        if work.body.lost is not None and state.result.state == "searching":
            return replace(state, work=work)
        return replace(state, work=work, result=report(state.kit, work, self._settings, state.debug_image))
