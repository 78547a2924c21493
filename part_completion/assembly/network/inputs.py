"""What the network is given, in training and in use alike.

All of it is turned, by quarter turns, so that z is the picture's up and the camera stands between x and y.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from part_completion.assembly.picture.axes import along_axes
from part_completion.assembly.picture.candidates import Candidate
from part_completion.assembly.picture.difference import Difference
from part_completion.assembly.picture.pixels import dilated, window
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.views import ATTITUDES, SCALE, YAW, View
from part_completion.geometry.kernel import Kernel, Resident, zeros
from part_completion.geometry.poses import about_z
from part_completion.results import Array

Withheld = Literal["", "picture", "difference"]  # for training without each, and for measuring what each is worth
CELLS, POINTS, SHAPE_POINTS = 16, 1536, 48
_IMAGE = SIDE // 2
_BLIND_MARGIN = 0.2

OBSERVATION = np.dtype(
    [
        ("picture", np.uint8, (2, _IMAGE, _IMAGE)),  # the mask, and the grey
        ("difference", np.uint8, (2, _IMAGE, _IMAGE)),  # the differential map, and the drawn assembly's depth
        ("camera", np.float32, (3, 4)),  # to images that run from -1 to 1
        ("points", np.float16, (POINTS, 6)),  # of the assembly, with their normals
        ("mirrors", np.float32, (2,)),  # the x and the y about which the assembly is most nearly symmetric
        ("grid", np.float32, (2, 3)),  # the corners of the space in which parts are sought
    ]
)


def facing_turn(view: View) -> Array:
    """(3, 3) from the scan's frame to the network's."""
    return about_z(-np.pi / 2 * (view.numbers[YAW] // (np.pi / 2))).round() @ ATTITUDES[view.attitude]


def picture_layers(reference: Reference) -> Array:
    grey = reference.grey / (1.4 * reference.palette[-3]) * reference.mask
    layers = [
        cv2.resize(each, (_IMAGE, _IMAGE), interpolation=cv2.INTER_AREA)
        for each in np.array([reference.mask, grey], np.float32)
    ]
    return (255 * np.clip(layers, 0, 1) + 0.5).astype(np.uint8)


def difference_layers(difference: Difference, view: View, withheld: Withheld = "") -> Resident:
    """An OBSERVATION's `difference`, on the device."""
    device = difference.drawing.device
    layers = zeros(device, (2, _IMAGE, _IMAGE), np.uint8)
    if not withheld:
        nearness = dilated(device, difference.front, window(-1, 0))
        _halve_difference(device, _IMAGE**2, difference.cost, nearness, view.camera[2, 3], out=(layers,))
    return layers


def observe(reference: Reference, view: View, surface: Array, middle: Array, withheld: Withheld = "") -> Array:
    """One OBSERVATION, but for its `difference`.

    `surface` is (N, 6) points and normals in random order; its mirrors pass through `middle`.
    """
    seen, turn = np.zeros((), OBSERVATION), facing_turn(view)
    surface = surface[np.arange(POINTS) % len(surface)]
    points = surface[:, :3] @ turn.T
    seen["points"], seen["mirrors"] = np.hstack([points, surface[:, 3:] @ turn.T]), (turn @ middle)[:2]
    to_unit = np.array([[2 / SIDE, 0, 1 / SIDE - 1], [0, 2 / SIDE, 1 / SIDE - 1], [0, 0, 1]])
    seen["camera"] = to_unit @ np.column_stack([view.camera[:, :3] @ turn.T, view.camera[:, 3]])
    margins = np.full((2, 3), _BLIND_MARGIN)
    if withheld != "picture":
        seen["picture"], margins = picture_layers(reference), _margins(reference, view, surface[:, :3])
    seen["grid"] = points.min(axis=0) - margins[0], points.max(axis=0) + margins[1]
    return seen


def stance_shapes(candidates: Sequence[Candidate], turn: Array) -> Array:
    """(S, 2 + SHAPE_POINTS, 3) every stance of each candidate: the corners of its bounds, then points on it."""
    shapes = []
    for candidate in candidates:
        points = along_axes((turn @ candidate.stances).swapaxes(1, 2), candidate.points[:400])
        shapes.append(np.dstack([points.min(axis=2), points.max(axis=2), points[..., :SHAPE_POINTS]]))
    return np.concatenate(shapes).swapaxes(1, 2).copy()


def _margins(reference: Reference, view: View, points: Array) -> Array:
    """(2, 3) how far below and above the assembly's bounds the product may reach, by how far its picture does."""
    pixels, covered = view.project(points)[0], np.argwhere(reference.mask)[:, ::-1]
    beyond = np.array([pixels.min(axis=0) - covered.min(axis=0), covered.max(axis=0) - pixels.max(axis=0)])
    (left, above), (right, below) = np.clip(1.3 * beyond / np.exp(view.numbers[SCALE]), 0, 3)
    return 0.07 + np.array([[right, left, below], [left, right, above]])


@Kernel.light(_IMAGE**2)
def _halve_difference(i: int, cost: Array, nearness: Array, distance: float, layers: Array) -> None:
    row, column, unexplained, depth = i // _IMAGE, i % _IMAGE, 0.0, 0.0
    for offset in (0, 1, SIDE, SIDE + 1):
        at = 2 * (row * SIDE + column) + offset
        unexplained += cost[at]
        depth += min(max((1 / max(nearness[at], 1e-3) - distance) / 2 + 0.5, 0.0), 1.0)
    layers[0, row, column], layers[1, row, column] = int(255 / 4 * unexplained + 0.5), int(255 / 4 * depth + 0.5)
