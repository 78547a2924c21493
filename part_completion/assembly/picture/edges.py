"""The edges of the picture and of a drawn guess, as smooth fields that can be compared to a fraction of a pixel.

A field has two channels, the outline and the shade, then their slopes across and their slopes down.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.drawing import Drawing
from part_completion.assembly.picture.light import Light
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.rendering import draw
from part_completion.assembly.picture.views import View
from part_completion.geometry.kernel import Device, Kernel
from part_completion.results import Array

_SHADE_GAIN = 2.5  # so that a usual crease is about as steep as the outline
_3X3 = np.ones((3, 3), np.uint8)
_STEP = 0.04  # in depth, or in the log of a shade, that makes an edge
_SKIN = 0.002
_NONE = -2
SCAN_STRIDE = 3  # the scan has so many pixels of edge that a scattered share of them serves
_SCAN_PIXELS = np.add.outer(0.7549 * np.arange(SIDE), 0.5698 * np.arange(SIDE)) % 1 < 1 / SCAN_STRIDE


def picture_field(reference: Reference, blur: float) -> Array:
    covered = np.clip(0.5 - reference.outside, 0, 1)
    smooth = _smoothed(cv2.merge([covered, covered * np.log(reference.grey)]), blur)
    return _field(smooth, np.arange(SIDE * SIDE)).reshape(SIDE, SIDE, 6)


@dataclass(frozen=True, eq=False)
class Edges:
    """Pixels on a drawing's edges."""

    points: Array  # (N, 3) in the scan's frame
    owners: Array  # (N,) the index of the part that carries each, or -1 for the scan
    values: Array  # (N, 6) of the field
    ragged: Array  # (N,) where an edge of the scan, which is drawn from points, may be what shows


@dataclass(frozen=True, eq=False)
class Backdrop:
    """What is built, drawn once. Guesses in views near this one share it, and so share its noise."""

    view: View
    light: Light
    layers: Array  # (SIDE, SIDE, 3): 1 / z, the log of the shade, and 1 / z of its nearest edge around, or 0

    @classmethod
    def of(cls, drawing: Drawing, view: View, light: Light, noisy: bool) -> Backdrop:
        shades = np.log(light.shade(drawing.normals.reshape(-1, 3))).reshape(SIDE, SIDE)
        shades, nearest = cv2.medianBlur(shades, 3) if noisy else shades, cv2.dilate(drawing.nearness, _3X3)
        steps, creases = (cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _3X3) for each in (drawing.nearness, shades))
        edges = nearest * ((steps > _STEP * nearest**2) | (creases > 0.1))
        return cls(view, light, cv2.merge([drawing.nearness, shades, edges]))

    def edges(self, candidates: Candidates, which: Array, poses: Array, blur: float, device: Device) -> Edges:
        """With the posed candidates drawn in, at twice the resolution."""
        counts, view = np.diff(candidates.spans[which])[:, 0], self.view
        triangles, normals = np.zeros((counts.sum() + 1, 3, 3)), np.zeros((counts.sum() + 1, 3))
        for (first, last), pose, end in zip(candidates.spans[which], poses, np.cumsum(counts), strict=True):
            corners = candidates.triangles[first:last].reshape(-1, 3) @ pose[:3, :3].T + pose[:3, 3]
            triangles[end - last + first : end] = corners.reshape(-1, 3, 3)
            normals[end - last + first : end] = candidates.normals[first:last] @ pose[:3, :3].T
        normals *= np.sign(np.einsum("ij,ij->i", view.eye - triangles[:, 0], normals))[:, None]
        # The last row is what a pixel with no face reads.
        faces = np.column_stack(
            [np.log(self.light.shade(normals)), np.append(np.repeat(np.arange(len(which)), counts), -1)]
        )
        near, face = draw(triangles, np.array([[0, counts.sum()]]), view.doubled_camera[None], 2 * SIDE, device)

        image, nearness = np.zeros((SIDE, SIDE, 2), np.float32), np.zeros((SIDE, SIDE), np.float32)
        owners = np.full((SIDE, SIDE), _NONE, np.int16)
        _compose(device, SIDE, self.layers, near[0], face[0], faces, out=(image, nearness, owners))
        at = np.flatnonzero((owners >= 0) | ((owners == -1) & _SCAN_PIXELS))
        values = _field(_smoothed(image, blur), at)
        slopes = values[:, 2:].T ** 2
        steep = np.maximum(*(slopes[:2] + slopes[2:])) > (0.05 / blur) ** 2
        at, values = at[steep], values[steep]
        near = nearness.take(at)
        points = view.eye + view.rays(np.column_stack([at % SIDE, at // SIDE])) / near[:, None]
        return Edges(points, owners.take(at), values, self.layers.take(3 * at + 2) > near * (1 - 0.03 * near))


def _smoothed(image: Array, blur: float) -> Array:
    """From coverage, and the log of the shade times that. Shades count by how they differ from those around."""
    sharp = cv2.GaussianBlur(image, (2 * int(2.5 * blur) + 1,) * 2, blur)
    small = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    soft = cv2.GaussianBlur(small, (2 * int(3.75 * blur) + 1,) * 2, 1.45 * blur)
    around = cv2.resize(soft[..., 1] / (soft[..., 0] + 1e-3), (SIDE, SIDE))
    sharp[..., 1] = _SHADE_GAIN * (sharp[..., 1] - sharp[..., 0] * around)
    return sharp


def _field(smooth: Array, at: Array) -> Array:
    """(N, 6) at flat indices."""
    values = np.empty((len(at), 6), np.float32)
    _read_field("cpu", len(at), smooth.reshape(-1, 2), at, out=(values,))
    return values


@Kernel.light(100_000)
def _read_field(i: int, smooth: Array, at: Array, values: Array) -> None:
    here = min(max(at[i], SIDE), smooth.shape[0] - SIDE - 1)
    for channel in range(2):
        values[i, channel] = smooth[here, channel]
        values[i, 2 + channel] = (smooth[here + 1, channel] - smooth[here - 1, channel]) / 2
        values[i, 4 + channel] = (smooth[here + SIDE, channel] - smooth[here - SIDE, channel]) / 2


@Kernel.light(SIDE)
def _compose(
    row: int, scan: Array, near: Array, face: Array, faces: Array, image: Array, nearness: Array, owners: Array
) -> None:
    """Average four fine pixels into each. An edge belongs to what is nearest around it.

    Where a part merely comes through the scan, the line between them is no edge of the part, and belongs to neither.
    """
    if row == 0 or row == scan.shape[0] - 1:
        return
    for column in range(1, scan.shape[1] - 1):
        scanned = max(scan[row, column, 0], scan[row, column, 2])
        front, owner, first = scanned, -1, face[2 * row, 2 * column]
        corners = max(face[2 * row - 1, 2 * column - 1], face[2 * row + 2, 2 * column + 2])
        corners = max(corners, face[2 * row - 1, 2 * column + 2], face[2 * row + 2, 2 * column - 1])
        if max(corners, first, face[2 * row + 1, 2 * column + 1]) < 0:
            image[row, column, 0] = scan[row, column, 0] > 0
            image[row, column, 1] = image[row, column, 0] * scan[row, column, 1]
        else:
            edge, middle = False, near[2 * row, 2 * column]
            for r in range(2 * row - 1, 2 * row + 3):
                for c in range(2 * column - 1, 2 * column + 3):
                    f, behind = face[r, c], scan[r // 2, c // 2, 0]
                    edge |= faces[f, 1] != faces[first, 1] or abs(faces[f, 0] - faces[first, 0]) > _STEP
                    edge |= abs(near[r, c] - middle) > _STEP * middle * middle
                    shows = near[r, c] > behind * (1 + _SKIN * behind)
                    if shows and near[r, c] > front:
                        front, owner = near[r, c], int(faces[f, 1])
                    if r // 2 == row and c // 2 == column and (shows or behind > 0):
                        image[row, column, 0] += 0.25
                        image[row, column, 1] += 0.25 * (faces[f, 0] if shows else scan[row, column, 1])
            if owner >= 0 and not edge:
                continue
        if front > 0:
            nearness[row, column], owners[row, column] = front, owner
