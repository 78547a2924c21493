"""`part-completion evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from part_completion.cli.options import warn, with_settings
from part_completion.settings import Settings


@with_settings
def evaluate(
    cases: Annotated[Path, Argument(help="A folder of cases.")],
    out: Annotated[Path, Option(help="The folder for the answers.")],
    settings: Settings,
    only: Annotated[str, Option(help="Run only the cases whose names match this pattern.")] = "*",
) -> None:
    """Run a folder of cases."""
    import traceback

    from part_completion.evaluation.answers import write_answer
    from part_completion.evaluation.replay import Replay

    for case in sorted(cases.glob(only)):
        kit = case / "kit" if (case / "kit").exists() else None
        try:
            replay = Replay(case / "bag" if (case / "bag").exists() else case / "partial.ply", kit, settings, warn)
            *_, result = replay.results(objects=kit is None)
            write_answer(result, out / f"{case.name}.json", out / case.name, seconds=replay.seconds)
        except Exception:
            traceback.print_exc()
