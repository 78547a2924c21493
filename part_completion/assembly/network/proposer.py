"""Asks the network for views, and for the next part."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from part_completion.assembly.network.inputs import (
    CELLS,
    Withheld,
    difference_layers,
    facing_turn,
    observe,
    picture_layers,
    stance_shapes,
)
from part_completion.assembly.network.model import CompletionNetwork, tensors
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.difference import Difference
from part_completion.assembly.picture.expectation import Expectation
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, shared
from part_completion.geometry.poses import rigid
from part_completion.results import Array
from part_completion.weight_files import SHIPPED_FOLDER, load_weights

_QUERIES, _PLACES, _STANCES_A_PLACE = 64, 6, 6


@dataclass(frozen=True, eq=False)
class Proposer:
    network: CompletionNetwork
    device: Device
    withheld: Withheld = ""

    @staticmethod
    @lru_cache(2)
    def load(weights: str, device: Device) -> Proposer:
        """From a file that `part-completion train assembly` wrote, or with the shipped weights."""
        network = CompletionNetwork()
        load_weights(network, Path(weights or SHIPPED_FOLDER / "assembly.safetensors").expanduser(), "assembly")
        return Proposer(network.to(device), device)

    @torch.inference_mode()
    def angles(self, reference: Reference) -> Array:
        """(4, 2) the camera's yaw and pitch, for each quarter turn of the product."""
        tokens = self.network.picture(torch.from_numpy(picture_layers(reference))[None].to(self.device))[1]
        yaw, pitch, _ = self.network.view(tokens)[0].tolist()
        return np.column_stack([yaw + np.arange(4) * np.pi / 2, np.full(4, pitch)])

    @torch.inference_mode()
    def expect(
        self,
        reference: Reference,
        view: View,
        difference: Difference,
        surface: Array,
        middle: Array,
        candidates: Candidates,
        spare: dict[int, int],
    ) -> Expectation:
        """`spare` is the candidates to choose from, and the copies of each."""
        seen, turn = observe(reference, view, surface, middle, self.withheld), facing_turn(view)
        offered = [candidates.each[index] for index in spare]
        shapes = torch.from_numpy(stance_shapes(offered, turn)).to(self.device)[None]
        layers = torch.as_tensor(difference_layers(difference, view, self.withheld), device=self.device)
        decoder, fused = (
            self.network.decoder,
            self.network(tensors(seen[None], self.device) | {"difference": layers[None]}),
        )
        heats, cells = fused.heat.sigmoid().topk(_QUERIES)
        (queries, bounds), stances = decoder.queries(fused, cells), decoder.stances(shapes)
        owners, copies = np.repeat(list(spare.items()), [len(each.stances) for each in offered], axis=0).T
        odds = torch.from_numpy(np.log(copies.clip(max=4), dtype=np.float32)).to(self.device)
        chances = (decoder.retrieve(queries, bounds, stances, shapes)[0] + odds).log_softmax(1)

        # The cells that one part passes through vote together.
        places, votes, strengths = _places(bounds[0], heats[0])
        pooled = (votes @ chances).log_softmax(1) + strengths.log()[:, None]
        best, chosen = pooled.topk(min(_STANCES_A_PLACE, pooled.shape[1]))
        asked = (votes @ queries[0])[:, None].expand(-1, chosen.shape[1], -1)
        centres, tilts = decoder.place(asked, places[:, None], stances[0, chosen], shapes[0, chosen])

        order = best.flatten().argsort(descending=True)
        rows, shifts, leanings = (each.flatten(0, 1)[order].cpu().numpy() for each in (chosen, centres, tilts))
        choices = np.zeros((_PLACES, len(candidates.each)))
        np.maximum.at(choices.T, candidates.kinds[owners], ((pooled - best[:, :1]) / 2).exp().cpu().numpy().T)
        stood = np.concatenate([each.stances for each in offered])[rows]
        poses = rigid(turn.T @ leanings @ turn @ stood, shifts @ turn)
        occupancy = shared(self.device, F.pad(((fused.occupancy[0] + 5) / 5).clamp(0, 1) ** 2, (1,) * 6).contiguous())
        pitch = np.ptp(seen["grid"], axis=0) / (2 * CELLS)
        to_cells = np.column_stack([turn, pitch - seen["grid"][0]]) / pitch[:, None]
        boxes, chance = np.sort(places.cpu().numpy() @ turn, axis=1), float(heats[0, :3].mean())
        trust, choices = strengths.sqrt().cpu().numpy(), choices[:, candidates.kinds]
        return Expectation(owners[rows], poses, chance, boxes, trust, choices, occupancy, to_cells)


def _places(bounds: torch.Tensor, heats: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Distinct (P, 2, 3) bounds, the (P, Q) share that each query has in them, and (P,) the heat of each."""
    widths = 0.05 + 0.15 * (bounds[:, 1:] - bounds[:, :1]).clamp(0)
    alike = (-(((bounds[None] - bounds[:, None]) / widths[:, None]) ** 2).mean((2, 3))).exp()
    left, leaders = heats * (alike @ heats) ** 0.25, []
    for _ in range(_PLACES):
        leaders.append(int(left.argmax()))
        left = left * (1 - alike[leaders[-1]]) ** 2
    votes = alike[leaders] * heats**2 + 1e-30
    votes = votes / votes.sum(1, keepdim=True)
    return (votes @ bounds.flatten(1)).unflatten(1, (2, 3)), votes, heats[leaders]
