"""`part-completion evaluate`."""

from __future__ import annotations

import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.progress import track
from typer import Argument, Option

from part_completion.cli.options import warn, with_settings
from part_completion.files import keep_apart
from part_completion.results import InputError
from part_completion.settings import Settings


@with_settings
def evaluate(
    cases: Annotated[Path, Argument(help="A folder of cases. Each holds `bag` or `partial.ply`, and perhaps `kit`.")],
    out: Annotated[Path, Option(help="The folder for each CASE.json, and for the report.")],
    settings: Settings,
    truth: Annotated[Path | None, Option(help="A folder with each CASE.json as it should be.")] = None,
    truth_tf: Annotated[str, Option(help="Take the truth from the bags' TF frames that start with this.")] = "",
    every: Annotated[float, Option(min=0, help="Answer once in so many seconds of a bag, not only at its end.")] = 0.0,
    baseline: Annotated[Path | None, Option(help="An earlier run's folder, to compare with.")] = None,
    require: Annotated[list[str] | None, Option(help="Fail unless, say, 'PA>=90'. May be given again.")] = None,
    only: Annotated[str, Option(help="Run only the cases whose names match this pattern.")] = "*",
) -> None:
    """Run a folder of cases; with their truth, score them and write a report."""
    cases, out, truth = cases.expanduser(), out.expanduser(), truth and truth.expanduser()
    folders = _folders(cases, only, truth)
    if truth and truth_tf:
        raise InputError("give --truth or --truth-tf, not both")
    keep_apart([out / "report.json", *(out / folder.name for folder in folders)], [cases, truth, *folders])

    from part_completion.evaluation import report as reports
    from part_completion.evaluation.cases import Case, Evaluation
    from part_completion.geometry.kernel import choose_device

    choose_device(settings.device)
    requirements = [reports.Requirement.parse(text) for text in require or ()]
    earlier = reports.read_baseline(baseline.expanduser()) if baseline else None
    out.mkdir(parents=True, exist_ok=True)
    evaluation, outcomes, console = Evaluation(out, settings, every, truth, truth_tf), [], Console(stderr=True)
    for folder in track(folders, "Evaluating", console=console, transient=True, disable=not console.is_terminal):
        outcomes.append(evaluation.run(Case.at(folder), partial(warn, subject=folder.name)))
        if not console.is_terminal:
            print(f"{len(outcomes)}/{len(folders)} {folder.name}", file=sys.stderr)

    report = reports.build_report(outcomes, requirements, earlier)
    if truth or truth_tf:
        reports.write_report(report, outcomes, out)
    for name, value in report["figures"].items():
        before = earlier and earlier["figures"].get(name)
        print(f"{name:<26}{value:>10g}" + ("" if before is None else f"  ({value - before:+.4g})"))
    print(f"wrote {out / 'report.html' if truth or truth_tf else out}")
    if all(outcome.error for outcome in outcomes):
        raise InputError(f"every case failed; {outcomes[0].name}: {outcomes[0].error}")
    if report["breaches"]:
        raise InputError("; ".join(report["breaches"]))


def _folders(cases: Path, only: str, truth: Path | None) -> list[Path]:
    if not cases.is_dir():
        raise InputError(f"{cases} is not a folder of cases")
    folders = [f for f in sorted(cases.iterdir()) if f.is_dir() and fnmatch(f.name, only) and f.name[0] != "."]
    if not folders:
        raise InputError(f"{cases} holds no case" + (f" named {only}" if only != "*" else ""))
    if any(folder.name == "report" for folder in folders):
        raise InputError(f"rename the case {cases / 'report'}: its answer would take the place of report.json")
    if truth and (lacking := [folder.name for folder in folders if not (truth / f"{folder.name}.json").is_file()]):
        raise InputError(f"{truth / lacking[0]}.json does not exist: each case needs its truth, in the answers' form")
    return folders
