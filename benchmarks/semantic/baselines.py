"""The paper's network as its tables specify it, and its UNet baseline. Both see occupancy alone."""

from __future__ import annotations

from math import pi

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import cross_entropy, mse_loss, relu

from part_completion.geometry.voxels import SHAPE, SIDE, SURFACE
from part_completion.semantic.network import coarse_masks
from part_completion.semantic.taxonomy import CATEGORIES, PART_TYPES, part_types
from part_completion.semantic.tree import CODE, YAW_BINS, TreeDecoder
from part_completion.training.losses import Batch, tree_losses

_CROP = 16


def _occupancy(seen: Tensor) -> Tensor:
    return (seen >= SURFACE).float()[:, None]


def _block(layer: nn.Conv3d | nn.ConvTranspose3d) -> nn.Module:
    return nn.Sequential(layer, nn.GroupNorm(8, layer.out_channels), nn.ReLU(inplace=True))


class PaperNetwork(nn.Module):
    priors: Tensor

    def __init__(self, priors: Tensor) -> None:
        super().__init__()
        self.register_buffer("priors", priors)
        self.encoder = nn.Sequential(
            *(_block(nn.Conv3d(1, 16, 5, 2, 2)), nn.MaxPool3d(2)),
            *(_block(nn.Conv3d(16, 32, 3, 1, 1)), nn.MaxPool3d(2)),
            *(_block(nn.Conv3d(32, 64, 5, 2, 2)), nn.MaxPool3d(2)),
            *(_block(nn.Conv3d(64, CODE, 1)), nn.Flatten()),
        )
        self.heads = nn.Linear(CODE, len(CATEGORIES) + YAW_BINS)
        self.tree = TreeDecoder()
        layers: list[nn.Module] = []
        for before, after in (2, 8), (8, 16), (16, 8):
            layers += [nn.Conv3d(before, after, 3, 1, 1), nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
        self.refiner = nn.Sequential(*layers, nn.Conv3d(8, 1, 1))
        nn.init.constant_(self.refiner[-1].get_parameter("bias"), -3)  # a short run need not learn that grids are empty

    def refine(self, pairs: Tensor) -> Tensor:
        """Logits, from (P, 2, x, y, z) coarse masks and scans."""
        return pairs[:, 0] + self.refiner(pairs)[:, 0]

    def losses(self, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
        """The refiner is fully convolutional, so it learns on a crop around a random voxel of each part."""
        scan = _occupancy(batch.seen)
        with torch.autocast("cpu", enabled=False):  # in bfloat16, a kernel wider than its grid gets wild gradients
            root = self.encoder(scan)
        category, yaw = self.heads(root).split([len(CATEGORIES), YAW_BINS], 1)
        terms, _, blend = tree_losses(self.tree(root), batch)
        errors, crops, truths = [], [], []
        for i, count in enumerate(batch.present.sum(1).tolist()):
            quarters = (batch.yaw[i : i + 1] / (pi / 2)).round().long()
            masks = coarse_masks(self.priors, batch.types[i : i + 1, :count], blend[i : i + 1, :count], quarters)[0]
            for part, coarse in enumerate(masks):
                truth = (batch.part_grid[i] == part).float()
                if not truth.any():  # too thin to own a whole voxel
                    continue
                corner = (rng.choice(truth.nonzero().cpu().numpy()) - rng.integers(_CROP, size=3)).clip(0, SIDE - _CROP)
                window = tuple(slice(start, start + _CROP) for start in corner)
                errors.append(mse_loss(coarse, truth))
                crops.append(torch.stack([coarse[window], scan[i, 0][window]]))
                truths.append(truth[window])
        return terms | {
            "category": cross_entropy(category, batch.category),
            "yaw": cross_entropy(yaw, batch.yaw_bin),
            "coarse": 10 * torch.stack(errors).mean(),
            "refined": 2 * bce(self.refine(torch.stack(crops)), torch.stack(truths)),
        }

    @torch.inference_mode()
    def predict(self, seen: Tensor, parts: int | None = None) -> tuple[str, float, Tensor]:
        """For one grid: its category, that one's score, and the (PART_TYPES, 32, 32, 32) probabilities.

        The parts are those that the tree finds, or else the likeliest so many.
        """
        scan = _occupancy(seen[None])
        root = self.encoder(scan)
        category, yaw = self.heads(root).split([len(CATEGORIES), YAW_BINS], 1)
        tree, masks = self.tree(root), torch.zeros(len(PART_TYPES), *SHAPE)
        slots = tree.exists[0].topk(parts or max(int((tree.exists > 0).sum()), 1)).indices
        types = tree.types[:, slots].argmax(-1)
        coarse = coarse_masks(self.priors, types, tree.blend[:, slots], yaw.argmax(1) // 2)[0]
        masks[types[0]] = self.refine(torch.stack([coarse, scan[0].expand_as(coarse)], 1)).sigmoid()
        return CATEGORIES[int(category.argmax())], float(category.softmax(1).max()), masks


class UNet(nn.Module):
    """One mask for each type of part, with no tree and no priors. The paper does not give its kernels' sizes."""

    def __init__(self) -> None:
        super().__init__()
        steps = (1, 16, 1), (16, 32, 2), (32, 64, 2), (64, 128, 2)
        self.down = nn.ModuleList(_block(nn.Conv3d(a, b, 3, stride, 1)) for a, b, stride in steps)
        self.bottleneck = _block(nn.ConvTranspose3d(128, 128, 3, 1, 1))
        self.up = nn.ModuleList(_block(nn.ConvTranspose3d(a, a // 2, 2, 2)) for a in (128, 64, 32))
        self.masks = nn.Linear(16, len(PART_TYPES))
        nn.init.constant_(self.masks.bias, -7)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, seen: Tensor) -> Tensor:
        """(B, 32, 32, 32, PART_TYPES) logits."""
        skips = [_occupancy(seen)]
        for block in self.down:
            skips.append(block(skips[-1]))
        grid = self.bottleneck(skips.pop())
        for block in self.up:
            grid = block(grid) + skips.pop()
        return self.masks(relu(grid.movedim(1, -1)))

    def losses(self, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
        logits, filled = self(batch.seen), batch.surface.nonzero(as_tuple=True)
        parts = batch.part_grid[filled].long().clamp(max=batch.types.shape[1] - 1)
        # Binary cross-entropy, without building the targets: nearly all of them are 0.
        total = nn.functional.softplus(logits).sum() - logits[(*filled, batch.types[filled[0], parts])].sum()
        return {"masks": total / batch.surface.numel()}

    @torch.inference_mode()
    def predict(self, seen: Tensor) -> tuple[str, float, Tensor]:
        """It has no head for the category, which is taken to be the one whose parts fill the most."""
        masks = self(seen[None])[0].sigmoid().movedim(-1, 0)
        mass = (masks**2).sum((1, 2, 3))
        shares = {name: float(mass[list(part_types(name).values())].sum() / mass.sum()) for name in CATEGORIES}
        category = max(shares, key=shares.__getitem__)
        return category, shares[category], masks
