"""Samples on disk: made once, in shards, and mapped into memory."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.progress import track

from part_completion.files import written
from part_completion.results import Array, InputError
from part_completion.training.loop import Team
from part_completion.training.samples import Source, draw_sample, turned

_SHARD = 250


class SampleStore:
    """A shard depends on the seed and its index alone, so an interrupted run makes only those that it lacks."""

    def __init__(self, folder: Path, source: Source, count: int, seed: int, team: Team, origin: str = "") -> None:
        """`origin` names the source, so that samples of another are not taken for its own."""
        size = min(count, _SHARD)
        recipe, note = json.dumps({"version": 1, "origin": origin, "seed": seed, "shard": size}), folder / "recipe.json"
        if note.exists() and note.read_text() != recipe:
            raise InputError(f"{folder} holds samples of other data, another seed or another size: give another --out")
        with written(note) as draft:
            draft.write_text(recipe)
        files = [folder / f"{index:05d}.npy" for index in range(-(-count // size))]
        for index in track(range(team.rank, len(files), team.size), "Scanning", disable=team.rank > 0):
            if not files[index].exists():
                rng = np.random.default_rng([seed, index])
                with written(files[index]) as draft:
                    np.save(draft, np.stack([draw_sample(source, rng) for _ in range(size)]))
        team.wait()
        self._shards = [np.load(file, mmap_mode="r") for file in files]

    def __iter__(self) -> Iterator[Array]:
        return (sample for shard in self._shards for sample in shard)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Random samples, each turned and mirrored at random."""
        shards = [self._shards[index] for index in rng.integers(len(self._shards), size=count)]
        chosen = [shard[rng.integers(len(shard))] for shard in shards]
        return np.stack([turned(sample, int(rng.integers(4)), rng.random() < 0.5) for sample in chosen])
