"""Muon: momentum whose matrices are made orthogonal before each step. It suits short runs on small networks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM, _DECAY = 0.95, 0.05


class Muon(torch.optim.Optimizer):
    """Scaled so that it takes Adam's learning rate. torch's own is recent, and refuses convolutions."""

    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        super().__init__(parameters, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * _DECAY)
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps, which take every singular value to about 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


def optimisers(model: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the weights of layers that are wide on both sides, and Adam for the rest."""
    tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    trained = [each for each in model.parameters() if each.requires_grad]
    wide = dict.fromkeys(each for each in trained if each.ndim > 1 and min(each.shape[:2]) >= 16 and each not in tables)
    adam = torch.optim.Adam([each for each in trained if each not in wide], rate, (0.9, 0.98))
    return [adam, Muon(wide, rate)] if wide else [adam]
