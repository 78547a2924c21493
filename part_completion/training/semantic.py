"""Trains the semantic network: scans, then priors, then weights."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from part_completion.semantic.network import HALF, PartNetwork
from part_completion.semantic.weights import SHIPPED, load_network, save_network
from part_completion.training.datasets import folder_source
from part_completion.training.loop import Schedule, Team, fit
from part_completion.training.losses import Batch, part_network_losses
from part_completion.training.priors import fit_priors
from part_completion.training.samples import generated
from part_completion.training.store import SampleStore


def train_semantic(
    out: Path, data: Path | None, samples: int, batch: int, start: Path | None, schedule: Schedule, team: Team
) -> Path:
    """Train on the objects in `data`, or on generated ones. Returns the file of weights."""
    torch.manual_seed(schedule.seed)
    network = PartNetwork() if start is None else load_network(SHIPPED if start == Path("shipped") else start)
    source = generated if data is None else folder_source(data)
    store = SampleStore(out / "samples", source, samples, schedule.seed, team, str(data.resolve()) if data else "")
    checkpoint, weights = out / "checkpoint.pt", out / "semantic.safetensors"
    if not checkpoint.exists():
        priors = fit_priors(store, HALF)
        found = priors.flatten(1).any(1)
        network.priors[found] = priors[found]

    def losses(rng: np.random.Generator) -> dict[str, torch.Tensor]:
        return part_network_losses(network, Batch.of(store.draw(batch, rng), team.device))

    fit(network, losses, schedule, checkpoint, team)
    if team.rank == 0:
        save_network(network, weights)
    return weights
