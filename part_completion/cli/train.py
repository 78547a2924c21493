"""`part-completion train`."""

from __future__ import annotations

from enum import Enum
from math import inf
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from part_completion.files import keep_apart
from part_completion.results import InputError


class Network(str, Enum):
    semantic = "semantic"
    assembly = "assembly"


class Device(str, Enum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def train(
    network: Annotated[Network, Argument(help="The network to train.")],
    out: Annotated[
        Path, Option(help="The folder for samples, the checkpoint and the weights. Give it again to resume.")
    ],
    data: Annotated[
        Path | None, Option(help="PartNet, or a folder of your own objects or kits. Unset, generated ones.")
    ] = None,
    steps: Annotated[int, Option(min=1)] = 9000,
    core_minutes: Annotated[float, Option(min=0.001, help="End sooner, after this much processor time.")] = inf,
    samples: Annotated[int, Option(min=1, help="How many to prepare; each takes about 100 kB of disk.")] = 28000,
    batch: Annotated[int, Option(min=1, help="Samples a step, in each process.")] = 12,
    rate: Annotated[float, Option(min=0, help="The peak learning rate.")] = 3e-3,
    start: Annotated[Path | None, Option(help="Weights to start from, or `shipped`. Unset, random ones.")] = None,
    category: Annotated[list[str] | None, Option(help="Generate only these, for the assembly network.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = Device.auto,
    bfloat16: Annotated[bool, Option(help="Mixed precision: faster on processors and GPUs that have it.")] = False,
) -> None:
    """Train either network. Under torchrun, start `-m part_completion.cli.main train ...`."""
    out, data, start = out.expanduser(), data and data.expanduser(), start and start.expanduser()
    if data and not data.is_dir():
        raise InputError(f"{data} is not a folder")
    if category and (data or network is Network.semantic):
        raise InputError("--category chooses among generated products, for `train assembly` without --data")
    keep_apart([out], [data, start])

    from part_completion.geometry.kernel import choose_device
    from part_completion.training.assembly.train import train_assembly
    from part_completion.training.loop import Schedule, join_team
    from part_completion.training.semantic import train_semantic

    schedule = Schedule(steps, core_minutes, rate, seed, bfloat16)
    with join_team(choose_device(device.value)) as team:
        if network is Network.semantic:
            weights = train_semantic(out, data, samples, batch, start, schedule, team)
        else:
            weights = train_assembly(out, data, samples, batch, start, schedule, team, category or ())
    if team.rank == 0:
        print(f"wrote {weights}")
