"""Runs one case, and scores it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.evaluation.answers import Json, write_answer
from part_completion.evaluation.assembly_scores import Match, Samples, score_assembly
from part_completion.evaluation.object_scores import Detection, kind_of, score_objects
from part_completion.evaluation.replay import Replay
from part_completion.evaluation.truth import FileTruth, TfTruth, Truth
from part_completion.evaluation.views import view_of
from part_completion.geometry.poses import inverse, transform
from part_completion.messages.fields import SECOND
from part_completion.results import Array, InputError, Result
from part_completion.settings import Settings


@dataclass(frozen=True)
class Case:
    name: str
    source: Path | None
    kit: Path | None

    @classmethod
    def at(cls, folder: Path) -> Case:
        def named(*stems: str) -> Path | None:
            return next((path for stem in stems for path in sorted(folder.iterdir()) if path.stem == stem), None)

        return cls(folder.name, named("bag", "partial"), named("kit"))


@dataclass(eq=False)
class Outcome:
    """What became of a case."""

    name: str
    error: str = ""
    state: str = ""
    samples: Samples = field(default_factory=dict)
    stages: dict[str, list[float]] = field(default_factory=dict)
    drops: dict[str, int] = field(default_factory=dict)
    parts: list[Json] = field(default_factory=list)
    detections: list[Detection] = field(default_factory=list)
    true_kinds: list[str] = field(default_factory=list)
    view: Json | None = None


@dataclass(frozen=True)
class Evaluation:
    out: Path
    settings: Settings
    every: float = 0.0
    truth: Path | None = None
    truth_tf: str = ""

    def run(self, case: Case, report: Callable[[str], object]) -> Outcome:
        """A case that fails, for whatever reason, counts as an empty answer."""
        outcome = Outcome(case.name)
        (self.out / f"{case.name}.json").unlink(missing_ok=True)
        try:
            self._run(case, outcome, report)
        except Exception as error:
            outcome = Outcome(case.name, str(error) if isinstance(error, InputError) else repr(error))
            report(outcome.error)
            self._score_unanswered(case, outcome, report)
        return outcome

    def _run(self, case: Case, outcome: Outcome, report: Callable[[str], object]) -> None:
        if case.source is None:
            raise InputError("the case holds neither `bag` nor `partial.ply`")
        replay = Replay(case.source, case.kit, self.settings, report)
        source, kit, history = self._truth(case), replay.pipeline.kit, _History()
        for result in replay.results(self.every, objects=kit is None):
            if kit and result.assembly and kit.units is None and result.assembly.state != "searching":
                kit = kit.read_as(result.assembly.units)
            truth = source.at(result, kit) if source else Truth()
            matches = _score(result, truth, kit, outcome) if source else []
            history.add(result, matches, outcome.samples)
        outcome.stages, outcome.drops = dict(replay.stages), dict(replay.bag.stream.drops)
        write_answer(result, self.out / f"{case.name}.json", self.out / case.name, seconds=replay.seconds)
        outcome.samples["median_seconds"] = [replay.seconds]
        if source and kit and self.every:
            outcome.samples |= history.samples(replay.start)
        if result.assembly:
            outcome.state = f"{result.assembly.state}: {result.assembly.reason}"
        if source:
            outcome.view = view_of(replay.pipeline.snapshot(), result, truth, matches)

    def _score_unanswered(self, case: Case, outcome: Outcome, report: Callable[[str], object]) -> None:
        """Its parts and objects still count against the figures, as far as its truth can be read."""
        try:
            kit = Kit.load(case.kit) if case.kit else None
        except Exception:
            kit = None
        if isinstance(source := self._truth(case), FileTruth):
            try:
                _score(nothing := Result("", 0), source.at(nothing, kit), kit, outcome)
            except Exception as error:
                if str(error) != outcome.error:
                    report(f"left out of the figures: {error}")

    def _truth(self, case: Case) -> FileTruth | TfTruth | None:
        if self.truth_tf and case.source:
            return TfTruth(case.source, self.truth_tf)
        return FileTruth(self.truth / f"{case.name}.json") if self.truth else None


def _score(result: Result, truth: Truth, kit: Kit | None, outcome: Outcome) -> list[Match]:
    if kit is None and not truth.missing:
        outcome.samples, outcome.detections = score_objects(result.objects, truth.objects)
        outcome.true_kinds = [kind_of(true.category) for true in truth.objects]
        return []
    outcome.samples, matches = score_assembly(result.assembly, truth, cad=kit is not None and kit.reference is None)
    outcome.parts = [
        {"truth": m.true.name, "answer": m.guess and m.guess.name, "sure": bool(m.guess and m.guess.sure)}
        | {"mm": 1000 * m.error if m.guess else None, "placed": bool(m.placed)}
        for m in matches
    ]
    spare = [p for p in (result.assembly.missing if result.assembly else ()) if all(m.guess is not p for m in matches)]
    outcome.parts += [
        {"truth": None, "answer": p.name, "sure": bool(p.sure), "mm": None, "placed": False} for p in spare
    ]
    return matches


class _History:
    """The figures that need every answer of a replay, not only the last."""

    def __init__(self) -> None:
        self._false_frames, self._first_sure = 0.0, list[int]()
        self._steps: list[float] = []
        self._places: dict[str, Array] = {}

    def add(self, result: Result, matches: list[Match], samples: Samples) -> None:
        self._false_frames += sum(samples.get("false_frames", ()))
        sure = [(match, match.guess) for match in matches if match.guess and match.guess.sure]
        if not self._first_sure and any(match.placed for match, _ in sure):
            self._first_sure = [result.stamp]
        # In the true part's frame, so that following an assembly that moves is no jitter.
        places = {
            part.name: transform(inverse(m.true.T_world_part) @ part.T_world_part, part.vertices) for m, part in sure
        }
        for name in places.keys() & self._places.keys():
            self._steps.append(1000 * float(np.linalg.norm(places[name] - self._places[name], axis=1).mean()))
        self._places = places

    def samples(self, start: int) -> Samples:
        first = [(stamp - start) / SECOND for stamp in self._first_sure]
        return {"false_frames": [self._false_frames], "median_first_sure_seconds": first, "jitter_mm": self._steps}
