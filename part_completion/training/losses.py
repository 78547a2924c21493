"""What the semantic networks are trained to minimise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import cross_entropy

from part_completion.geometry import voxels
from part_completion.results import Array
from part_completion.semantic.network import HALF, PartNetwork, coarse_masks
from part_completion.semantic.taxonomy import CATEGORIES, OTHER, PART_TYPES
from part_completion.semantic.tree import SLOTS, YAW_BINS, Tree
from part_completion.training.samples import CELLS, EMPTY

_BLOCKS = (voxels.CENTRES // 2).astype(np.intp) @ (HALF**2, HALF, 1)  # of each voxel
_BIN = 2 * np.pi / YAW_BINS


@dataclass(frozen=True, eq=False)
class Batch:
    seen: Tensor  # (B, 32, 32, 32) codes
    pitch: Tensor
    category: Tensor
    yaw: Tensor
    surface: Tensor  # (B, 32, 32, 32) 0 or 1
    part_grid: Tensor  # (B, 32, 32, 32) the part in each voxel, or SLOTS
    types: Tensor  # (B, SLOTS) of the parts
    present: Tensor  # (B, SLOTS) bool: an object's parts come first
    blocks: Tensor  # (B, SLOTS, 16³) each part's mask
    cells: Tensor  # (B, N) flat, on the surface
    owners: Tensor  # (B, N, 8) the part in each of their octants, or SLOTS
    offsets: Tensor  # (B, N, 8, 3) of the surface, in octants

    @classmethod
    def of(cls, samples: Array, device: torch.device) -> Batch:
        count = len(samples)
        types, present = np.zeros((count, SLOTS), np.int64), np.zeros((count, SLOTS), bool)
        part_grid, owners = np.empty((count, *voxels.SHAPE), np.uint8), np.empty((count, CELLS, 8), np.int64)
        blocks = np.zeros((count, SLOTS + 1, HALF**3), np.float32)
        cells = samples["cells"].astype(np.int64) @ (voxels.SIDE**2, voxels.SIDE, 1)
        for i, sample in enumerate(samples):
            filled, octants = np.flatnonzero(sample["types"] != EMPTY), sample["octant_types"].reshape(CELLS, 8)
            found = np.append(sample["types"].ravel()[filled], octants[octants != EMPTY])
            kinds, slots = np.flatnonzero(np.bincount(found))[:SLOTS], np.full(EMPTY + 1, SLOTS, np.uint8)
            types[i, : len(kinds)], present[i, : len(kinds)], slots[kinds] = kinds, True, range(len(kinds))
            part_grid[i], owners[i] = slots.take(sample["types"]), slots.take(octants)
            blocks[i, part_grid[i].ravel()[filled], _BLOCKS[filled]] = 1
            blocks[i, owners[i], _BLOCKS[cells[i], None]] = 1
        offsets = voxels.OFFSETS.astype(np.float32).take(samples["octant_codes"].reshape(count, CELLS, 8), 0)
        fields = (
            *(samples[name] for name in ("seen", "pitch", "category", "yaw")),
            (samples["types"] != EMPTY).astype(np.float32),
            *(part_grid, types, present, blocks[:, :SLOTS], cells, owners, offsets),
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(each)).to(device) for each in fields))

    @property
    def yaw_bin(self) -> Tensor:
        return (self.yaw / _BIN).round().long() % YAW_BINS

    @property
    def furniture(self) -> Tensor:
        """(B,) 0 for `other`, which has no front and is never completed."""
        return (self.category != CATEGORIES.index(OTHER)).float()


def part_network_losses(network: PartNetwork, batch: Batch) -> dict[str, Tensor]:
    prediction = network(batch.seen, batch.pitch)
    terms, codes, blend = tree_losses(prediction.tree, batch)
    quarters = (batch.yaw / (np.pi / 2)).round().long()
    coarse = coarse_masks(network.priors, batch.types, blend, quarters)
    octants = network.describe(prediction, batch.cells, batch.types, codes, coarse.detach())
    filled = (batch.owners < SLOTS).float()
    shares = filled / filled.sum((1, 2), keepdim=True).clamp(min=1)
    logits = octants.parts.float() - 30 * ~batch.present[..., None, None]
    owners = cross_entropy(logits, batch.owners.clamp(max=SLOTS - 1).transpose(1, 2), reduction="none").transpose(1, 2)
    error = bce(prediction.surface, batch.surface, reduction="none").sum((1, 2, 3))
    residual = prediction.yaw_residuals.gather(1, batch.yaw_bin[:, None])[:, 0]
    each_object = {
        # By the root of its area, an object of thin legs counts nearly as much as a wardrobe.
        "surface": 6 * error / (2500 * (batch.surface.sum((1, 2, 3)) + 200)).sqrt(),
        "octant": 4 * bce(octants.filled, filled, reduction="none").mean((1, 2)),
        "offset": 2 * ((octants.offsets - batch.offsets).abs().mean(3) * shares).sum((1, 2)),
        "owner": 2.5 * (owners * shares).sum((1, 2)),
        "coarse": 3 * (((coarse.flatten(2) - batch.blocks) ** 2).mean(2) * batch.present).sum(1),
        "yaw": 0.4 * cross_entropy(prediction.yaw_bins, batch.yaw_bin, reduction="none"),
        "residual": (residual - (batch.yaw - (batch.yaw / _BIN).round() * _BIN)).abs(),
    }
    return {
        "category": 1.5 * cross_entropy(prediction.category, batch.category, label_smoothing=0.02),
        **{name: 0.3 * value for name, value in terms.items()},
        **{name: (value * batch.furniture).mean() for name, value in each_object.items()},
    }


def tree_losses(tree: Tree, batch: Batch) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """Match slots to true parts by type. Returns the paper's terms, and the code and blend of each part's slot."""
    surprise = -tree.types.log_softmax(-1).gather(2, batch.types[:, None].expand(-1, SLOTS, -1)).transpose(1, 2)
    costs = ((surprise - tree.exists.sigmoid()[:, None]) * batch.present[..., None]).detach().float().cpu().numpy()
    slots = torch.tensor(np.array([linear_sum_assignment(cost)[1] for cost in costs]), device=surprise.device)
    rows, present = torch.arange(len(slots), device=slots.device)[:, None], batch.present.float()
    pairs = present[:, :, None] * present[:, None] * (1 - torch.eye(SLOTS, device=slots.device))
    edges = bce(tree.edges[rows[..., None], slots[:, :, None], slots[:, None]], _edges(batch), reduction="none")
    terms = {
        "exists": 2 * bce(tree.exists[rows, slots], present),
        "type": 2 * (surprise.gather(2, slots[..., None])[..., 0] * present).sum() / present.sum().clamp(min=1),
        "edges": 0.5 * (edges.mean(-1) * pairs).sum() / pairs.sum().clamp(min=1),
    }
    return terms, tree.codes[rows, slots], tree.blend[rows, slots]


def _edges(batch: Batch) -> Tensor:
    """(B, SLOTS, SLOTS, 2). Parts that share a block are adjacent; with instances merged, only arms are symmetric."""
    adjacent = batch.blocks @ batch.blocks.transpose(1, 2) > 0
    arm = batch.types.new_tensor([label.endswith("_arm") for _, label in PART_TYPES])[batch.types] > 0
    return torch.stack([adjacent, arm[:, :, None] & arm[:, None]], -1).float()
