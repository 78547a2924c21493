"""Scores a posed candidate: by what it explains of the picture, and by how it fits onto what is built.

Scores are in natural logs of the picture's residual: 0.7 is worth as much as halving what is unexplained.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture import rendering
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.difference import Difference
from part_completion.assembly.picture.expectation import Expectation
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.rendering import GAINED, SHOWN, WRONG
from part_completion.assembly.picture.seating import MEASURES, Seating
from part_completion.assembly.picture.sprites import sprites_of
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, Resident, fetched, zeros
from part_completion.results import Array

PICTURE_WEIGHT = 1.5
WEIGHTS = {
    "gap": -0.6,
    "overlap": -3.0,
    "pierced": -0.6,
    "twin": -3.0,
    "sides": 0.16,
    "held": 0.18,
    "seated": 0.08,
    "flush": 0.08,
    "spanned": 0.45,
    "centred": 0.4,
    "mirrored": 1.15,
    "square": 0.25,
    "protruding": -0.1,
    "sunk": -1.0,
    "expected": 0.7,
    "boxed": 0.6,
    "retrieved": 0.5,
    "evident": 1.4,  # it explains a patch that is plainly not noise, however much else is unexplained
    "unseen": -3.0,
    "obscured": -0.3,
    "taken": -8.0,
}
_MEASURES = *MEASURES, "expected", "boxed", "retrieved"
_MEASURE_WEIGHTS = np.array([WEIGHTS[name] for name in _MEASURES])
_SHARE, _WRONG_SHARE = 0.5, -1.5


def weighed(features: dict[str, Array]) -> Array:
    return np.array([WEIGHTS[name] for name in features]) @ np.array(list(features.values()))


@dataclass(frozen=True, eq=False)
class Judge:
    reference: Reference
    candidates: Candidates
    built: Built
    view: View
    difference: Difference
    expectation: Expectation | None = None  # the network's
    roughness: float = 0.0  # the share of what a part explains that is taken to stay unexplained

    @cached_property
    def trust(self) -> Array:
        return self.built.trust(self.reference, self.view)

    def sprites(self, which: Array, poses: Array, count: int) -> Resident:
        return sprites_of(self.candidates, which, self.view.camera @ poses, count)

    def estimate(self, sprites: Resident, rows: Array, poses: Array) -> Array:
        """(B,) the picture's score, roughly, of the sprites numbered `rows`."""
        return self._estimate(sprites, rows, poses[:, :3, :3], poses[:, None, :3, 3])[:, 0]

    def estimate_shifted(self, sprites: Resident, rows: Array, turns: Array, centres: Array) -> Array:
        """(B, N) the same, with each sprite in its own one of `turns`, at (B, N, 3) centres."""
        return self._estimate(sprites, rows, turns[rows], centres)

    def _estimate(self, sprites: Resident, rows: Array, turns: Array, centres: Array) -> Array:
        camera, effects = self.view.camera, zeros(self._device, (centres.size // 3, 3))
        shifts = (centres.reshape(-1, 3) @ camera[:, :3].T + camera[:, 3]).astype(np.float32)
        seen = (camera[:, :3] @ turns).astype(np.float32), shifts, self._lights(turns).astype(np.float32)
        inputs = sprites, rows, *seen, self.difference.layers, np.float32(self.difference.tolerance)
        rendering.estimate(self._device, len(effects), *inputs, out=(effects,))
        return self.pictured(fetched(effects), 0.08).reshape(centres.shape[:2])

    def effects(self, which: Array, poses: Array) -> Array:
        """(B, 3) what each posed candidate does to the differential map, pixel by pixel."""
        lanes, band, _ = self._buffers[0].shape
        effects = zeros(self._device, (len(which), SIDE // band, 3))
        eyes = ((self.view.eye - poses[:, :3, 3])[:, None] @ poses[:, :3, :3])[:, 0]
        shapes = self.candidates.triangles, self.candidates.normals, self.candidates.spans[which]
        seen = self.view.camera @ poses, eyes, self._lights(poses), self.difference.layers, self.difference.tolerance
        rendering.compare(self._device, min(lanes, effects.size // 3), *shapes, *seen, out=(*self._buffers, effects))
        return fetched(effects).sum(axis=1)

    def pictured(self, effects: Array, roughness: float = 0.0) -> Array:
        gained, wrong, noise = effects[:, GAINED], effects[:, WRONG], self.reference.noise
        before = self.difference.residual + noise
        after = np.maximum(before - gained, noise) + wrong + max(roughness, self.roughness) * gained
        # The log alone gives little to one of several missing parts, while the others are still unexplained.
        share = np.clip((gained - wrong) / (0.4 * before + noise), 0, 1)
        return (
            PICTURE_WEIGHT * np.log(before / after)
            + _SHARE * share
            + _WRONG_SHARE * wrong / (effects[:, SHOWN] + noise)
        )

    def fitted(self, which: Array, poses: Array, coarseness: int = 1) -> Array:
        return self._measures(which, poses, coarseness) @ _MEASURE_WEIGHTS

    def features(self, which: Array, poses: Array) -> dict[str, Array]:
        return dict(zip(_MEASURES, self._measures(which, poses, 1).T, strict=True))

    def _measures(self, which: Array, poses: Array, coarseness: int) -> Array:
        expected = np.full((len(which), 3), 0.3)  # with no network, as if it were lukewarm
        if self.expectation is not None:
            expected = self.expectation.met(self.candidates, which, poses, 48 // coarseness)
        return np.hstack([self._seating.measure(which, poses, coarseness), expected])

    @cached_property
    def _seating(self) -> Seating:
        return Seating(self.built, self.candidates, self.trust)

    @cached_property
    def _buffers(self) -> tuple[Resident, Resident]:
        return rendering.buffers(self._device, SIDE)

    @property
    def _device(self) -> Device:
        return self.candidates.device

    def _lights(self, poses: Array) -> Array:
        light = self.difference.light.numbers
        return np.column_stack([light[:3] @ poses[:, :3, :3], np.full(len(poses), light[3])])
