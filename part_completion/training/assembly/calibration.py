"""Fits `sure`: a logistic model of whether a part is rightly placed, from trials on generated products."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from rich.progress import track
from scipy.special import expit

from part_completion.assembly.network.proposer import Proposer
from part_completion.assembly.picture.confidence import highest_chance
from part_completion.assembly.picture.search import recognition, solve
from part_completion.files import written
from part_completion.results import Array
from part_completion.scene.detection import detect
from part_completion.training.assembly.products import any_category, generated
from part_completion.training.assembly.trials import Trial

Row = dict[str, float]  # a part's signs, and whether it was `placed`
_BARS = 0, 0.8, 0.85, 0.9, 0.95
_RIDGE = 8.0  # on signs scaled to a deviation of 1
_SEED = 10_007  # not a training run's


def trial_rows(out: Path, trials: Iterable[int]) -> list[Row]:
    """Each trial is kept in `out`, so that an interrupted run carries on, and several processes can share the work."""
    proposer, rows = Proposer.load("", "cpu"), list[Row]()
    for index in track(trials, "Trials"):
        if not (file := out / f"{index}.json").exists():
            rng = np.random.default_rng([_SEED, index])
            trial = Trial.draw(generated([any_category(rng)]), rng)  # a kit's spares are of like products
            with written(file) as draft:
                draft.write_text(json.dumps(list(_rows(trial, proposer if index % 6 else None))))
        rows += json.loads(file.read_text())
    return rows


def fitted(rows: list[Row]) -> dict[str, object]:
    names = [name for name in rows[0] if name != "placed"]
    signs, placed = np.array([[1, *map(row.get, names)] for row in rows]), np.array([row["placed"] for row in rows])
    weights = _logistic(signs, placed)
    chances, folds = np.zeros(len(rows)), np.arange(len(rows)) * 10 // len(rows)
    for fold in range(10):
        chances[folds == fold] = expit(signs[folds == fold] @ _logistic(signs[folds != fold], placed[folds != fold]))
    chances = np.minimum(chances, [highest_chance(row) for row in rows])
    filmed = np.array([row["filmed"] > 0 for row in rows])
    return {
        "version": 1,
        "weights": dict(zip(["bias", *names], weights.round(3).tolist(), strict=True)),
        "cross_validated": {
            "camera": _tally(chances[filmed], placed[filmed]),
            "cloud": _tally(chances[~filmed], placed[~filmed]),
        },
    }


def _tally(chances: Array, placed: Array) -> dict[str, str]:
    return {str(bar): f"{placed[chances >= bar].sum():.0f} placed of {np.sum(chances >= bar)}" for bar in _BARS}


def _rows(trial: Trial, proposer: Proposer | None) -> Iterator[Row]:
    solved = solve(trial.kit, trial.scene, detect(trial.scene), proposer, True)
    found = recognition(solved, True)
    if solved is not None and found.T_world_assembly is not None and not found.doubt:
        answers = [each.part.mesh.moved(found.T_world_assembly @ each.T_assembly_part) for each in found.missing]
        for signs, placed in zip(solved[1].signs, trial.placed(answers), strict=True):
            yield signs | {"placed": float(placed)}


def _logistic(signs: Array, placed: Array) -> Array:
    """Newton's method."""
    weights, ridge = np.zeros(signs.shape[1]), np.diag([1e-3, *_RIDGE * (signs[:, 1:].std(axis=0) + 0.03) ** 2])
    for _ in range(25):
        chances = expit(signs @ weights)
        curvature = (signs.T * chances * (1 - chances)) @ signs + ridge
        weights += np.linalg.solve(curvature, signs.T @ (placed - chances) - ridge @ weights)
    return weights
