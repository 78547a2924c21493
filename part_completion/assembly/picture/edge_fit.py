"""The least-squares equations that lay a drawing's edges on the picture's. Only their sums leave the device."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from part_completion.assembly.picture.edges import SCAN_STRIDE, Edges
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, Kernel, Resident, Rows, fetched, inlined, rows_of, zeros
from part_completion.results import Array

FAT, SHARED = 7, 8  # the index of the scan's fatness, and the number of unknowns that are no part's
SHARP = 0.8  # the last stage's blur, in pixels
# The weights of a pixel's outline and shade: on a filmed scan, on a cloud, where a part meets either, and on a part.
_PIXEL_WEIGHTS = np.array([[0.4, 0.16], [1.1, 0.44], [0.75, 0.75], [5, 5]], np.float32)
_PIXEL_WEIGHTS[:2] *= SCAN_STRIDE
_FAINT = 0.02  # the squared slope at which an edge counts half


@dataclass(frozen=True, eq=False)
class EdgeFit:
    device: Device
    edges: Edges
    inputs: tuple[Resident, ...]  # of `_rows`, but for the step
    rows: Resident
    pixel_matches: Resident

    @classmethod
    def of(
        cls, edges: Edges, view: View, poses: Array, field: Resident, blur: float, filmed: bool, device: Device
    ) -> EdgeFit:
        count, centres = len(edges.points), np.vstack([poses[:, :3, 3], np.zeros(3)])  # the last is read for the scan
        pixels, slopes = zeros(device, (count, 2)), zeros(device, (count, 2, 13), np.float32)
        weights, lens = zeros(device, (count, 2), np.float32), (view.camera, view.camera_slopes)
        _slopes(device, count, edges.points, edges.owners, centres, *lens, out=(pixels, slopes))
        _weigh(device, count, edges.owners, edges.ragged, filmed, rows_of(_PIXEL_WEIGHTS), out=(weights,))
        inputs = pixels, slopes, edges.owners, edges.values, weights, field, blur
        rows = zeros(device, (SHARED + 6 * len(poses) + 1, 2 * count), np.float32)
        return cls(device, edges, inputs, rows, zeros(device, (count, 2)))

    def equations(self, step: Array, fat: float) -> Array:
        """The Jacobian, with the residuals as its last column, times itself: after `step`, with the scan so `fat`."""
        _rows(self.device, len(self.edges.points), *self.inputs, step, fat, out=(self.rows, self.pixel_matches))
        products = zeros(self.device, (len(self.rows),) * 2, np.float32)
        _multiply(self.device, products.size, self.rows, out=(products,))
        return fetched(products)

    def matches(self) -> Array:
        """(1 + parts, 2) for the scan and each part: the picture's edge that it explained, and would if right."""
        sums, edges = zeros(self.device, ((len(self.rows) - SHARED) // 6 + 1, 2)), self.edges
        _sum_matches(self.device, len(sums), edges.owners, edges.ragged, self.pixel_matches, out=(sums,))
        return fetched(sums)


@Kernel.light(100_000)
def _weigh(i: int, owners: Array, ragged: Array, filmed: bool, table: Rows, weights: Array) -> None:
    kind = int(not filmed) if owners[i] < 0 else 3 - int(ragged[i])
    weights[i, 0], weights[i, 1] = table[2 * kind], table[2 * kind + 1]


@Kernel.light(10_000)
def _multiply(job: int, rows: Array, products: Array) -> None:
    a, b, total = job // rows.shape[0], job % rows.shape[0], np.float32(0)
    if a <= b:
        first, second = rows[a], rows[b]
        for k in range(first.shape[0]):
            total += first[k] * second[k]
        products[a, b] = products[b, a] = total


@Kernel.light(100)
def _sum_matches(i: int, owners: Array, ragged: Array, matches: Array, sums: Array) -> None:
    """A part laid over the scan would gain by hiding its ragged edges, so those are not counted for it."""
    matched = possible = 0.0
    for k in range(owners.shape[0]):
        if owners[k] == i - 1 and (i == 0 or not ragged[k]):
            matched, possible = matched + matches[k, 0], possible + matches[k, 1]
    sums[i, 0], sums[i, 1] = matched, possible


@Kernel.light(20_000)
def _slopes(
    i: int, points: Array, owners: Array, centres: Array, camera: Array, changes: Array, pixels: Array, slopes: Array
) -> None:
    """Where an edge lies in the picture, and (2, 13) its slopes by the view and by its own part."""
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    near = 1 / (camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3])
    for axis in range(2):
        pixels[i, axis] = (camera[axis, 0] * x + camera[axis, 1] * y + camera[axis, 2] * z + camera[axis, 3]) * near
    for k in range(7):
        c = changes[k]
        deeper = c[2, 0] * x + c[2, 1] * y + c[2, 2] * z + c[2, 3]
        for axis in range(2):
            change = c[axis, 0] * x + c[axis, 1] * y + c[axis, 2] * z + c[axis, 3]
            slopes[i, axis, k] = (change - pixels[i, axis] * deeper) * near
    x, y, z = x - centres[owners[i], 0], y - centres[owners[i], 1], z - centres[owners[i], 2]
    for axis in range(2):
        s = slopes[i, axis]
        for k in range(3):
            s[7 + k] = (camera[axis, k] - pixels[i, axis] * camera[2, k]) * near
        s[10], s[11], s[12] = y * s[9] - z * s[8], z * s[7] - x * s[9], x * s[8] - y * s[7]


@inlined
def _between(field: Array, row: int, column: int, du: float, dv: float, channel: int) -> float:
    above = field[row, column, channel] * (1 - du) + field[row, column + 1, channel] * du
    below = field[row + 1, column, channel] * (1 - du) + field[row + 1, column + 1, channel] * du
    return above * (1 - dv) + below * dv


@Kernel.light(20_000)
def _rows(
    i: int,
    pixels: Array,
    slopes: Array,
    owners: Array,
    drawn: Array,
    weights: Array,
    field: Array,
    blur: float,
    step: Array,
    fat: float,
    rows: Array,
    matches: Array,
) -> None:
    """For each channel of an edge's pixel, a column of `rows`: a weighted row of the Jacobian, then the residual.

    `matches` gets how much of the picture's edge the pixel explains, and how much it would if it were right.
    """
    u, v, first = pixels[i, 0], pixels[i, 1], SHARED + 6 * owners[i]
    for k in range(7):
        u, v = u + slopes[i, 0, k] * step[k], v + slopes[i, 1, k] * step[k]
    for k in range(6 if owners[i] >= 0 else 0):
        u, v = u + slopes[i, 0, 7 + k] * step[first + k], v + slopes[i, 1, 7 + k] * step[first + k]
    u, v = min(max(u, 0.0), field.shape[0] - 1.001), min(max(v, 0.0), field.shape[0] - 1.001)
    row, column, matched, possible = int(v), int(u), 0.0, 0.0
    for channel in range(2):
        mx, my = drawn[i, 2 + channel], drawn[i, 4 + channel]
        px = _between(field, row, column, u - column, v - row, 2 + channel)
        py = _between(field, row, column, u - column, v - row, 4 + channel)
        steep, pictured = math.sqrt(mx * mx + my * my), px * px + py * py
        fattening = steep if owners[i] < 0 and channel == 0 else 0.0
        error = _between(field, row, column, u - column, v - row, channel) - drawn[i, channel] + fat * fattening
        # An edge that the picture lacks, such as one behind a part still missing, pulls at nothing.
        parallel = max((px * mx + py * my) / (math.sqrt(pictured) * steep + 1e-4), 0.0)
        width = 0.25 * min((steep * blur + 0.1) / 0.45, 1.0)
        doubt = (1 + (2 * steep * blur) ** 2) * (1 + (error / width) ** 2)
        weight = parallel * math.sqrt(weights[i, channel] * blur / SHARP / doubt)
        gx, gy, out = 0.5 * (px + mx) * weight, 0.5 * (py + my) * weight, 2 * i + channel
        for k in range(7):
            rows[k, out] = gx * slopes[i, 0, k] + gy * slopes[i, 1, k]
        for k in range(6 if owners[i] >= 0 else 0):
            rows[first + k, out] = gx * slopes[i, 0, 7 + k] + gy * slopes[i, 1, 7 + k]
        rows[FAT, out], rows[rows.shape[0] - 1, out] = fattening * weight, error * weight
        left = (px - mx) ** 2 + (py - my) ** 2
        matched += pictured / (pictured + _FAINT) - left / (left + _FAINT)
        possible += steep * steep / (steep * steep + _FAINT)
    matches[i, 0], matches[i, 1] = 0.5 * matched, 0.5 * possible
