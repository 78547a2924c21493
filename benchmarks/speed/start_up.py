"""How long each command takes, from a new process, and how long kits take to load."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.speed.bench import COMMAND, SCRATCH, Bench, Row, by_turns, python, shown, timed
from part_completion import Kit
from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.ros.bringup import READY
from part_completion.ros.isolation import isolated_environment


def commands(bench: Bench) -> Iterator[Row]:
    """The first run has an empty cache of kernels."""
    cad, paper = (min(bench.track(name).glob("cases/*")) for name in ("cad", "paper"))
    device = "--device", bench.device
    out = "--out", SCRATCH / "out", *device

    def command(*arguments: object) -> partial:
        return partial(python, *COMMAND, *arguments)

    jobs = {
        "`--help`": command("--help"),
        "`doctor`, on a bag": command("doctor", "--bag", cad / "bag", *device),
        "`node`, until it is ready": partial(_start_node, bench),
        "`run`, on a bag": command("run", cad / "bag", *out),
        "`run`, on a bag with a CAD kit": command("run", cad / "bag", "--kit", cad / "kit", *out),
        "`run`, on a cloud with a picture kit": command("run", paper / "partial.ply", "--kit", paper / "kit", *out),
    }
    for name, job in jobs.items():
        with TemporaryDirectory() as cache:
            environment = os.environ | isolated_environment() | {"NUMBA_CACHE_DIR": cache}
            yield name, *(shown(timed(job, env=environment)) for _ in range(2))
    warm = {
        "`kit`": command("kit", CAD_KIT, "--out", SCRATCH / "kit.png"),
        "`evaluate`, on one `cad` case": command("evaluate", cad.parent, "--only", cad.name, *out),
        "`demo`": command("demo", *out),
    }
    for name, job in warm.items():
        yield name, "", shown(timed(job))


def _start_node(bench: Bench, env: dict[str, str]) -> None:
    command = [sys.executable, *COMMAND, "node", "--ros-args", "-p", f"device:={bench.device}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as node:
        if not any(READY in line for line in node.stderr):
            raise RuntimeError("the node has not started")
        node.kill()


def kits(bench: Bench) -> Iterator[Row]:
    for path in (PICTURE_KIT, CAD_KIT, *sorted(bench.shared("data/kits").iterdir())):
        parts, [seconds] = Kit.load(path).parts, by_turns([partial(timed, Kit.load, path)], rounds=3)
        yield f"`{path.name}`", str(len(parts)), f"{sum(len(part.mesh.faces) for part in parts):,}", shown(seconds)
