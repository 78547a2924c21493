"""Hill climbing, for many starts at once, of scores that are rendered and so have no gradient."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from part_completion.results import Array


def climb(
    score: Callable[[Array], Array], starts: Array, steps: Array, rounds: int, tries: int = 12, shrink: float = 0.2
) -> tuple[Array, Array]:
    """The best (B, D) values found from `starts`, and their scores. `score` takes (B, tries, D) to (B, tries).

    The steps fall to `shrink` of their size. Most tries move few values: flush faces make ridges along the axes.
    """
    rng = np.random.default_rng(0)
    count, size = starts.shape
    rows, half = np.arange(count), (tries - 2) // 2
    best, top = starts.copy(), score(starts[:, None])[:, 0]
    drift, blend = np.zeros_like(starts), np.zeros_like(starts)
    for turn in range(rounds):
        moved = rng.random((half, size)) < 0.2
        moved[np.arange(half), (turn * half + np.arange(half)) % size] = True
        moves = moved * rng.normal(size=(count, half, size)) * steps[..., None, :] * shrink ** (turn / rounds)
        moves = np.concatenate([moves, -moves, drift[:, None], blend[:, None]], axis=1)
        gains = score(best[:, None] + moves) - top[:, None]
        winner = gains.argmax(axis=1)
        gain = np.maximum(gains[rows, winner], 0)
        taken = moves[rows, winner] * (gain > 0)[:, None]
        # Next round also tries the other moves that helped, and more of the way that has been helping.
        blend = (moves[:, :-2] * (gains[:, :-2] > 0)[..., None]).sum(axis=1) - taken * (winner < 2 * half)[:, None]
        drift = 0.6 * drift + taken
        best, top = best + taken, top + gain
    return best, top
