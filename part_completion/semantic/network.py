"""Semantic part completion: encoder, part tree, priors, refiner.

The paper refines each part on a whole grid. Here one decoder refines the priors of all the parts together, with the
encoder's features to hand, and the parts then share out the voxels of the surface alone.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from part_completion.geometry import voxels
from part_completion.semantic.taxonomy import CATEGORIES, PART_TYPES
from part_completion.semantic.tree import CODE, PRIORS, YAW_BINS, Tree, TreeDecoder, turn_each

HALF = voxels.SIDE // 2  # the side of the grid of blocks, each of eight voxels
_UNITED = 96  # the likeliest priors, whose sum the refiner starts from
_FINE, _MIDDLE, _COARSE, _POINT = 32, 48, 96, 48  # channels at sides of 16, 8 and 4, and for one voxel


@dataclass(frozen=True, eq=False)
class Prediction:
    category: Tensor  # (B, CATEGORIES) logits
    yaw_bins: Tensor  # (B, YAW_BINS) logits
    yaw_residuals: Tensor  # (B, YAW_BINS) radians
    tree: Tree
    surface: Tensor  # (B, 32, 32, 32) logits
    features: Tensor  # (B, 16³, channels)
    seen: Tensor  # (B, 32³) the input's codes


class PartNetwork(nn.Module):
    code_channels: Tensor
    priors: Tensor  # (PART_TYPES, PRIORS, 16, 16, 16) in [0, 1], facing x

    def __init__(self) -> None:
        super().__init__()
        codes = torch.arange(len(voxels.OFFSETS))[:, None]
        channels = [codes >= voxels.SURFACE, codes == voxels.FREE, 2 * torch.tensor(voxels.OFFSETS)]
        self.register_buffer("code_channels", torch.cat(channels, 1).float(), persistent=False)

        self.stem = nn.Linear(8 * 5, _FINE)
        self.to_middle = _normed(_Convolution(_FINE, _MIDDLE, 3, 2, 1, bias=False))
        self.place = nn.Parameter(0.1 * torch.randn(1, _MIDDLE, 8, 8, 8))
        self.size = nn.Linear(1, _MIDDLE)
        self.middle = nn.Sequential(_Residual(_MIDDLE), _Context(_MIDDLE))
        self.to_coarse = nn.Sequential(_normed(_Convolution(_MIDDLE, _COARSE, 2, 2, bias=False)), _Residual(_COARSE))
        self.token_place = nn.Parameter(0.2 * torch.randn(1, 64, _COARSE))
        self.attention = nn.Sequential(
            *(nn.TransformerEncoderLayer(_COARSE, 4, 2 * _COARSE, 0, batch_first=True, norm_first=True) for _ in "12")
        )
        self.root = nn.Sequential(nn.LayerNorm(2 * _COARSE), nn.Linear(2 * _COARSE, CODE), nn.ReLU())
        self.heads = nn.Linear(CODE, len(CATEGORIES) + 2 * YAW_BINS)
        self.tree = TreeDecoder()

        self.from_coarse = nn.ConvTranspose3d(_COARSE, _MIDDLE, 2, 2)
        self.from_priors = _Convolution(1, _MIDDLE, 2, 2)
        self.refine_middle = nn.Sequential(_Context(_MIDDLE), _Residual(_MIDDLE))
        self.from_middle = nn.ConvTranspose3d(_MIDDLE, _FINE, 2, 2)
        self.refine_fine = _Residual(_FINE)
        self.surface = nn.Sequential(nn.Linear(_FINE, 32), nn.ReLU(inplace=True), nn.Linear(32, 8))
        self.surface_skip = nn.Linear(8 * 5, 8)
        nn.init.constant_(self.surface_skip.bias, -3)

        self.voxel = nn.Linear(_FINE + 5 + 3, _POINT)
        self.corner = nn.Embedding(8, _POINT)
        self.voxel_hidden = nn.Linear(_POINT, _POINT)
        self.offset = nn.Linear(_POINT, 3)
        self.type_query = nn.Embedding(len(PART_TYPES), _POINT)
        self.code_query = nn.Linear(CODE, _POINT)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.register_buffer("priors", torch.zeros(len(PART_TYPES), PRIORS, HALF, HALF, HALF))

    def forward(self, seen: Tensor, pitch: Tensor) -> Prediction:
        """From (B, 32, 32, 32) codes, and the (B,) size of a voxel in metres."""
        blocks = seen.reshape(-1, HALF, 2, HALF, 2, HALF, 2).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
        blocks = nn.functional.embedding(blocks.int(), self.code_channels).flatten(4)
        fine = relu(self.stem(blocks)).movedim(-1, 1)
        size = self.size(2 * (pitch[:, None] * voxels.SIDE).log().clamp(-2, 1.5))[..., None, None, None]
        middle = self.middle(self.to_middle(fine) + self.place + size)
        tokens = self.attention(self.to_coarse(middle).movedim(1, -1).flatten(1, 3) + self.token_place)
        root = self.root(torch.cat([tokens.mean(1), tokens.amax(1)], -1))
        category, yaw_bins, yaw_residuals = self.heads(root).split([len(CATEGORIES), YAW_BINS, YAW_BINS], 1)
        tree = self.tree(root)

        shares = tree.types.softmax(-1) * tree.exists.sigmoid()[..., None]
        likeliest = torch.einsum("bst,bsp->btp", shares, tree.blend).detach().flatten(1).topk(_UNITED)
        union = turn_each(_mixed(self.priors, likeliest.indices, likeliest.values)[:, None], yaw_bins.argmax(1) // 2)
        coarse = tokens.unflatten(1, (4, 4, 4)).movedim(-1, 1)
        middle = self.refine_middle(middle + self.from_coarse(coarse) + self.from_priors(union))
        features = self.refine_fine(fine + self.from_middle(middle)).movedim(1, -1)
        surface = (self.surface(features) + self.surface_skip(blocks)).view(-1, HALF, HALF, HALF, 2, 2, 2)
        surface = surface.permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, *voxels.SHAPE)
        return Prediction(
            category, yaw_bins, 0.2 * yaw_residuals, tree, surface, features.flatten(1, 3), seen.flatten(1)
        )

    def describe(
        self, prediction: Prediction, cells: Tensor, types: Tensor, codes: Tensor, coarse: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Where in each of (B, N) flat `cells` the surface lies, (B, N, 3), and its logits for P parts, (B, N, P).

        The parts are given by their (B, P) types, (B, P, CODE) codes and (B, P, 16, 16, 16) coarse masks.
        """
        x, y, z = cells // voxels.SIDE**2, cells // voxels.SIDE % voxels.SIDE, cells % voxels.SIDE
        block = ((x // 2 * HALF + y // 2) * HALF + z // 2)[..., None]
        inputs = [
            prediction.features.gather(1, block.expand(-1, -1, _FINE)),
            self.code_channels[prediction.seen.gather(1, cells).long()],
            torch.stack([x, y, z], -1) / HALF - 1,
        ]
        hidden = relu(self.voxel(torch.cat(inputs, -1)) + 0.5 * self.corner(x % 2 * 4 + y % 2 * 2 + z % 2))
        hidden = relu(self.voxel_hidden(hidden))
        queries = 0.3 * (self.type_query(types) + self.code_query(codes))
        prior = coarse.flatten(2).transpose(1, 2).gather(1, block.expand(-1, -1, types.shape[1]))
        return self.offset(hidden), hidden @ queries.transpose(1, 2) + prior


def coarse_masks(priors: Tensor, types: Tensor, blend: Tensor, quarters: Tensor) -> Tensor:
    """(B, P, x, y, z): the priors of (B, P) types, mixed by a (B, P, PRIORS) blend and turned as their objects are."""
    return turn_each(_mixed(priors, PRIORS * types[..., None] + torch.arange(PRIORS).to(types), blend), quarters)


def _mixed(priors: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """(..., x, y, z) weighted sums of the priors that (..., K) flat indices choose."""
    table, shares = priors.flatten(2).flatten(0, 1), weights.flatten(0, -2).float()
    sums = nn.functional.embedding_bag(chosen.flatten(0, -2), table, mode="sum", per_sample_weights=shares)
    return sums.view(*chosen.shape[:-1], *priors.shape[2:])


class _Convolution(nn.Conv3d):
    """For one small grid, torch would choose a routine that takes four times as long as oneDNN's."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and not self.training and torch.backends.mkldnn.is_available():
            padding = [int(each) for each in self.padding]
            return torch.mkldnn_convolution(input, self.weight, self.bias, padding, self.stride, self.dilation, 1)
        return super().forward(input)


def _normed(convolution: nn.Conv3d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm3d(convolution.out_channels), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = _normed(_Convolution(channels, channels, 3, padding=1, bias=False))

    def forward(self, grid: Tensor) -> Tensor:
        return grid + self.body(grid)


class _Context(nn.Module):
    """Shows each cell its mirror images and the three lines through it: furniture is symmetric, and boards run on."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.near = nn.Linear(3 * channels, channels)
        self.lines = nn.ModuleList(nn.Linear(channels, channels, bias=False) for _ in "xyz")
        self.out = nn.Linear(channels, channels)

    def forward(self, grid: Tensor) -> Tensor:
        cells = grid.movedim(1, -1)
        mixed = self.near(torch.cat([cells, cells.flip(1), cells.flip(2)], -1))
        for axis, line in enumerate(self.lines, 1):
            mixed = mixed + line(cells.mean(axis, keepdim=True))
        return (cells + self.out(relu(mixed))).movedim(-1, 1)
