"""The paper's losses: projection for the view, and classification and pose for the part."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from part_completion.assembly.network.inputs import CELLS
from part_completion.assembly.network.model import CompletionNetwork, Seen, tensors
from part_completion.results import Array

_QUERIES = 18


def completion_losses(
    network: CompletionNetwork, samples: Array, rng: np.random.Generator, device: torch.device
) -> dict[str, Tensor]:
    """A sample with fewer parts missing is a later step of the loop, with the earlier parts placed rightly."""
    seen, decoder = tensors(samples, device), network.decoder
    occupied = np.unpackbits(samples["occupied"], axis=2).reshape(len(samples), -1, CELLS, 2, CELLS, 2, CELLS, 2)
    passing = occupied.max(axis=3).max(axis=4).max(axis=5).reshape(*occupied.shape[:2], -1)
    parts, cells, asked = (torch.from_numpy(each).to(device) for each in _queries(passing, samples["right"], rng))
    rows = torch.arange(len(samples), device=device)[:, None]
    shapes, right, places = seen["shapes"].float(), seen["right"][rows, parts], seen["places"][rows, parts]
    right[..., 0] |= asked == 0
    fused = network(seen)
    (queries, bounds), stances = decoder.queries(fused, cells), decoder.stances(shapes)
    logits = decoder.retrieve(queries, bounds, stances, shapes).masked_fill(~seen["offered"][:, None], -1e4)
    chosen = logits.masked_fill(~right, -1e5).argmax(2)
    centres, turns = decoder.place(queries, bounds, stances[rows, chosen], shapes[rows, chosen])
    with torch.autocast(device.type, enabled=False):
        gaps = torch.cdist(shapes[rows, chosen, 2:] @ turns.mT + centres[:, :, None], places[:, :, 2:])
    chamfer = gaps.amin(2).mean(2) + gaps.amin(3).mean(2)
    shift = (centres - (places[:, :, :2] - shapes[rows, chosen, :2]).mean(2)).norm(dim=2)
    each = {
        "class": 0.4 * (logits.logsumexp(2) - logits.masked_fill(~right, -1e5).logsumexp(2)),
        "bounds": ((bounds - places[:, :, :2]).abs() / 0.04).log1p().mean((2, 3)),
        "pose": 0.5 * ((chamfer / 0.1).log1p() + (shift / 0.04).log1p()),
    }
    return {
        "projection": _projection(fused.view, seen),
        "heat": _found(fused.heat, passing.max(axis=1)),
        "occupancy": _found(fused.occupancy.flatten(1), occupied.max(axis=1).reshape(len(samples), -1)),
        **{name: (loss * asked).mean() for name, loss in each.items()},
    }


def _queries(passing: Array, right: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """(B, Q) missing parts, a cell that each passes through, and 1 where there is such a part."""
    parts, cells, asked = (np.zeros((len(passing), _QUERIES), kind) for kind in (int, int, np.float32))
    for row, each in enumerate(passing):
        if len(sought := np.flatnonzero(each.any(axis=1) & right[row].any(axis=1))):
            parts[row], asked[row] = np.resize(sought, _QUERIES), 1
            for part in sought:
                cells[row, parts[row] == part] = rng.choice(np.flatnonzero(each[part]), _QUERIES // len(sought))
    return parts, cells, asked


def _found(logits: Tensor, occupied: Array) -> Tensor:
    """Cross-entropy, weighted so that a small part counts nearly as much as a large one."""
    truth = torch.from_numpy(occupied).to(logits)
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").sum(1)
    return 0.4 * (entropy / (truth.sum(1) + 0.005 * truth.shape[1])).mean()


def _projection(view: Tensor, seen: Seen) -> Tensor:
    """How far the assembly's points land from where the true view puts them, at the best of its quarter turns."""
    points = seen["points"][:, None, :32, :3].float()

    def projected(yaw: Tensor, pitch: Tensor) -> Tensor:
        x, y, z = points.unbind(3)
        yaw, pitch = yaw[..., None], pitch[..., None]
        return torch.stack(
            [y * yaw.cos() - x * yaw.sin(), (x * yaw.cos() + y * yaw.sin()) * pitch.sin() - z * pitch.cos()], 3
        )

    quarters = torch.arange(4, device=view.device) * torch.pi / 2
    errors = projected(view[:, :1] + quarters, view[:, 1:2]) - projected(*seen["angles"].split(1, 1))
    pictured = seen["picture"].flatten(1).any(1)
    # The yaw is an angle of two outputs: kept near the unit circle, its gradient stays bounded.
    return ((4 * errors.norm(dim=3).mean(2).amin(1) + 0.1 * (view[:, 2] - 1) ** 2) * pictured).mean()
