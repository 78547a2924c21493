"""The picture's light: an even part, and one lamp."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from part_completion.geometry.poses import unit
from part_completion.results import Array

_LAMPS = unit(
    np.array(list(product(np.linspace(-1.5, 1.5, 7), np.linspace(-2, 0.4, 5), [-1.0])))
)  # in the camera's axes
_USUAL = np.append(0.65 * unit([0, -0.6, -1]), 0.35)  # from above the photographer's head
_STARTS = np.array([np.append((1 - even) * lamp, even) for even in (0.15, 0.35, 0.6) for lamp in _LAMPS])


@dataclass(frozen=True, eq=False)
class Light:
    numbers: Array  # (4,) the lamp's direction times its strength, then the even part
    spread: float  # how far, as a ratio less one, the shades that it was fitted to stray from it

    @classmethod
    def fit(cls, normals: Array, shades: Array, rotation: Array) -> Light:
        """From normals that face the camera. Many may be hidden by what is missing, and so have any shade."""
        normals = normals @ rotation.T
        errors = np.log(shades / _shade(_STARTS, normals))
        gains = np.median(errors, axis=1, keepdims=True)
        misfit = np.minimum(((errors - gains) / 0.15) ** 2, 1).mean(axis=1)
        best = (misfit + 0.05 * ((_STARTS - _USUAL) ** 2).sum(axis=1)).argmin()
        numbers = _STARTS[best] * np.exp(gains[best])
        for width in (0.15, 0.1, 0.08, 0.06):
            weights = 1 / (1 + (np.log(shades / _shade(numbers, normals)) / width) ** 2) ** 2
            terms = np.column_stack([normals * (normals @ numbers[:3] > 0)[:, None], np.ones(len(normals))])
            # Three faces of a box do not fix four numbers: the start settles the rest.
            pull = 0.004 * weights.sum() + 1e-6
            numbers = np.linalg.solve(
                (terms.T * weights) @ terms + pull * np.eye(4), terms.T @ (weights * shades) + pull * numbers
            )
            numbers[3] = max(numbers[3], 0.01)
        spread = float(np.median(np.abs(np.log(shades / _shade(numbers, normals)))))
        return cls(np.append(numbers[:3] @ rotation, numbers[3]), spread)

    def shade(self, normals: Array) -> Array:
        return _shade(self.numbers, normals)


def _shade(numbers: Array, normals: Array) -> Array:
    return numbers[..., 3:] + np.maximum(numbers[..., :3] @ normals.T, 0)
