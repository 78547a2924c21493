"""Part priors: for each type of part, the k-means centres of its masks."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from part_completion.geometry.voxels import SIDE
from part_completion.results import Array
from part_completion.semantic.taxonomy import PART_TYPES
from part_completion.semantic.tree import PRIORS
from part_completion.training.samples import EMPTY, turned

_SAMPLES, _MASKS = 4000, 300  # at most; masks are counted for each type


def fit_priors(samples: Iterable[Array], side: int) -> Tensor:
    """(PART_TYPES, PRIORS, side, side, side), facing x. A type that no sample has gets empty priors."""
    masks: list[list[Array]] = [[] for _ in PART_TYPES]
    for sample in islice(samples, _SAMPLES):
        types = turned(sample, -round(float(sample["yaw"]) / (np.pi / 2)))["types"]
        cells = np.nonzero(types != EMPTY)
        blocks, owners = np.ravel_multi_index([each * side // SIDE for each in cells], (side,) * 3), types[cells]
        for index in np.unique(owners):
            if len(masks[index]) < _MASKS:
                masks[index].append(np.bincount(blocks[owners == index], minlength=side**3) > 0)
    priors = np.zeros((len(PART_TYPES), PRIORS, side**3), np.float32)
    for index, found in enumerate(masks):
        if found:
            data = np.array(found, np.float32)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # a cluster that runs empty keeps its centre, which will do
                centres = kmeans2(data, data[np.arange(PRIORS) % len(data)], 8, minit="matrix")[0]
            priors[index] = centres / centres.max(axis=1, keepdims=True)
    return torch.from_numpy(priors).unflatten(2, (side,) * 3)
