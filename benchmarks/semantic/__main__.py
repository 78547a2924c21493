"""The paper's evaluation: `python -m benchmarks.semantic DIR` trains three networks, and prints the tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks.semantic.baselines import PaperNetwork, UNet
from benchmarks.semantic.scoring import BOXES, FIGURES, Answer, Case, Marks, cases, mark, masks_of_points, resampled
from part_completion.geometry.voxels import SIDE
from part_completion.semantic.network import PartNetwork
from part_completion.semantic.observation import observe
from part_completion.semantic.reading import Reading, name_scores
from part_completion.semantic.shape import complete_shape
from part_completion.semantic.taxonomy import CATEGORIES, OTHER, PART_TYPES
from part_completion.semantic.weights import SHIPPED, load_network
from part_completion.synthetic.furniture import HELD_OUT
from part_completion.training.loop import Schedule, Team, fit, join_team
from part_completion.training.losses import Batch
from part_completion.training.priors import fit_priors
from part_completion.training.samples import generated
from part_completion.training.semantic import train_semantic
from part_completion.training.store import SampleStore

_BATCH = 8
_THRESHOLDS = (0.1, 0.2, 0.35, 0.5)  # each baseline is shown at the one that suits it best
Method = PartNetwork | PaperNetwork | UNet


def main(
    out: Path, core_minutes: float = 3.0, samples: int = 8000, each: int = 10, seed: int = 1, bfloat16: bool = False
) -> None:
    with join_team("cpu") as team:
        methods = _trained(out, samples, Schedule(10**9, core_minutes, bfloat16=bfloat16), team)
    marks: dict[tuple[str, str], dict[float, list[Marks]]] = defaultdict(lambda: defaultdict(list))
    for case in cases(each, seed):
        for name, method in methods.items():
            for boxes in BOXES:
                for threshold, answer in _answers(method, case, boxes):
                    marks[name, boxes][threshold].append(mark(case, answer))
    for title, figure in FIGURES.items():
        print(f"\n| {title} | Boxes | {' | '.join(HELD_OUT)} | Mean |\n{'|---' * (len(HELD_OUT) + 3)}|")
        for (name, boxes), tried in marks.items():
            best = max(tried.values(), key=lambda found: sum(FIGURES["Part IoU"](found, each) for each in HELD_OUT))
            row = [figure(best, category) for category in HELD_OUT]
            print(f"| {name} | {boxes} | {' | '.join(f'{value:.1f}' for value in (*row, np.mean(row)))} |")


def _trained(out: Path, samples: int, schedule: Schedule, team: Team) -> dict[str, Method]:
    ours = load_network(train_semantic(out, None, samples, _BATCH, None, schedule, team))
    store = SampleStore(out / "samples", generated, samples, schedule.seed, team)

    def train(name: str, network: PaperNetwork | UNet) -> Method:
        def losses(rng: np.random.Generator) -> dict[str, torch.Tensor]:
            return network.losses(Batch.of(store.draw(_BATCH, rng), team.device), rng)

        fit(network, losses, schedule, out / f"{name}.pt", team)
        return network

    return {
        "UNet": train("unet", UNet()),
        "As specified": train("paper", PaperNetwork(fit_priors(store, SIDE))),
        "Ours": ours,
        "Ours, shipped": load_network(SHIPPED),
    }


def _answers(method: Method, case: Case, boxes: str) -> Iterator[tuple[float, Answer]]:
    thresholds = (0.0,) if isinstance(method, PartNetwork) else _THRESHOLDS
    if boxes not in case.inputs:
        yield from ((each, Answer(OTHER, 0, np.zeros((len(PART_TYPES), SIDE**3), bool))) for each in thresholds)
        return
    cluster, grid = case.inputs[boxes]
    if isinstance(method, PartNetwork):
        reading = Reading.of(method, cluster, case.sightings, grid)
        scores = name_scores(reading.categories)
        category = CATEGORIES[scores.argmax()]
        shape = complete_shape(cluster, reading, category, int(reading.fronts.argmax()), case.sightings)
        yield 0.0, Answer(category, scores.max(), masks_of_points(case, shape.points, shape.types))
    else:
        seen = observe(cluster.surface.points, grid, case.sightings, cluster.base)
        category, score, masks = method.predict(torch.from_numpy(seen))
        chances = resampled(case, grid, masks.numpy())
        yield from ((each, Answer(category, score, chances > each)) for each in thresholds)


typer.run(main)
