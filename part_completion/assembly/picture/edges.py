"""The edges of the picture and of a drawn guess, as smooth fields that can be compared to a fraction of a pixel.

A field has two channels, the outline and the shade, then their slopes across and their slopes down.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.drawing import Drawing
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.pixels import blurred, dilated, eroded, listed
from part_completion.assembly.picture.reference import PIXELS, SIDE, Reference
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, Kernel, Resident, Rows, inlined, resident, rows_of, zeros
from part_completion.results import Array

_SHADE_GAIN = 2.5  # so that a usual crease is about as steep as the outline
_STEP = 0.04  # in depth, or in the log of a shade, that makes an edge
_SKIN = 0.002
_HALF = SIDE // 2
SCAN_STRIDE = 3  # the scan has so many pixels of edge that a scattered share of them serves


def picture_field(reference: Reference, blur: float, device: Device) -> Resident:
    """(SIDE, SIDE, 6)."""
    covered, values = np.clip(0.5 - reference.outside, 0, 1), zeros(device, (PIXELS, 6), np.float32)
    image = resident(device, np.append(covered, covered * np.log(reference.grey)))
    _read_field(device, PIXELS, _smoothed(device, image, blur), np.arange(PIXELS, dtype=np.int32), out=(values,))
    return values.reshape(SIDE, SIDE, 6)


@dataclass(frozen=True, eq=False)
class Edges:
    """Pixels on a drawing's edges, on the device."""

    points: Resident  # (N, 3) in the scan's frame
    owners: Resident  # (N,) the index of the part that carries each, or -1 for the scan
    values: Resident  # (N, 6) of the field
    ragged: Resident  # (N,) where an edge of the scan, which is drawn from points, may be what shows


@dataclass(frozen=True, eq=False)
class Backdrop:
    """What is built, drawn once. Guesses in views near this one share it, and so share its noise."""

    view: View
    light: Light
    layers: tuple[Resident, Resident, Resident]  # 1 / z, the log of the shade, and 1 / z of an edge nearby, or 0

    @classmethod
    def of(cls, drawing: Drawing, view: View, light: Light, noisy: bool) -> Backdrop:
        device = drawing.device
        shades, edges = zeros(device, PIXELS, np.float32), zeros(device, PIXELS, np.float32)
        _log_shade(device, PIXELS, drawing.normals, rows_of(light.numbers), math.log(light.numbers[3]), out=(shades,))
        if noisy:
            raw, shades = shades, zeros(device, PIXELS, np.float32)
            _median(device, PIXELS - 2 * SIDE - 2, raw, out=(shades,))
        ranges = drawing.nearest, drawing.farthest, dilated(device, shades), eroded(device, shades)
        _mark_edges(device, PIXELS, *ranges, out=(edges,))
        return cls(view, light, (drawing.nearness, shades, edges))

    def edges(self, candidates: Candidates, which: Array, poses: Array, blur: float) -> Edges:
        """With the posed candidates drawn in, at twice the resolution."""
        device, view = candidates.device, self.view
        near, face, facets = candidates.drawn(which, poses, view.doubled_camera, 2 * SIDE)
        shades, light = zeros(device, len(facets), np.float32), self.light.numbers
        _log_shade(device, len(facets), facets, rows_of(light), math.log(light[3]), out=(shades,))
        image, nearness = zeros(device, 2 * PIXELS, np.float32), zeros(device, PIXELS, np.float32)
        owners, drawn = zeros(device, PIXELS, np.int16), (near[0], face[0], facets, shades)
        _compose(device, SIDE - 2, *self.layers, *drawn, out=(image, nearness, owners))
        smooth = _smoothed(device, image, blur)
        _drop_flat(device, PIXELS, smooth, (0.05 / blur) ** 2, out=(nearness,))

        at = listed(device, nearness, 0)
        values, points = zeros(device, (len(at), 6), np.float32), zeros(device, (len(at), 3))
        own, ragged = zeros(device, len(at), np.int16), zeros(device, len(at), np.bool_)
        _read_field(device, len(at), smooth, at, out=(values,))
        sight = rows_of(np.linalg.inv(view.camera[:, :3])), rows_of(view.eye)
        _read_edge(device, len(at), at, nearness, owners, self.layers[2], *sight, out=(points, own, ragged))
        return Edges(points, own, values, ragged)


def _smoothed(device: Device, image: Resident, blur: float) -> Resident:
    """From a canvas of coverage, over one of the log of the shade times that.

    Shades count by how they differ from those around.
    """
    sharp = blurred(device, image, cv2.getGaussianKernel(2 * int(2.5 * blur) + 1, blur)[:, 0])
    small, around = zeros(device, PIXELS // 2, np.float32), zeros(device, PIXELS // 4, np.float32)
    _halve(device, SIDE, image, out=(small,))
    soft = blurred(device, small, cv2.getGaussianKernel(2 * int(3.75 * blur) + 1, 1.45 * blur)[:, 0], _HALF)
    _mean_shade(device, PIXELS // 4, soft, out=(around,))
    _contrast(device, SIDE - 2, around, out=(sharp,))
    return sharp


@Kernel.light(PIXELS)
def _log_shade(i: int, normals: Array, light: Rows, unlit: float, shades: Array) -> None:
    lamp = light[0] * normals[i, 0] + light[1] * normals[i, 1] + light[2] * normals[i, 2]
    shades[i] = math.log(np.float32(light[3] + lamp)) if lamp > 0 else unlit


@inlined
def _sorted(a: float, b: float, c: float) -> tuple[float, float, float]:
    return min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)


@Kernel.light(PIXELS)
def _median(i: int, image: Array, result: Array) -> None:
    """Of three rows of three."""
    a = _sorted(image[i], image[i + 1], image[i + 2])
    b = _sorted(image[i + SIDE], image[i + SIDE + 1], image[i + SIDE + 2])
    c = _sorted(image[i + 2 * SIDE], image[i + 2 * SIDE + 1], image[i + 2 * SIDE + 2])
    result[i + SIDE + 1] = _sorted(max(a[0], b[0], c[0]), _sorted(a[1], b[1], c[1])[1], min(a[2], b[2], c[2]))[1]


@Kernel.light(PIXELS)
def _mark_edges(i: int, nearest: Array, farthest: Array, lightest: Array, darkest: Array, edges: Array) -> None:
    step = nearest[i] - farthest[i] > _STEP * nearest[i] * nearest[i]
    edges[i] = nearest[i] * (step | (lightest[i] - darkest[i] > 0.1))


@Kernel.light(SIDE)
def _halve(row: int, image: Array, small: Array) -> None:
    above, below, out = image[2 * row * SIDE :], image[(2 * row + 1) * SIDE :], small[row * _HALF :]
    for c in range(_HALF):
        out[c] = np.float32(0.25) * (above[2 * c] + above[2 * c + 1] + below[2 * c] + below[2 * c + 1])


@Kernel.light(PIXELS)
def _mean_shade(i: int, soft: Array, around: Array) -> None:
    around[i] = soft[i + PIXELS // 4] / (soft[i] + np.float32(1e-3))


@Kernel.light(SIDE)
def _contrast(row: int, around: Array, sharp: Array) -> None:
    """Takes `around`, at twice its size, from the shades."""
    above, below = around[row // 2 * _HALF :], around[(row // 2 + 1) * _HALF :]
    covered, shades = sharp[(row + 1) * SIDE + 1 :], sharp[PIXELS + (row + 1) * SIDE + 1 :]
    down, quarter, gain = np.float32(0.25 + row % 2 / 2), np.float32(0.25), np.float32(_SHADE_GAIN)
    for c in range(_HALF - 1):
        left, right = above[c] + down * (below[c] - above[c]), above[c + 1] + down * (below[c + 1] - above[c + 1])
        shades[2 * c] = gain * (shades[2 * c] - covered[2 * c] * (left + quarter * (right - left)))
        shades[2 * c + 1] = gain * (shades[2 * c + 1] - covered[2 * c + 1] * (right + quarter * (left - right)))


@inlined
def _slopes(smooth: Array, at: int) -> tuple[float, float]:
    return (smooth[at + 1] - smooth[at - 1]) / 2, (smooth[at + SIDE] - smooth[at - SIDE]) / 2


@Kernel.light(PIXELS)
def _drop_flat(i: int, smooth: Array, least: float, nearness: Array) -> None:
    if nearness[i] > 0:
        (a, b), (c, d) = _slopes(smooth, i), _slopes(smooth, i + PIXELS)
        nearness[i] *= max(a * a + b * b, c * c + d * d) > least


@Kernel.light(100_000)
def _read_field(i: int, smooth: Array, at: Array, values: Array) -> None:
    for channel in range(2):
        here = min(max(at[i], SIDE), PIXELS - SIDE - 1) + channel * PIXELS
        values[i, channel] = smooth[here]
        values[i, 2 + channel], values[i, 4 + channel] = _slopes(smooth, here)


@Kernel.light(100_000)
def _read_edge(
    i: int,
    at: Array,
    nearness: Array,
    owners: Array,
    edges: Array,
    back: Rows,
    eye: Rows,
    points: Array,
    own: Array,
    ragged: Array,
) -> None:
    u, v, near = at[i] % SIDE, at[i] // SIDE, nearness[at[i]]
    for axis in range(3):
        points[i, axis] = eye[axis] + (back[3 * axis] * u + back[3 * axis + 1] * v + back[3 * axis + 2]) / near
    own[i], ragged[i] = owners[at[i]], edges[at[i]] > near * (1 - 0.03 * near)


@Kernel.light(SIDE)
def _compose(
    index: int,
    scan: Array,
    scan_shades: Array,
    scan_edges: Array,
    near: Array,
    face: Array,
    facets: Array,
    shades: Array,
    image: Array,
    nearness: Array,
    owners: Array,
) -> None:
    """Average four fine pixels into each. An edge belongs to what is nearest around it.

    Where a part merely comes through the scan, the line between them is no edge of the part, and belongs to neither.
    """
    row = index + 1
    for column in range(1, SIDE - 1):
        i, first = row * SIDE + column, face[2 * row, 2 * column]
        front, owner = max(scan[i], scan_edges[i]), -1
        corners = max(face[2 * row - 1, 2 * column - 1], face[2 * row + 2, 2 * column + 2])
        corners = max(corners, face[2 * row - 1, 2 * column + 2], face[2 * row + 2, 2 * column - 1])
        if max(corners, first, face[2 * row + 1, 2 * column + 1]) < 0:
            image[i] = scan[i] > 0
            image[i + PIXELS] = image[i] * scan_shades[i]
        else:
            edge, middle = False, near[2 * row, 2 * column]
            for r in range(2 * row - 1, 2 * row + 3):
                for c in range(2 * column - 1, 2 * column + 3):
                    f, behind = face[r, c], scan[r // 2 * SIDE + c // 2]
                    edge |= facets[f, 3] != facets[first, 3] or abs(shades[f] - shades[first]) > _STEP
                    edge |= abs(near[r, c] - middle) > _STEP * middle * middle
                    shows = near[r, c] > behind * (1 + _SKIN * behind)
                    if shows and near[r, c] > front:
                        front, owner = near[r, c], int(facets[f, 3])
                    if r // 2 == row and c // 2 == column and (shows or behind > 0):
                        image[i] += 0.25
                        image[i + PIXELS] += 0.25 * (shades[f] if shows else scan_shades[i])
            if owner >= 0 and not edge:
                continue
        if front > 0:
            scatter = 0.7549 * row + 0.5698 * column
            if owner >= 0 or scatter - int(scatter) < 1 / SCAN_STRIDE:
                nearness[i], owners[i] = front, owner
