"""The figures of a run, as JSON and as one HTML page."""

from __future__ import annotations

import json
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from part_completion.evaluation.answers import VERSION, Json, write_json
from part_completion.evaluation.cases import Outcome
from part_completion.evaluation.object_scores import mean_average_precision
from part_completion.files import written
from part_completion.results import InputError

HIGHER_IS_BETTER = ["PA", "MA", "placed", "solved", "sure_precision", "sure_recall", "found", "found_precision"]
HIGHER_IS_BETTER += ["IoU", "mAP25", "category", "object_precision"]
LOWER_IS_BETTER = ["CCD", "median_mm", "median_offset_mm", "median_degrees", "false_frames", "jitter_mm"]
LOWER_IS_BETTER += ["median_first_sure_seconds", "median_seconds", "failed"]
FIGURES = ("cases", *HIGHER_IS_BETTER, *LOWER_IS_BETTER)
_COMPARISONS = {">=": operator.ge, "<=": operator.le}


@dataclass(frozen=True)
class Requirement:
    figure: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Requirement:
        match = re.fullmatch(r"\s*(\w+)\s*([<>]=)\s*(\d+\.?\d*|\.\d+)\s*", text)
        if match is None or match[1] not in FIGURES:
            raise InputError(f"--require {text!r} is not FIGURE>=N or FIGURE<=N; the figures are {', '.join(FIGURES)}")
        return cls(match[1], match[2], float(match[3]))

    def breach(self, figures: Json) -> str:
        """Empty if it is met. A figure that was not measured does not meet it."""
        value = figures.get(self.figure)
        met = value is not None and _COMPARISONS[self.comparison](value, self.bound)
        found = "was not measured" if value is None else f"is {value:g}"
        return "" if met else f"{self.figure} {found}, and must be {self.comparison} {self.bound:g}"


def read_baseline(path: Path) -> Json:
    """The figures of an earlier run, from its folder or its report.json."""
    file = path / "report.json" if path.is_dir() else path
    try:
        report = json.loads(file.read_text(encoding="utf-8"))
        if report["version"] != VERSION:
            raise ValueError(f"its format is version {report['version']}")
        cases = {case["name"]: _numbers(case["figures"]) for case in report["cases"]}
        return {"figures": _numbers(report["figures"]), "cases": cases}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{file} is not an earlier run's report: {error!r}") from None


def build_report(outcomes: Sequence[Outcome], requirements: Sequence[Requirement], baseline: Json | None) -> Json:
    figures, stages = summarise(outcomes), _pooled(outcome.stages for outcome in outcomes)
    cases = [
        {"name": each.name, "error": each.error, "state": each.state, "figures": summarise([each])}
        | {"parts": each.parts, "drops": each.drops}
        for each in outcomes
    ]
    return {
        "version": VERSION,
        "figures": figures,
        "breaches": [breach for each in requirements if (breach := each.breach(figures))],
        "stages": {
            name: {"calls": len(times), "median_ms": 1000 * np.median(times), "p95_ms": 1000 * np.quantile(times, 0.95)}
            for name, times in stages.items()
        },
        "cases": sorted(cases, key=_badness, reverse=True),
        "baseline": baseline,
    }


def summarise(outcomes: Sequence[Outcome]) -> Json:
    figures: Json = {"cases": len(outcomes), "failed": sum(bool(each.error) for each in outcomes)}
    for name, values in _pooled(each.samples for each in outcomes).items():
        average = sum if name == "false_frames" else np.median if name.startswith("median") else np.mean
        figures[name] = round(float(average(values)), 3)  # type: ignore[operator]
    if kinds := [kind for each in outcomes for kind in each.true_kinds]:
        figures["mAP25"] = round(mean_average_precision([d for each in outcomes for d in each.detections], kinds), 3)
    return {name: figures[name] for name in FIGURES if name in figures}


def write_report(report: Json, outcomes: Sequence[Outcome], out: Path) -> None:
    write_json(out / "report.json", report)
    content = report | {"views": {each.name: each.view for each in outcomes}, "lower_is_better": LOWER_IS_BETTER}
    # With no `<` in it, no name can end the element that holds it. The page puts names into text nodes alone.
    data = json.dumps(content).replace("<", "\\u003c")
    page, script = (files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("page.html", "page.js"))
    with written(out / "report.html") as draft:
        draft.write_text(page.replace("/* script */", script).replace("/* data */", data), encoding="utf-8")


def _numbers(figures: Json) -> dict[str, float]:
    return {name: float(value) for name, value in figures.items()}


def _pooled(groups: Iterable[dict[str, list[float]]]) -> dict[str, list[float]]:
    pooled: dict[str, list[float]] = defaultdict(list)
    for group in groups:
        for name, values in group.items():
            pooled[name] += values
    return {name: values for name, values in pooled.items() if values}


def _badness(case: Json) -> tuple[float, ...]:
    figures = defaultdict(float, case["figures"])
    worst = max((part["mm"] or 0 for part in case["parts"]), default=0)
    shortfalls = (100 - case["figures"].get(name, 100) for name in ("solved", "placed", "found", "mAP25", "IoU"))
    return figures["false_frames"], figures["failed"], *shortfalls, worst
