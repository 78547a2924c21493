"""One pass of the network over one object, and what can be read from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from part_completion.geometry import voxels
from part_completion.geometry.poses import about_z
from part_completion.geometry.voxels import Grid
from part_completion.results import Array
from part_completion.scene.detection import Cluster
from part_completion.scene.sightings import Sightings
from part_completion.scene.walls import pictured
from part_completion.semantic.network import PartNetwork, Prediction, coarse_masks
from part_completion.semantic.observation import observe
from part_completion.semantic.taxonomy import CATEGORIES, OTHER, part_types
from part_completion.semantic.tree import YAW_BINS

_STORAGE = [CATEGORIES.index("cabinet"), CATEGORIES.index("bookshelf")]
# The voxels' logits take it as given that each part exists, so an unlikely part would take much if it were let in.
_PART_EXISTS = 0.35
# Shares of the surface. A door's edge that runs out of the top of the picture looks like a bookshelf's side.
_ENOUGH_SEEN, _ENOUGH_IF_CROPPED = 0.12, 0.3
_HEADROOM = 0.1  # metres
_SQUARE = np.radians(12)  # a front this near to an axis of the grid is taken to lie on it


@dataclass(frozen=True, eq=False)
class Reading:
    network: PartNetwork
    grid: Grid
    prediction: Prediction
    cropped: bool  # no picture shows what is above it

    @classmethod
    @torch.inference_mode()
    def of(cls, network: PartNetwork, cluster: Cluster, sightings: Sightings, grid: Grid) -> Reading:
        seen, device = observe(cluster.surface.points, grid, sightings, cluster.base), network.priors.device
        pitch = torch.tensor([grid.pitch], dtype=torch.float32, device=device)
        summit = cluster.surface.points[None, (cluster.surface.points @ cluster.up).argmax()]
        cropped = not pictured(summit + _HEADROOM * cluster.up, sightings)[0]
        return cls(network, grid, network(torch.from_numpy(seen)[None].to(device), pitch), cropped)

    @cached_property
    def categories(self) -> Array:
        """The probability of each of CATEGORIES. A scrap that could be the corner of anything counts as `other`."""
        chances = self.prediction.category[0].softmax(0).cpu().numpy()
        seen = int((self.prediction.seen >= voxels.SURFACE).sum()) / max(self.surface.sum(), 1)
        trust = min(seen / (_ENOUGH_IF_CROPPED if self.cropped else _ENOUGH_SEEN), 1) ** 2
        return trust * chances + (1 - trust) * (np.array(CATEGORIES) == OTHER)

    @cached_property
    def surface(self) -> Array:
        """(32, 32, 32) the probability that the surface passes through each voxel."""
        return self.prediction.surface[0].sigmoid().cpu().numpy()

    @cached_property
    def fronts(self) -> Array:
        """The probability that the object faces each of the yaw bins."""
        return self.prediction.yaw_bins[0].softmax(0).cpu().numpy()

    def yaw(self, front: int) -> float:
        """The turn, in the grid, of an object that faces the bin `front`."""
        yaw = front * 2 * np.pi / YAW_BINS + float(self.prediction.yaw_residuals[0, front])
        square = round(yaw / (np.pi / 2)) * np.pi / 2
        return square if abs(yaw - square) < _SQUARE else yaw

    def axes(self, front: int) -> Array:
        return self.grid.T_world_grid[:3, :3] @ about_z(self.yaw(front))

    @torch.inference_mode()
    def describe(self, cells: Array, category: str, front: int) -> tuple[Array, Array, Array]:
        """For the octants of (N,) flat voxel indices: their (N, 8) probabilities of surface, the (N, 8, 3) offsets of
        that surface from their centres, in voxels, and the (N, 8) index in PART_TYPES of its part.
        """
        tree, device = self.prediction.tree, self.network.priors.device
        types = torch.tensor(list(part_types(category).values()), device=device)
        chances, slots = (tree.types[0][:, types].softmax(1) * tree.exists[0].sigmoid()[:, None]).max(0)
        kept = chances >= chances.max().clamp(max=_PART_EXISTS)
        types, slots = types[kept][None], slots[kept]
        quarters = torch.tensor([round(self.yaw(front) / (np.pi / 2))])
        coarse = coarse_masks(self.network.priors, types, tree.blend[:, slots], quarters)
        places = torch.from_numpy(cells)[None].to(device)
        octants = self.network.describe(self.prediction, places, types, tree.codes[:, slots], coarse)
        logits = (octants.parts[0] + chances[kept].log()[:, None, None]).cpu().numpy()
        owners, best = np.zeros(logits.shape[1:], np.uint8), logits.max(axis=0)
        for kind, own in zip(types[0].tolist(), logits, strict=True):  # argmax over so few is slower
            np.maximum(owners, (own == best) * np.uint8(kind), out=owners)
        offsets = octants.offsets[0].clamp(-0.49, 0.49) / 2
        return octants.filled[0].sigmoid().cpu().numpy(), offsets.cpu().numpy(), owners.T


def name_scores(categories: Array) -> Array:
    """The score of each of CATEGORIES but `other`. Seen from behind a cabinet is a bookshelf, so they pool theirs."""
    scores = categories.copy()
    scores[_STORAGE[categories[_STORAGE].argmax()]] = categories[_STORAGE].sum()
    scores[CATEGORIES.index(OTHER)] = 0
    return scores
