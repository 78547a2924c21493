"""The semantic network's samples on disk, and random batches of them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from part_completion.results import Array
from part_completion.training.loop import Team
from part_completion.training.samples import SAMPLE, Source, draw_sample, turned
from part_completion.training.shards import prepared_shards


class SampleStore:
    def __init__(self, folder: Path, source: Source, count: int, seed: int, team: Team, origin: str = "") -> None:
        """`origin` names the source, so that samples of another are not taken for its own."""

        def scanned(size: int, rng: np.random.Generator) -> Array:
            return np.stack([draw_sample(source, rng) for _ in range(size)])

        self._shards = prepared_shards(folder, scanned, count, seed, team, f"{SAMPLE.names} of {origin}")

    def __iter__(self) -> Iterator[Array]:
        return (sample for shard in self._shards for sample in shard)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Random samples, each turned and mirrored at random."""
        shards = [self._shards[index] for index in rng.integers(len(self._shards), size=count)]
        chosen = [shard[rng.integers(len(shard))] for shard in shards]
        return np.stack([turned(sample, int(rng.integers(4)), rng.random() < 0.5) for sample in chosen])
