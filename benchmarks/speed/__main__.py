"""`python -m benchmarks.speed [ROW]...` times us beside our peers, and writes the tables of docs/benchmarks.md."""

import os
import platform
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.speed import live, peers, scaling, stages, start_up
from benchmarks.speed.bench import ROOT, Bench, Row
from part_completion.geometry.kernel import choose_device

ROWS = {
    "fusion": peers.fusion,
    "cases": peers.cases,
    "parts": peers.parts,
    "rendering": peers.rendering,
    "stages": stages.stages,
    "live": live.tracking,
    "start-up": start_up.commands,
    "kits": start_up.kits,
    "scaling": scaling.tenfold,
}
PAGE, DATA = ROOT / "docs/benchmarks.md", ROOT.parent / "shared"


def main(
    rows: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(ROWS)}. By default, all.")] = None,
    data: Annotated[Path, typer.Option(envvar="PART_COMPLETION_DATA", help="Holds bench/ and data/.")] = DATA,
    device: Annotated[str, typer.Option(help="cpu or cuda. The page takes only the CPU's figures.")] = "cpu",
    cases: Annotated[int, typer.Option(min=3, help="How many of each track.")] = 24,
    write: Annotated[bool, typer.Option(help="Put the figures into the page.")] = True,
) -> None:
    if unknown := set(rows or ()) - ROWS.keys():
        raise typer.BadParameter(f"{', '.join(unknown)} is none of {', '.join(ROWS)}")
    bench = Bench(data.resolve(), choose_device(device), cases)
    failed = False
    for measure in (_machine, *(ROWS[name] for name in rows or ROWS)):
        try:
            for row in measure(bench):
                print(line := f"| {' | '.join(row)} |", flush=True)
                page = _with_line(PAGE.read_text(encoding="utf-8"), row[0], line)
                if write and bench.device == "cpu":
                    PAGE.write_text(page, encoding="utf-8")
        except Exception:  # the other rows are still worth their minutes
            traceback.print_exc()
            failed = True
    raise typer.Exit(int(failed))


def _machine(bench: Bench) -> Iterator[Row]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    yield "Machine", f"{len(os.sched_getaffinity(0))} cores of {processor[0]}; Python {platform.python_version()}"


def _with_line(page: str, title: str, line: str) -> str:
    page, found = re.subn(rf"^\| {re.escape(title)} \|.*$", lambda _: line, page, flags=re.MULTILINE)
    if found != 1:
        raise ValueError(f"{PAGE} has {found} rows called {title!r}")
    return page


typer.run(main)
