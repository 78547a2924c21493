"""The differential map: what the picture shows that the assembly, drawn from the same view, does not explain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from part_completion.assembly.picture.drawing import SKIN, Drawing
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.rendering import (
    OTHER_PAINT,
    unexplained,
)
from part_completion.geometry.kernel import Kernel, Rows, rows_of
from part_completion.results import Array

_3X3 = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_UNSEEN = 0.2  # how much a pixel still counts when something that the camera could not see may explain it


@dataclass(frozen=True, eq=False)
class Difference:
    reference: Reference
    nearness: Array  # (SIDE, SIDE) of the drawing
    cost: Array  # (SIDE, SIDE) how far each pixel is unexplained, from 0 to 1
    overhang: float  # pixels of the assembly that lie outside the picture's outline
    blur: float  # the mean pixels by which the placed parts' outlines miss the picture's
    light: Light
    tolerance: float  # the relative error in a shade from which it counts as another
    slack: float = 0.0  # pixels by which the view may be out: a part may overhang, and take its shade from so far
    unlit: bool = False  # for a light that may be wrong: a part explains what it covers, whatever its shade

    @classmethod
    def of(cls, reference: Reference, drawing: Drawing, light: Light, tolerance: float) -> Difference:
        shades, cost = np.full((SIDE + 2, SIDE + 2), 1e-3, np.float32), np.zeros((SIDE, SIDE), np.float32)
        _light_up("cpu", SIDE, drawing.nearness, drawing.normals, rows_of(light.numbers), out=(shades,))
        placed = np.flatnonzero(drawing.parts >= 0)
        owners, padded = drawing.parts.take(placed), placed + placed // SIDE * 2 + SIDE + 3
        for index in range(owners.max(initial=-1) + 1):
            own = owners == index
            if len(even := np.flatnonzero(own & reference.even.take(placed))):
                paints = np.sort(reference.grey.take(placed[even]) / shades.take(padded[even]))
                paint = np.clip(paints[len(even) // 2], 1 - OTHER_PAINT / 2, 1 + OTHER_PAINT / 2)
                shades.ravel()[padded[own]] *= paint
        unexplained("cpu", SIDE, reference.layers, shades, drawing.parts, tolerance, out=(cost,))

        covered = (drawing.nearness > 0).view(np.uint8)
        rim = reference.outside.take(placed[cv2.erode(covered, _CROSS).take(placed) == 0])
        blur = np.clip(np.abs(rim[rim > -3] + 0.5) - 0.4, 0, 1.5).sum() / (np.count_nonzero(rim > -3) + 30)
        overhang, cost = (covered * reference.beyond).sum(), _discounted(cost, drawing, covered)
        return cls(reference, drawing.nearness, cost, float(overhang), float(blur), light, tolerance)

    @cached_property
    def front(self) -> Array:
        """(SIDE, SIDE) the 1 / z that a part must pass in order to show."""
        nearness = cv2.dilate(self.nearness, _3X3) * ((self.nearness == 0) & (self.cost < 0.5)) + self.nearness
        return nearness * (1 + SKIN * nearness)

    @cached_property
    def layers(self) -> Array:
        """(SIDE, SIDE, 5), as `rendering` names them."""
        grey, around = self.reference.grey, np.ones((2 * round(self.slack / 1.5) + 3,) * 2, np.uint8)
        shades = (0 * grey, 0 * grey + 9) if self.unlit else (cv2.erode(grey, around), cv2.dilate(grey, around))
        return cv2.merge([self.reference.outside - np.float32(self.slack), *shades, self.front, self.cost])

    @cached_property
    def residual(self) -> float:
        return float(self.cost.sum()) + 2 * self.overhang


def _discounted(cost: Array, drawing: Drawing, covered: Array) -> Array:
    """Less where the scan, not a missing part, may be at fault."""
    # The shades of narrow faces, such as the edges of boards, are all but lost in a scan.
    rough = cv2.morphologyEx(drawing.nearness, cv2.MORPH_GRADIENT, _3X3) > 0.04 * drawing.nearness**2
    narrow = cv2.addWeighted(cost, 0.15, cv2.morphologyEx(cost, cv2.MORPH_OPEN, _3X3), 0.85, 0)
    cv2.copyTo(narrow, cv2.dilate((rough & (drawing.parts < 0)) * covered, _3X3), cost)
    cv2.copyTo(_UNSEEN * cost, drawing.doubtful.view(np.uint8), cost)
    # It has pinholes too, and stray normals.
    cv2.copyTo(np.minimum(cost, 2 * cv2.blur(cost, (5, 5))), cv2.morphologyEx(covered, cv2.MORPH_CLOSE, _3X3), cost)
    return cost


@Kernel.light(SIDE)
def _light_up(row: int, nearness: Array, normals: Array, light: Rows, padded: Array) -> None:
    for column in range(nearness.shape[1]):
        if nearness[row, column] > 0:
            n = normals[row, column]
            padded[row + 1, column + 1] = light[3] + max(light[0] * n[0] + light[1] * n[1] + light[2] * n[2], 0.0)
