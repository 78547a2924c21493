"""The differential map: what the picture shows that the assembly, drawn from the same view, does not explain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from part_completion.assembly.picture.drawing import SKIN, Drawing
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.pixels import blurred, dilated, eroded
from part_completion.assembly.picture.reference import PIXELS, SIDE, Reference
from part_completion.assembly.picture.rendering import COST, DARKEST, LIGHTEST, NEARNESS, OTHER_PAINT, OUTSIDE
from part_completion.geometry.kernel import Kernel, Resident, Rows, fetched, inlined, rows_of, zeros
from part_completion.results import Array

_UNSEEN = 0.2  # how much a pixel still counts when something that the camera could not see may explain it
_PAINTS = 31  # steps in which a part's paint is told
_PAINT_STEP = OTHER_PAINT / (_PAINTS - 1)
_AROUND = 0, 1, SIDE - 1, SIDE, SIDE + 1, -SIDE - 1, -SIDE, -SIDE + 1, -1
_MEAN = np.full(5, 0.2)


@dataclass(frozen=True, eq=False)
class Difference:
    reference: Reference
    drawing: Drawing
    cost: Resident  # a canvas: how far each pixel is unexplained, from 0 to 1
    residual: float  # their sum, and twice the pixels of the drawing that lie outside the picture's outline
    blur: float  # the mean pixels by which the placed parts' outlines miss the picture's
    light: Light
    tolerance: float  # the relative error in a shade from which it counts as another
    slack: float = 0.0  # pixels by which the view may be out: a part may overhang, and take its shade from so far
    unlit: bool = False  # for a light that may be wrong: a part explains what it covers, whatever its shade

    @classmethod
    def of(cls, reference: Reference, drawing: Drawing, light: Light, tolerance: float) -> Difference:
        device, picture, parts = drawing.device, reference.on(drawing.device), drawing.parts
        shades, cost = zeros(device, PIXELS, np.float32), zeros(device, PIXELS, np.float32)
        tallies = zeros(device, (drawing.placed + 1, SIDE, _PAINTS), np.uint8)
        paints, sums = zeros(device, drawing.placed + 1, np.float32), zeros(device, (SIDE, 3))
        lit = drawing.nearness, drawing.normals, parts, rows_of(light.numbers)
        _light_up(device, SIDE, picture.grey, picture.even, *lit, out=(shades, tallies))
        _find_paint(device, len(paints), tallies, out=(paints,))
        compared = picture.outside, *reference.shades(device, 1), shades, parts, paints, tolerance
        _unexplained(device, PIXELS - 2 * SIDE - 2, *compared, out=(cost,))
        _discount(drawing, cost)
        _sum_row(device, SIDE - 2, picture.outside, drawing.nearness, parts, cost, out=(sums,))
        residual, misses, rim = fetched(sums).sum(axis=0).tolist()
        return cls(reference, drawing, cost, residual, misses / (rim + 30), light, tolerance)

    @cached_property
    def front(self) -> Resident:
        """A canvas of the 1 / z that a part must pass in order to show."""
        drawing, front = self.drawing, zeros(self.drawing.device, PIXELS, np.float32)
        _front(drawing.device, PIXELS, drawing.nearness, drawing.nearest, self.cost, out=(front,))
        return front

    @cached_property
    def layers(self) -> Resident:
        """(SIDE, SIDE, 5), as `rendering` names them."""
        device, layers = self.drawing.device, zeros(self.drawing.device, (PIXELS, 5), np.float32)
        picture = self.reference.on(device).outside, *self.reference.shades(device, round(self.slack / 1.5) + 1)
        _interleave(device, PIXELS, *picture, self.front, self.cost, float(self.slack), self.unlit, out=(layers,))
        return layers.reshape(SIDE, SIDE, 5)


def _discount(drawing: Drawing, cost: Resident) -> None:
    """Less where the scan, not a missing part, may be at fault."""
    device, rough = drawing.device, zeros(drawing.device, PIXELS, np.float32)
    # The shades of narrow faces, such as the edges of boards, are all but lost in a scan.
    _mark_rough(device, PIXELS, drawing.nearness, drawing.nearest, drawing.farthest, drawing.parts, out=(rough,))
    broad = dilated(device, eroded(device, cost))
    _discount_narrow(device, PIXELS, broad, dilated(device, rough), drawing.doubtful, out=(cost,))
    # It has pinholes too, and stray normals.
    _discount_specks(device, PIXELS, blurred(device, cost, _MEAN), eroded(device, drawing.nearest), out=(cost,))


@inlined
def _clipped(value: float, most: float) -> float:
    return min(max(value, 0.0), most)


@Kernel.light(SIDE)
def _light_up(
    row: int,
    grey: Array,
    even: Array,
    nearness: Array,
    normals: Array,
    parts: Array,
    light: Rows,
    shades: Array,
    tallies: Array,
) -> None:
    """Also tallies how much lighter or darker the picture shows each placed part."""
    for column in range(SIDE):
        i = np.uint32(row * SIDE + column)
        shades[i] = 1e-3
        if nearness[i] > 0:
            n = normals[i]
            shades[i] = light[3] + max(light[0] * n[0] + light[1] * n[1] + light[2] * n[2], 0.0)
            if parts[i] >= 0 and even[i]:
                step = _clipped((grey[i] / shades[i] - 1) / _PAINT_STEP + _PAINTS / 2, _PAINTS - 1.0)
                tallies[parts[i] + 1, row, int(step)] += 1


@Kernel.light(100)
def _find_paint(part: int, tallies: Array, paints: Array) -> None:
    """The median. The first is the scan's, which has none to tally."""
    total = below = 0
    for row in range(SIDE if part else 0):
        for step in range(_PAINTS):
            total += int(tallies[part, row, step])
    paints[part] = 1
    for step in range(_PAINTS if total else 0):
        for row in range(SIDE):
            below += int(tallies[part, row, step])
        if 2 * below > total:
            paints[part] = 1 + (step - _PAINTS // 2) * _PAINT_STEP
            return


@Kernel.light(PIXELS)
def _unexplained(
    index: int,
    outside: Array,
    darkest: Array,
    lightest: Array,
    shades: Array,
    parts: Array,
    paints: Array,
    tolerance: float,
    cost: Array,
) -> None:
    """Points fall short of edges, and normals are unsure there: any neighbour's shade may explain."""
    i, error = index + SIDE + 1, 1e9
    if outside[i] < -0.3:
        for offset in _AROUND:
            j = np.uint32(i + offset)
            shade = shades[j] * paints[np.uint32(parts[j] + 1)]
            error = min(error, max(darkest[i] - shade, shade - lightest[i]) / shade)
            # The pixel's own comes first, and mostly suffices. A placed part, drawn from its mesh, has no other.
            if error <= 0.5 * tolerance or parts[i] >= 0:
                break
        cost[i] = _clipped(error / tolerance - 0.5, 1.0)


@Kernel.light(PIXELS)
def _mark_rough(i: int, nearness: Array, nearest: Array, farthest: Array, parts: Array, rough: Array) -> None:
    steep = nearest[i] - farthest[i] > np.float32(0.04) * nearness[i] * nearness[i]
    rough[i] = steep & (parts[i] < 0) & (nearness[i] > 0)


@Kernel.light(PIXELS)
def _discount_narrow(i: int, broad: Array, rough: Array, doubtful: Array, cost: Array) -> None:
    kept = cost[i] + np.float32(0.85) * rough[i] * (broad[i] - cost[i])
    cost[i] = kept * np.float32(_UNSEEN if doubtful[i] > 0 else 1.0)


@Kernel.light(PIXELS)
def _discount_specks(i: int, mean: Array, closed: Array, cost: Array) -> None:
    cost[i] = min(cost[i], mean[i] + mean[i] + np.float32(closed[i] == 0))


@Kernel.light(SIDE)
def _sum_row(row: int, outside: Array, nearness: Array, parts: Array, cost: Array, sums: Array) -> None:
    """The residual; how far the placed parts' rims miss the outline; and their length."""
    first, residual, misses, rim = (row + 1) * SIDE, np.float32(0), 0.0, 0
    for column in range(SIDE):
        i = np.uint64(first + column)
        beyond = min(max(outside[i] - np.float32(1), np.float32(0)), np.float32(1))
        residual += cost[i] + (beyond + beyond) * np.float32(nearness[i] > 0)
    for at in range(first, first + SIDE):
        if parts[np.uint64(at)] >= 0 and outside[at] > -3:
            on_rim = min(nearness[at - 1], nearness[at + 1], nearness[at - SIDE], nearness[at + SIDE]) == 0
            misses, rim = misses + on_rim * _clipped(abs(outside[at] + 0.5) - 0.4, 1.5), rim + on_rim
    sums[row, 0], sums[row, 1], sums[row, 2] = residual, misses, rim


@Kernel.light(PIXELS)
def _front(i: int, nearness: Array, nearest: Array, cost: Array, front: Array) -> None:
    near = nearness[i] + nearest[i] * np.float32((nearness[i] == 0) & (cost[i] < 0.5))
    front[i] = near + np.float32(SKIN) * near * near


@Kernel.light(PIXELS)
def _interleave(
    i: int,
    outside: Array,
    darkest: Array,
    lightest: Array,
    front: Array,
    cost: Array,
    slack: float,
    unlit: bool,
    layers: Array,
) -> None:
    layers[i, OUTSIDE], layers[i, NEARNESS], layers[i, COST] = outside[i] - slack, front[i], cost[i]
    layers[i, DARKEST], layers[i, LIGHTEST] = 0 if unlit else darkest[i], 9 if unlit else lightest[i]
