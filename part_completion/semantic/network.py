"""Semantic part completion: encoder, part tree, priors, refiner.

The paper refines each part on a whole grid. Here one decoder refines the priors of all the parts together, with the
encoder's features to hand, and the parts then share out the voxels of the surface alone.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, relu

from part_completion.convolution import Convolution
from part_completion.geometry import voxels
from part_completion.semantic.taxonomy import CATEGORIES, PART_TYPES
from part_completion.semantic.tree import CODE, PRIORS, YAW_BINS, Tree, TreeDecoder, turn_each

HALF = voxels.SIDE // 2  # the side of the grid of blocks, each of eight voxels
_UNITED = 96  # the likeliest priors, whose sum the refiner starts from
_FINE, _MIDDLE, _COARSE, _POINT = 32, 48, 96, 64  # channels at sides of 16, 8 and 4, and for one voxel


@dataclass(frozen=True, eq=False)
class Prediction:
    category: Tensor  # (B, CATEGORIES) logits
    yaw_bins: Tensor  # (B, YAW_BINS) logits
    yaw_residuals: Tensor  # (B, YAW_BINS) radians
    tree: Tree
    surface: Tensor  # (B, 32, 32, 32) logits
    fine: Tensor  # (B, 16³, channels)
    middle: Tensor  # (B, 8³, channels)
    seen: Tensor  # (B, 32³) the input's codes


@dataclass(frozen=True, eq=False)
class Octants:
    """The inside of N voxels that the surface passes through: both faces of a thin board, and where parts meet."""

    filled: Tensor  # (B, N, 8) logits
    offsets: Tensor  # (B, N, 8, 3) from an octant's centre to its surface, in octants
    parts: Tensor  # (B, P, 8, N) logits


class PartNetwork(nn.Module):
    code_channels: Tensor
    neighbours: Tensor  # steps from a flat voxel index to itself, and to the six beside it
    positions: Tensor  # (32³, 3) of each voxel, from -1 to 1
    addresses: Tensor  # (32³, 3) its flat index in the grids of side 16 and 8, and its corner in the first
    in_blocks: Tensor  # (32³,) its index when the voxels are listed block by block
    priors: Tensor  # (PART_TYPES, PRIORS, 16, 16, 16) in [0, 1], facing x

    def __init__(self) -> None:
        super().__init__()
        codes = torch.arange(len(voxels.OFFSETS))[:, None]
        channels = [codes >= voxels.SURFACE, codes == voxels.FREE, 2 * torch.tensor(voxels.OFFSETS)]
        self.register_buffer("code_channels", torch.cat(channels, 1).float(), persistent=False)
        steps, places = torch.tensor([voxels.SIDE**2, voxels.SIDE, 1]), torch.tensor(voxels.CENTRES).long()
        self.register_buffer("neighbours", torch.cat([steps.new_zeros(1), steps, -steps]), persistent=False)
        self.register_buffer("positions", places / HALF - 1, persistent=False)
        block, region, corner = _flat(places // 2, HALF), _flat(places // 4, 8), _flat(places % 2, 2)
        self.register_buffer("addresses", torch.stack([block, region, corner], 1), persistent=False)
        self.register_buffer("in_blocks", 8 * block + corner, persistent=False)

        self.stem = nn.Linear(8 * 5, _FINE)
        self.to_middle = _normed(Convolution(_FINE, _MIDDLE, 3, 2, 1, bias=False))
        self.place = nn.Parameter(0.1 * torch.randn(1, _MIDDLE, 8, 8, 8))
        self.size = nn.Linear(1, _MIDDLE)
        self.middle = nn.Sequential(_Residual(_MIDDLE), _Context(_MIDDLE))
        self.to_coarse = nn.Sequential(_normed(Convolution(_MIDDLE, _COARSE, 2, 2, bias=False)), _Residual(_COARSE))
        self.token_place = nn.Parameter(0.2 * torch.randn(1, 64, _COARSE))
        self.attention = nn.Sequential(
            *(nn.TransformerEncoderLayer(_COARSE, 4, 2 * _COARSE, 0, batch_first=True, norm_first=True) for _ in "12")
        )
        self.root = nn.Sequential(nn.LayerNorm(2 * _COARSE), nn.Linear(2 * _COARSE, CODE), nn.ReLU())
        self.heads = nn.Linear(CODE, len(CATEGORIES) + 2 * YAW_BINS)
        self.tree = TreeDecoder()

        self.from_coarse = _Finer(_COARSE, _MIDDLE)
        self.from_priors = Convolution(1, _MIDDLE, 2, 2)
        self.refine_middle = nn.Sequential(_Context(_MIDDLE), _Residual(_MIDDLE))
        self.from_middle = _Finer(_MIDDLE, _FINE)
        self.refine_fine = _Residual(_FINE)
        self.surface = nn.Sequential(nn.Linear(_FINE, 32), nn.ReLU(inplace=True), nn.Linear(32, 8))
        self.surface_skip = nn.Linear(8 * 5, 8)
        nn.init.constant_(self.surface_skip.bias, -3)

        self.voxel = nn.Linear(_FINE + _MIDDLE + 6 * len(self.neighbours) + 3, _POINT)
        self.corner = nn.Embedding(8, 2 * _POINT)
        self.voxel_hidden = nn.Linear(_POINT, _POINT)
        self.octants = nn.Linear(_POINT, 8 * 4)
        self.type_query = nn.Embedding(len(PART_TYPES), _POINT)
        self.code_query = nn.Linear(CODE, _POINT)
        self.octant_query = nn.Embedding(len(PART_TYPES), 8 * _POINT)
        nn.init.zeros_(self.octant_query.weight)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.register_buffer("priors", torch.zeros(len(PART_TYPES), PRIORS, HALF, HALF, HALF))

    def forward(self, seen: Tensor, pitch: Tensor) -> Prediction:
        """From (B, 32, 32, 32) codes, and the (B,) size of a voxel in metres."""
        seen = seen.flatten(1)
        blocks = seen.scatter(1, self.in_blocks.expand_as(seen), seen).int()
        blocks = embedding(blocks, self.code_channels).view(len(seen), HALF, HALF, HALF, -1)
        fine = self.stem(blocks).relu_().movedim(-1, 1)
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
        middle = self.refine_middle(self.from_coarse(coarse, middle) + self.from_priors(union))
        features = self.refine_fine(self.from_middle(middle, fine)).movedim(1, -1)
        surface = (self.surface(features) + self.surface_skip(blocks)).flatten(1)
        surface = surface.gather(1, self.in_blocks.expand_as(surface)).view(-1, *voxels.SHAPE)
        fine, middle = features.flatten(1, 3), middle.movedim(1, -1).flatten(1, 3)
        return Prediction(category, yaw_bins, 0.2 * yaw_residuals, tree, surface, fine, middle, seen)

    def describe(self, prediction: Prediction, cells: Tensor, types: Tensor, codes: Tensor, coarse: Tensor) -> Octants:
        """The octants of (B, N) flat `cells`, shared out among P parts.

        The parts are given by their (B, P) types, (B, P, CODE) codes and (B, P, 16, 16, 16) coarse masks.
        """
        block, region, corner = embedding(cells, self.addresses).unbind(-1)
        around = ((cells[..., None] + self.neighbours) & (voxels.SIDE**3 - 1)).flatten(1)
        inputs = [
            _rows(prediction.fine, block),
            _rows(prediction.middle, region),
            embedding(prediction.seen.gather(1, around).int(), self.code_channels).view(*cells.shape, -1),
            prediction.surface.detach().flatten(1).gather(1, around).sigmoid().view(*cells.shape, -1),
            embedding(cells, self.positions),
        ]
        gain, shift = (0.3 * self.corner.weight).chunk(2, -1)
        hidden = torch.addcmul(embedding(corner, shift), self.voxel(torch.cat(inputs, -1)), embedding(corner, 1 + gain))
        hidden = self.voxel_hidden(hidden.relu_()).relu_()
        shared = 0.3 * (self.type_query(types) + self.code_query(codes))
        queries = shared[:, :, None] + self.octant_query(types).unflatten(2, (8, _POINT))
        parts = (queries.flatten(1, 2) @ hidden.transpose(1, 2)).unflatten(1, (-1, 8))
        prior = coarse.flatten(2).gather(2, block[:, None].expand(-1, types.shape[1], -1))
        filled, offsets = self.octants(hidden).split([8, 24], -1)
        return Octants(filled, offsets.unflatten(2, (8, 3)), parts + prior[:, :, None])


def _flat(places: Tensor, side: int) -> Tensor:
    return (places[:, 0] * side + places[:, 1]) * side + places[:, 2]


def _rows(tables: Tensor, indices: Tensor) -> Tensor:
    """(B, N, C) from (B, M, C) tables and (B, N) indices."""
    starts = torch.arange(len(tables), device=tables.device)[:, None] * tables.shape[1]
    return tables.flatten(0, 1).index_select(0, (indices + starts).flatten()).unflatten(0, indices.shape)


def coarse_masks(priors: Tensor, types: Tensor, blend: Tensor, quarters: Tensor) -> Tensor:
    """(B, P, x, y, z): the priors of (B, P) types, mixed by a (B, P, PRIORS) blend and turned as their objects are."""
    return turn_each(_mixed(priors, PRIORS * types[..., None] + torch.arange(PRIORS).to(types), blend), quarters)


def _mixed(priors: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """(..., x, y, z) weighted sums of the priors that (..., K) flat indices choose."""
    table, shares = priors.flatten(2).flatten(0, 1), weights.flatten(0, -2).float()
    sums = nn.functional.embedding_bag(chosen.flatten(0, -2), table, mode="sum", per_sample_weights=shares)
    return sums.view(*chosen.shape[:-1], *priors.shape[2:])


def _normed(convolution: nn.Conv3d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm3d(convolution.out_channels), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = _normed(Convolution(channels, channels, 3, padding=1, bias=False))

    def forward(self, grid: Tensor) -> Tensor:
        return grid + self.body(grid)


class _Finer(nn.Module):
    """Adds a grid to one of twice its side. It is a transposed convolution, in a form that torch runs faster."""

    def __init__(self, channels: int, finer_channels: int) -> None:
        super().__init__()
        self.spread = nn.Linear(channels, 8 * finer_channels)

    def forward(self, grid: Tensor, finer: Tensor) -> Tensor:
        side, cells = grid.shape[2], finer.movedim(1, -1)
        added = self.spread(grid.movedim(1, -1)).unflatten(-1, (2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6)
        return (cells.reshape(len(grid), side, 2, side, 2, side, -1) + added).reshape(cells.shape).movedim(-1, 1)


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
