"""`part-completion doctor`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from part_completion.cli.options import with_settings
from part_completion.evaluation import diagnosis
from part_completion.evaluation.diagnosis import Finding
from part_completion.settings import Settings

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@with_settings
def doctor(
    settings: Settings,
    kit: Annotated[Path | None, Option(help="A kit to check.")] = None,
    bag: Annotated[Path | None, Option(help="Check this bag's camera, and not the live one.")] = None,
    namespace: Annotated[str, Option(help="The robot's namespace.")] = "/",
    seconds: Annotated[float, Option(min=0.5, help="For how long to listen, or how much of the bag to read.")] = 10.0,
) -> None:
    """Check the install, the camera and the kit, and say what to change."""
    failed = False
    for level, subject, text in _findings(settings, kit, bag, namespace, seconds):
        typer.echo(f"{typer.style(f'{level:<5}', fg=_COLOURS[level])} {subject:<12} {' '.join(text.split())}")
        failed |= level == "fail"
    raise typer.Exit(int(failed))


def _findings(
    settings: Settings, kit: Path | None, bag: Path | None, namespace: str, seconds: float
) -> Iterator[Finding]:
    install = list(diagnosis.check_install())
    yield from install
    if install[0].level == "fail":
        return
    device, pipeline = diagnosis.check_device(settings)
    yield device
    if kit is not None:
        yield diagnosis.check_kit(kit)
    if pipeline is not None and bag is not None:
        yield from diagnosis.check_bag(bag.expanduser(), pipeline, seconds)
    elif pipeline is not None and install[-1].level == "ok":
        from part_completion.ros.probe import check_graph
        from part_completion.ros.spin import start

        start([])
        yield from check_graph(pipeline, namespace, seconds)
