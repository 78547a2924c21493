"""The training loop of every network here. It resumes, shows progress, and runs under `torchrun`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from time import monotonic, process_time

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor, distributed, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from part_completion.files import written
from part_completion.results import InputError
from part_completion.training.muon import optimisers

Losses = Callable[[np.random.Generator], dict[str, Tensor]]
_VERSION = 1
_SAVE_SECONDS = 60


@dataclass(frozen=True)
class Team:
    """The processes that train together; outside `torchrun`, just this one."""

    rank: int
    size: int
    device: torch.device

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def average(self, tensors: list[Tensor]) -> None:
        if self.size > 1:
            flat = torch.cat([each.flatten() for each in tensors]) / self.size
            distributed.all_reduce(flat)
            for each, mean in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
                each.copy_(mean.view(each.shape))


@contextmanager
def join_team(device: str) -> Iterator[Team]:
    """`device` is `cpu` or `cuda`."""
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    own = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if device == "cuda" else torch.device("cpu")
    if device == "cuda":
        torch.cuda.set_device(own)
    if size > 1:
        distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=timedelta(hours=2))
    try:
        yield Team(rank, size, own)
    finally:
        if size > 1:
            distributed.destroy_process_group()


@dataclass(frozen=True)
class Schedule:
    """Training ends after `steps`, or once a process has spent `core_minutes` of processor time on it."""

    steps: int
    core_minutes: float = np.inf
    rate: float = 3e-3
    seed: int = 0
    bfloat16: bool = False  # faster only where the processor has instructions for it

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps, seconds / 60 / self.core_minutes)

    def rate_at(self, progress: float) -> float:
        return self.rate * min(0.05 + progress / 0.015, 1, (1.01 - progress) / 0.6)


def fit(model: nn.Module, losses: Losses, schedule: Schedule, checkpoint: Path, team: Team) -> None:
    """Train `model` in place, carrying on from `checkpoint` if it exists.

    `losses` draws a batch with the generator that it is given, and returns the named terms whose sum is minimised.
    Each step and process has its own generator, so a resumed run sees the batches that an unbroken one would.
    """
    torch.set_flush_denormal(True)  # vanishing gradients would slow the processor many times over
    model.to(team.device).train()
    team.average([each.data for each in model.parameters()])
    steppers = optimisers(model, schedule.rate)
    step, seconds = _resume(checkpoint, model, steppers) if checkpoint.exists() else (0, 0.0)
    weights = [each for each in model.parameters() if each.requires_grad]
    recent: list[dict[str, float]] = []
    saved = monotonic()
    with Progress(disable=team.rank > 0) as display:
        bar = display.add_task("Training", total=1)
        while (progress := schedule.progress(step, seconds)) < 1:
            start = process_time()
            # The fused attention routines are slower than plain products on so few tokens.
            with torch.autocast(team.device.type, torch.bfloat16, schedule.bfloat16), sdpa_kernel(SDPBackend.MATH):
                terms = losses(np.random.default_rng([schedule.seed, step, team.rank]))
            gradients = torch.autograd.grad(sum(terms.values(), torch.zeros(())), weights, materialize_grads=True)
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = torch.empty_like(weight).copy_(gradient)
            team.average([each.grad for each in weights if each.grad is not None])
            nn.utils.clip_grad_norm_(weights, 5.0, error_if_nonfinite=True)
            for stepper in steppers:
                stepper.param_groups[0]["lr"] = schedule.rate_at(progress)
                with torch.autocast(team.device.type, torch.bfloat16, schedule.bfloat16):
                    stepper.step()
            spent = torch.tensor([process_time() - start], device=team.device)
            team.average([spent])
            step, seconds = step + 1, seconds + spent.item()
            recent.append({name: value.item() for name, value in terms.items()})
            display.update(bar, completed=schedule.progress(step, seconds))
            if team.rank == 0 and (monotonic() - saved > _SAVE_SECONDS or schedule.progress(step, seconds) >= 1):
                _save(checkpoint, model, steppers, step, seconds)
                means = "  ".join(f"{name} {np.mean([each[name] for each in recent]):.3f}" for name in terms)
                display.console.print(f"step {step} ({progress:.0%})  {means}", soft_wrap=True)
                saved, recent = monotonic(), []
    torch.set_flush_denormal(False)
    model.eval()


def _save(file: Path, model: nn.Module, steppers: list[torch.optim.Optimizer], step: int, seconds: float) -> None:
    states = {"model": model.state_dict(), "optimisers": [each.state_dict() for each in steppers]}
    with written(file) as draft:
        torch.save({"version": _VERSION, "step": step, "seconds": seconds, **states}, draft)


def _resume(file: Path, model: nn.Module, steppers: list[torch.optim.Optimizer]) -> tuple[int, float]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
        if state["version"] != _VERSION:
            raise ValueError("another version")
        model.load_state_dict(state["model"])
        for stepper, saved in zip(steppers, state["optimisers"], strict=True):
            stepper.load_state_dict(saved)
    except Exception as error:  # torch raises a different type for each kind of damage
        raise InputError(f"{file} is not a checkpoint of this network: remove it, or give another --out") from error
    return state["step"], state["seconds"]
