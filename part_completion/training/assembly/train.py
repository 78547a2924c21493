"""Trains the assembly network."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from part_completion.assembly.network.model import CompletionNetwork
from part_completion.training.assembly.losses import completion_losses
from part_completion.training.assembly.products import CATEGORIES, generated, users_own
from part_completion.training.assembly.samples import draw_samples, mirrored
from part_completion.training.loop import Schedule, Team, fit
from part_completion.training.shards import prepared_shards
from part_completion.weight_files import SHIPPED_FOLDER, load_weights, save_weights


def train_assembly(
    out: Path,
    data: Path | None,
    samples: int,
    batch: int,
    start: Path | None,
    schedule: Schedule,
    team: Team,
    categories: Sequence[str] = (),
) -> Path:
    """Train on the products in `data`, or on generated ones of the `categories`. Returns the file of weights."""
    torch.manual_seed(schedule.seed)
    network, weights = CompletionNetwork(), out / "assembly.safetensors"
    if start is not None:
        load_weights(network, SHIPPED_FOLDER / weights.name if start == Path("shipped") else start, "assembly")
    categories = categories or tuple(CATEGORIES)
    make = partial(draw_samples, generated(categories) if data is None else users_own(data))
    origin = f"assembly {data.resolve() if data else ' '.join(categories)}"
    shards = prepared_shards(out / "samples", make, samples, schedule.seed, team, origin)

    def losses(rng: np.random.Generator) -> dict[str, torch.Tensor]:
        drawn = [shards[index][rng.integers(len(shards[index]))] for index in rng.integers(len(shards), size=batch)]
        chosen = np.stack([mirrored(sample) if rng.random() < 0.5 else sample for sample in drawn])
        return completion_losses(network, chosen, rng, team.device)

    fit(network, losses, schedule, out / "checkpoint.pt", team)
    if team.rank == 0:
        save_weights(network.state_dict(), weights, "assembly")
    return weights
