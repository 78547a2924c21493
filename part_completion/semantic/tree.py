"""The paper's part tree: an object's code becomes a code, a type and a blend of priors for each of its parts."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from part_completion.semantic.taxonomy import PART_TYPES

SLOTS, CODE, PRIORS, YAW_BINS = 10, 128, 10, 8
_EDGE_TYPES = 2  # adjacent, symmetric
_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Tree:
    exists: Tensor  # (B, SLOTS) logits
    types: Tensor  # (B, SLOTS, PART_TYPES) logits
    edges: Tensor  # (B, SLOTS, SLOTS, 2) logits
    codes: Tensor  # (B, SLOTS, CODE)
    blend: Tensor  # (B, SLOTS, PRIORS), summing to 1


class TreeDecoder(nn.Module):
    """Layers are named as in the paper's table."""

    def __init__(self) -> None:
        super().__init__()
        self.lin0 = nn.Linear(CODE, SLOTS * CODE)
        self.node_exist = nn.Linear(CODE, 1)
        self.lin1 = _PairLinear()
        self.edge_exist = nn.Linear(CODE, _EDGE_TYPES)
        self.messages = nn.ModuleList(_PairLinear() for _ in range(_ROUNDS))
        self.lin2 = nn.Linear((_ROUNDS + 1) * CODE, CODE)
        self.node_sem = nn.Linear(CODE, len(PART_TYPES))
        self.lin3 = nn.Linear(CODE, CODE)
        self.blend = nn.Linear(2 * CODE, PRIORS)

    def forward(self, root: Tensor) -> Tree:
        nodes = relu(self.lin0(root)).unflatten(1, (SLOTS, CODE))
        exists, pairs = self.node_exist(nodes)[..., 0], relu(self.lin1(nodes))
        edges = self.edge_exist(pairs)
        links = (edges.sigmoid().amax(-1) * exists.sigmoid()[:, None]).detach()[..., None]
        rounds = [nodes]
        for message in self.messages:
            rounds.append((relu(message(rounds[-1]) + pairs) * links).sum(2) / (links.sum(2) + 0.1))
        hidden = relu(self.lin2(torch.cat(rounds, -1)))
        codes = relu(self.lin3(hidden))
        blend = self.blend(torch.cat([codes, root[:, None].expand_as(codes)], -1)).softmax(-1)
        return Tree(exists, self.node_sem(hidden), edges, codes, blend)


class _PairLinear(nn.Module):
    """A linear layer over every pair of joined codes, without building the pairs."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.other = nn.Linear(CODE, CODE), nn.Linear(CODE, CODE, bias=False)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.own(nodes)[:, :, None] + self.other(nodes)[:, None]


def turn_each(grids: Tensor, quarters: Tensor) -> Tensor:
    """Turn each of a batch of (..., x, y, z) grids about z by its number of quarter turns."""
    return torch.stack([grid.rot90(k, (-3, -2)) for grid, k in zip(grids, quarters.tolist(), strict=True)])
