"""The networks of the assembly paper's Algorithm 1. The paper gives no layers: these are ours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from part_completion.assembly.network.inputs import CELLS
from part_completion.convolution import Convolution
from part_completion.results import Array

Seen = dict[str, Tensor]  # a batch of observations, by field
_CELL, _BLOCK, _TOKEN, _POINT, _LIFTED = 32, 64, 128, 16, 16  # widths


def tensors(records: Array, device: torch.device | str) -> Seen:
    return {name: torch.from_numpy(np.array(records[name])).to(device) for name in records.dtype.names or ()}


def cell_centres(grid: Tensor, cells: int) -> Tensor:
    """(B, cells ** 3, 3) between the (B, 2, 3) corners."""
    steps = (torch.arange(cells, device=grid.device) + 0.5) / cells
    return grid[:, :1] + torch.cartesian_prod(steps, steps, steps) * (grid[:, 1:] - grid[:, :1])


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for a, b in zip(widths, widths[1:], strict=False) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _halving(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.ReLU())


def _merged(cells: Tensor) -> Tensor:
    """(B, n, n, n, C) to (B, n / 2, n / 2, n / 2, 8 C)."""
    half = cells.shape[1] // 2
    return cells.reshape(len(cells), half, 2, half, 2, half, 2, -1).permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4)


def _split(cells: Tensor) -> Tensor:
    """The inverse of `_merged`."""
    side = 2 * cells.shape[1]
    return cells.unflatten(4, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(len(cells), side, side, side, -1)


class _Residual(nn.Module):
    """A 3D convolution over (B, n, n, n, C)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread, self.mix = Convolution(width, width, 3, padding=1), nn.Linear(width, width)

    def forward(self, cells: Tensor) -> Tensor:
        return cells + self.mix(self.spread(cells.permute(0, 4, 1, 2, 3)).relu().permute(0, 2, 3, 4, 1))


class ImageEncoder(nn.Module):
    """Two layers of an image to a fine map of features, and to 49 tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_halving(2, 16), _halving(16, 32), nn.Conv2d(32, _LIFTED, 3, padding=1))
        self.coarse = nn.Sequential(_halving(_LIFTED, 64), nn.Conv2d(64, _TOKEN, 3, 2, 1))

    def forward(self, layers: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine((layers / 64.0).contiguous(memory_format=torch.channels_last))
        return fine, self.coarse(fine).flatten(2).mT


class ViewPredictor(nn.Module):
    """The camera's yaw, up to a quarter turn of the product, and its pitch."""

    def __init__(self) -> None:
        super().__init__()
        self.each, self.head = _mlp(_TOKEN, _TOKEN, _TOKEN), _mlp(_TOKEN, _TOKEN, 3)
        self.places = nn.Parameter(torch.zeros(1, 49, _TOKEN))

    def forward(self, tokens: Tensor) -> Tensor:
        x, y, pitch = self.head(self.each(tokens + self.places).mean(1)).float().unbind(1)
        return torch.stack([torch.atan2(y, x + 0.01) / 4, 0.45 + 0.3 * pitch, torch.hypot(x, y)], 1)


class PointEncoder(nn.Module):
    """A PointNet in each cell. Its maximum is a union: a placed part's features join the assembly's."""

    def __init__(self) -> None:
        super().__init__()
        self.each = _mlp(6, 32, _POINT)

    def forward(self, points: Tensor, normals: Tensor, grid: Tensor) -> Tensor:
        places = (points - grid[:, :1]) / (grid[:, 1:] - grid[:, :1]) * CELLS
        x, y, z = places.floor().long().unbind(2)
        inside = ((places >= 0) & (places < CELLS)).all(2)
        index = torch.where(inside, (x * CELLS + y) * CELLS + z, CELLS**3)
        features = self.each(torch.cat([4 * places.frac() - 2, 2 * normals.abs()], 2)).float() + 1
        cells = features.new_zeros(len(points), CELLS**3 + 1, _POINT)
        return cells.scatter_reduce(1, index[..., None].expand_as(features), features, "amax")[:, :-1]


@dataclass(frozen=True)
class Fused:
    """The assembly, the picture and the differential map, as one set of features in space."""

    cells: Tensor  # (B, CELLS ** 3, C)
    blocks: Tensor  # (B, (CELLS / 2) ** 3, C)
    centres: Tensor  # (B, CELLS ** 3, 3)
    heat: Tensor  # (B, CELLS ** 3) the logit that a missing part passes through each cell
    occupancy: Tensor  # (B, 2 CELLS, 2 CELLS, 2 CELLS) the same, finer
    view: Tensor  # (B, 3)


class PartDecoder(nn.Module):
    """From a cell that a missing part passes through: which candidate that is, in which stance, and its pose."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.faces = _mlp(_CELL + _BLOCK, 192, 128), _mlp(128, 128, 6)
        self.shape_points, self.shape = _mlp(3, 32, 32), _mlp(32 + 9, 128, 64)
        self.asked, self.misfit, self.match = nn.Linear(128, 64), nn.Linear(9, 64), _mlp(64, 32, 1)
        self.firmness, self.pose = nn.Linear(128, 3), _mlp(128 + 64 + 9, 128, 128, 9)

    def queries(self, fused: Fused, cells: Tensor) -> tuple[Tensor, Tensor]:
        """For (B, Q) cells: features, and (B, Q, 2, 3) the bounds of the part that passes through each."""
        rows, half = torch.arange(len(cells), device=cells.device)[:, None], CELLS // 2
        blocks = (cells // CELLS**2 // 2 * half + cells // CELLS % CELLS // 2) * half + cells % CELLS // 2
        queries = self.query(torch.cat([fused.cells[rows, cells], fused.blocks[rows, blocks]], 2))
        # Fine near a thin part's faces, and still able to reach a long one's ends.
        low, high = (0.05 * torch.sinh(self.faces(queries).float().clamp(-5, 5))).unflatten(2, (2, 3)).unbind(2)
        return queries, fused.centres[rows, cells, None] + torch.stack([-low, high], 2)

    def stances(self, shapes: Tensor) -> Tensor:
        sizes, points = shapes[..., 1, :] - shapes[..., 0, :], shapes[..., 2:, :]
        squared = 2 * points / (sizes[..., None, :] + 0.03)
        own = self.shape_points(2 * squared).amax(-2).float()
        leaning = 3 * (squared * squared.roll(1, -1)).mean(-2)
        return self.shape(torch.cat([own, _log(sizes) + 2, 2 * sizes, leaning], -1))

    def retrieve(self, queries: Tensor, bounds: Tensor, stances: Tensor, shapes: Tensor) -> Tensor:
        """(B, Q, S) logits."""
        misfit = _misfit(bounds.detach()[:, :, None], shapes[:, None])
        hidden = (self.asked(queries)[:, :, None] + stances[:, None] + self.misfit(misfit)).relu()
        firmness = F.softplus(self.firmness(queries).float() + 2)[:, :, None]
        return self.match(hidden)[..., 0].float() - (firmness * misfit[..., :3]).sum(3)

    def place(self, queries: Tensor, bounds: Tensor, stances: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
        """For one stance a query: (B, Q, 3) centres, and (B, Q, 3, 3) further turns."""
        numbers = self.pose(torch.cat([queries, stances, _misfit(bounds.detach(), shapes)], 2)).float()
        # A part of known size is placed by whichever of its faces the picture shows best.
        by_low, by_high = (bounds - shapes[..., :2, :]).unbind(2)
        centres = torch.lerp(by_low, by_high, numbers[..., :3].sigmoid())
        skew = torch.linalg.cross(torch.eye(3, device=numbers.device)[None, None], 0.1 * numbers[..., None, 6:])
        with torch.autocast(numbers.device.type, enabled=False):
            return centres + 0.02 * numbers[..., 3:6], torch.linalg.matrix_exp(skew)


def _log(sizes: Tensor) -> Tensor:
    return (sizes.clamp(0) + 0.04).log()


def _misfit(bounds: Tensor, shapes: Tensor) -> Tensor:
    wanted, sizes = bounds[..., 1, :] - bounds[..., 0, :], shapes[..., 1, :] - shapes[..., 0, :]
    ratio = _log(sizes) - _log(wanted)
    return torch.cat([ratio.abs(), ratio, 4 * (sizes - wanted)], -1)


class CompletionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.picture, self.difference, self.points = ImageEncoder(), ImageEncoder(), PointEncoder()
        self.view, self.decoder = ViewPredictor(), PartDecoder()
        self.joined, self.whole = nn.Linear(3 * _POINT + _LIFTED + 32, _CELL), nn.Linear(9, _CELL)
        self.before, self.after = _Residual(_CELL), _Residual(_CELL)
        self.to_blocks = nn.Sequential(nn.Linear(8 * _CELL, _BLOCK), _Residual(_BLOCK))
        self.to_tokens, self.from_tokens = nn.Linear(8 * _BLOCK, _TOKEN), nn.Linear(_TOKEN, 8 * _BLOCK)
        self.blocks, self.from_blocks = _Residual(_BLOCK), nn.Linear(_BLOCK, 8 * _CELL)
        self.places = nn.Parameter(0.3 * torch.randn(1, (CELLS // 4) ** 3 + 49, _TOKEN))
        layer = nn.TransformerEncoderLayer(_TOKEN, 4, 2 * _TOKEN, 0.0, batch_first=True, norm_first=True)
        self.attention = nn.TransformerEncoder(layer, 3, nn.LayerNorm(_TOKEN), enable_nested_tensor=False)
        self.missing = nn.Linear(_CELL, 9)

    def forward(self, seen: Seen) -> Fused:
        grid, centres = seen["grid"], cell_centres(seen["grid"], CELLS)
        (picture, pictured), (difference, differing) = (
            self.picture(seen["picture"]),
            self.difference(seen["difference"]),
        )
        lifted = _sampled((picture + difference).float(), _projected(seen["camera"], centres)[0])
        cells = torch.cat([*self._assembly(seen), lifted, _sighted(seen)], 2)
        shared = torch.cat([grid[:, 1] - grid[:, 0], seen["camera"][:, 2, :3]], 1)[:, None].expand(-1, CELLS**3, -1)
        cells = self.joined(cells) + self.whole(torch.cat([2 * centres, shared], 2))
        cells = self.before(cells.relu().unflatten(1, (CELLS,) * 3))
        blocks = self.to_blocks(_merged(cells))

        # Cross-modal attention: tokens of space, and tokens of the two images.
        spatial = self.to_tokens(_merged(blocks))
        tokens = self.attention(torch.cat([spatial.flatten(1, 3), pictured + differing], 1) + self.places)
        spatial = tokens[:, : (CELLS // 4) ** 3].reshape(spatial.shape)

        blocks = self.blocks(blocks + _split(self.from_tokens(spatial)))
        cells = self.after(cells + _split(self.from_blocks(blocks)))
        missing = self.missing(cells).float() - 3
        heat, occupancy = missing[..., 8].flatten(1), _split(missing[..., :8])[..., 0]
        return Fused(cells.flatten(1, 3), blocks.flatten(1, 3), centres, heat, occupancy, self.view(pictured))

    def _assembly(self, seen: Seen) -> list[Tensor]:
        """The assembly's features, and what each of its mirror images would add to them."""
        points, normals = seen["points"].float().split(3, 2)
        own, added = self.points(points, normals, seen["grid"]), []
        for axis in range(2):
            mirrored = points.clone()
            mirrored[..., axis] = 2 * seen["mirrors"][:, axis, None] - points[..., axis]
            added.append((self.points(mirrored, normals, seen["grid"]) - own).relu())
        return [own, *added]


def _projected(camera: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    with torch.autocast(points.device.type, enabled=False):
        scaled = torch.baddbmm(camera[:, None, :, 3], points, camera[..., :3].mT)
    return scaled[..., :2] / scaled[..., 2:].clamp(0.05), scaled[..., 2] - camera[:, 2, 3:]


def _sampled(images: Tensor, pixels: Tensor) -> Tensor:
    return F.grid_sample(images, pixels[:, None], align_corners=False)[:, :, 0].mT


def _sighted(seen: Seen) -> Tensor:
    """For each eighth of each cell: in the outline; unexplained; unexplained and in plain sight; explained and so."""
    pixels, depths = _projected(seen["camera"], cell_centres(seen["grid"], 2 * CELLS))
    images = torch.cat([seen["picture"][:, :1], seen["difference"]], 1) / 255
    mask, cost, drawn = _sampled(images, pixels).unbind(2)
    clear = ((2 * drawn - 1 - depths) / 0.04).clamp(0, 1) * (drawn > 0)
    layers = torch.stack([mask, cost, 2 * cost * clear, (mask - cost) * clear], 2)
    return _merged(layers.unflatten(1, (2 * CELLS,) * 3)).flatten(1, 3)
