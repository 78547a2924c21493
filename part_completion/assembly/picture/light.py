"""The picture's light: an even part, and one lamp."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.geometry.kernel import Kernel
from part_completion.geometry.poses import unit
from part_completion.results import Array

_TRIALS, _OTHER_SHADE = 200, 0.12
_USUAL = np.append(0.65 * unit([0, -0.6, -1]), 0.35)  # from above the photographer's head, in the camera's axes


@dataclass(frozen=True, eq=False)
class Light:
    numbers: Array  # (4,) the lamp's direction times its strength, then the even part
    spread: float  # how far, as a ratio less one, the shades that it was fitted to stray from it

    @classmethod
    def fit(cls, normals: Array, shades: Array, palette: Array, rotation: Array) -> Light:
        """From normals that face the camera, and shades from all over the picture.

        Many of the normals are hidden by what is missing, and so have another face's shade. What tells the true
        light from the one that most agree on is that it has a face for every shade in the `palette`.
        """
        normals, rng = normals @ rotation.T, np.random.default_rng(0)
        faces = np.vstack([normals[:: len(normals) // 12], rotation.T * -np.sign(rotation[2, :, None])])
        # Lights through three samples each, settled by the usual one where three leave it open.
        rarity = 1 / (np.abs(normals @ normals[::8].T) > 0.9).sum(axis=1).clip(3)
        trios = rng.choice(len(normals), (_TRIALS, 3), p=rarity / rarity.sum())
        usual = _USUAL * palette[int(0.7 * len(palette))] / 0.8
        starts = _solved(
            np.dstack([normals[trios], np.ones((_TRIALS, 3))]), shades[trios], np.ones((_TRIALS, 3)), usual
        )
        misfits = 0.15 * ((starts - usual) ** 2).sum(axis=1) / (usual @ usual)
        seen = shades, _shade(starts, normals), palette, _shade(starts, faces)
        _add_misfit("cpu", _TRIALS, *(each.astype(np.float32) for each in seen), out=(misfits,))
        numbers = starts[misfits.argmin()]
        for width in (0.1, 0.08, 0.06):
            weights = rarity**0.5 / (1 + (np.log(shades / _shade(numbers, normals)) / width) ** 2) ** 2
            terms = np.column_stack([normals * (normals @ numbers[:3] > 0)[:, None], np.ones(len(normals))])
            numbers = _solved(terms, shades, weights, numbers)
        errors = np.sort(np.abs(np.log(shades / _shade(numbers, normals))))
        spread = float(errors[int(0.85 * max(int(errors.searchsorted(0.22)), len(errors) / 2))])
        return cls(np.append(numbers[:3] @ rotation, numbers[3]), spread)

    def turned(self, rotation: Array) -> Light:
        return Light(np.append(rotation @ self.numbers[:3], self.numbers[3]), self.spread)

    def shade(self, normals: Array) -> Array:
        return _shade(self.numbers.astype(normals.dtype), normals)


@Kernel.light(10_000)
def _add_misfit(i: int, shades: Array, lit: Array, palette: Array, faces: Array, misfits: Array) -> None:
    """The share of `shades` that a light gets wrong, and twice that of the `palette` that none of its `faces` has."""
    wrong = unmade = np.float32(0)
    for j in range(shades.shape[0]):
        error = (shades[j] - lit[i, j]) / (np.float32(_OTHER_SHADE / 2) * (shades[j] + lit[i, j]))
        wrong += min(error * error, np.float32(1))
    for shade in palette:
        least = np.float32(_OTHER_SHADE)
        for face in faces[i]:
            least = min(least, abs(shade - face) / face)
        unmade += (least / _OTHER_SHADE) ** 2
    misfits[i] += wrong / shades.shape[0] + 2 * unmade / palette.shape[0]


def _solved(terms: Array, shades: Array, weights: Array, start: Array) -> Array:
    """Weighted least squares. The three faces of a box do not fix four numbers: `start` settles the rest."""
    weighted, pull = (
        terms.swapaxes(-1, -2) * weights[..., None, :],
        0.004 * weights.sum(axis=-1)[..., None, None] + 1e-9,
    )
    numbers = np.linalg.solve(
        weighted @ terms + pull * np.eye(4), weighted @ shades[..., None] + pull * start[:, None]
    )[..., 0]
    return np.maximum(numbers, [-np.inf, -np.inf, -np.inf, 0.01])


def _shade(numbers: Array, normals: Array) -> Array:
    return numbers[..., 3:] + np.maximum(numbers[..., :3] @ normals.T, 0)
