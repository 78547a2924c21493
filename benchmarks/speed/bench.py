"""What the rows share."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np

from part_completion import Frame
from part_completion.demo.cell import Cell, around_chair
from part_completion.geometry.kernel import Device

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / "build/speed"
COMMAND = ["-m", "part_completion.cli.main"]
Row = tuple[str, ...]  # the cells of a line in one of the page's tables; the first names it


@dataclass(frozen=True)
class Bench:
    data: Path
    device: Device
    cases: int

    def shared(self, name: str) -> Path:
        if not (self.data / name).exists():
            raise FileNotFoundError(f"this row needs {self.data / name}: set --data")
        return self.data / name

    def track(self, name: str) -> Path:
        """A folder with `cases` and `truth`, one part missing from each case. It is made once."""
        folder = SCRATCH / f"{name}_{self.cases}"
        if len([*folder.glob("truth/*/truth.json")]) < self.cases:
            shutil.rmtree(folder, ignore_errors=True)
            python(self.shared("bench/make_cases.py"), name, folder, "--cases", self.cases, "--missing", 1, "--seed", 7)
        return folder


def python(*arguments: object, **options: object) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{arguments} has failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = perf_counter()
    work(*arguments, **options)
    return perf_counter() - start


def by_turns(rivals: Sequence[Callable[[], float]], rounds: int = 5) -> list[float]:
    """The median of the seconds that each reports. They take turns, after a round that warms them up."""
    return np.median([[rival() for rival in rivals] for _ in range(rounds + 1)][1:], axis=0).tolist()


def shown(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (1000 * seconds, "ms")
    return f"{float(f'{value:.3g}'):g} {unit}"


def stamped(frames: Sequence[Frame]) -> list[Frame]:
    """At 30 Hz."""
    return [replace(frame, stamp=index * 33_333_333) for index, frame in enumerate(frames)]


@cache
def chair_frames() -> list[Frame]:
    """Twelve noisy VGA views around the demo's chair, which lacks two parts."""
    return stamped([*map(Cell().film, around_chair(12))])
