"""Completing one object's parts, beside the paper's layers on whole grids. `benchmarks.speed` times these."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.semantic.baselines import PaperNetwork
from benchmarks.semantic.scoring import filmed
from part_completion.geometry.voxels import SHAPE, Grid
from part_completion.scene.detection import detect
from part_completion.scene.tracks import Track
from part_completion.semantic.completer import PartCompleter
from part_completion.semantic.observation import observe
from part_completion.semantic.taxonomy import PART_TYPES
from part_completion.semantic.tree import PRIORS
from part_completion.synthetic.chairs import dining_chair
from part_completion.synthetic.furniture import generate

_PARTS = 4  # types: a seat, a back, legs and stretchers


def contestants() -> tuple[Callable[[], object], Callable[[], object]]:
    """Two calls that each complete the same chair: ours, from its points to its named parts, and the paper's.

    The paper's is its network alone, from a ready grid to masks. Its weights are random, which costs the same.
    Its parts are refined in one batch: one at a time, torch takes about five times as long.
    """
    rng = np.random.default_rng(0)
    scene = filmed(generate("chair", rng, dining_chair), rng)
    cluster, completer = detect(scene).clusters[0], PartCompleter("", "cpu")
    points, paper = cluster.surface.points, PaperNetwork(torch.rand(len(PART_TYPES), PRIORS, *SHAPE)).eval()
    seen = torch.from_numpy(observe(points, Grid.around(points, np.eye(3)), scene.sightings, cluster.base))

    def ours() -> object:
        completer.complete(scene, [])  # or it would remember the chair, and do nothing
        return completer.complete(scene, [Track(1, cluster, scene.stamp)])

    return ours, lambda: paper.predict(seen, _PARTS)
