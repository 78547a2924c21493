"""Samples on disk: made once, in shards, and mapped into memory."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from rich.progress import track

from part_completion.files import written
from part_completion.results import Array, InputError
from part_completion.training.loop import Team

_SHARD = 250


def prepared_shards(
    folder: Path, make: Callable[[int, np.random.Generator], Array], count: int, seed: int, team: Team, origin: str
) -> list[Array]:
    """A shard depends on the seed and its index alone, so an interrupted run makes only those that it lacks.

    `origin` names what `make` draws from, so that samples of another source are not taken for its own.
    """
    size = min(count, _SHARD)
    recipe, note = json.dumps({"version": 1, "origin": origin, "seed": seed, "shard": size}), folder / "recipe.json"
    if note.exists() and note.read_text() != recipe:
        raise InputError(f"{folder} holds samples of other data, another seed or another size: give another --out")
    with written(note) as draft:
        draft.write_text(recipe)
    files = [folder / f"{index:05d}.npy" for index in range(-(-count // size))]
    for index in track(range(team.rank, len(files), team.size), "Preparing", disable=team.rank > 0):
        if not files[index].exists():
            with written(files[index]) as draft:
                np.save(draft, make(size, np.random.default_rng([seed, index])))
    team.wait()
    return [np.load(file, mmap_mode="r") for file in files]
