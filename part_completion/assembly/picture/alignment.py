"""Fits a view and the poses of all placed parts together: to the picture's edges, and to the assembly's faces.

The picture fixes a part across the line of sight, and hardly along it; contact and symmetry fix the rest. The unknowns
are the view's seven numbers, the pixels by which the scan's drawing is too fat, and each part's shift and turn.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.edges import SCAN_STRIDE, Backdrop, Edges, picture_field
from part_completion.assembly.picture.joints import Joints, face_tree
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.views import PERSPECTIVE, PIXEL_STEPS, ROLL, USUAL_PERSPECTIVE, View
from part_completion.geometry.kernel import Device, Kernel, inlined
from part_completion.geometry.poses import rigid
from part_completion.results import Array

_FAT, _SHARED = 7, 8  # the index of the scan's fatness, and the number of unknowns that are no part's
_SOFT, _SHARP = 1.6, 0.8  # blurs, in pixels
_STAGES, _STEPS = ((_SOFT, 2.5), (_SHARP, 1.0)), 4  # each stage's blur, and the slack in its joints
# One over each unknown's variance beforehand. Roll and lens are held to the usual, and the rest where they start.
_VIEW_FIRMNESS = np.array([1e-3, 1e-3, 0.09, 1e-3, 0.025, 1e-3, 1e-3, 6])
_PART_FIRMNESS = np.repeat([0.025**-2, 0.15**-2], 3)
# The weights of a pixel's outline and shade: on a filmed scan, on a cloud, where a part meets either, and on a part.
_PIXEL_WEIGHTS = np.array([[0.4, 0.16], [1.1, 0.44], [0.75, 0.75], [5, 5]], np.float32)
_PIXEL_WEIGHTS[:2] *= SCAN_STRIDE
_LEAST_TRUST = 0.15
_FAINT = 0.02  # the squared slope at which an edge counts half


@dataclass(frozen=True, eq=False)
class Alignment:
    view: View
    poses: Array  # (parts, 4, 4)
    agreement: float  # of the parts' edges and the scan's with the picture's, as a score
    signs: list[dict[str, float]]  # of how well each part is fixed


@dataclass(frozen=True, eq=False)
class Aligner:
    reference: Reference
    candidates: Candidates
    built: Built

    def aligned(self, backdrop: Backdrop, view: View, which: Array, poses: Array) -> Alignment:
        """Gauss-Newton with robust weights."""
        scan, device = self.built.scan, self.built.scan.sightings.device
        trust = np.append(1, self.built.trust(self.reference, view))
        symmetries = np.array([np.eye(4), *(each.pose for each in self.built.symmetries)])[trust > _LEAST_TRUST]
        trust, parts = trust[trust > _LEAST_TRUST], [self.candidates.each[index] for index in which]
        firmness = np.append(_VIEW_FIRMNESS, np.tile(_PART_FIRMNESS, len(parts)))
        moved = np.zeros(len(firmness))
        moved[ROLL] = view.numbers[ROLL] / PIXEL_STEPS[ROLL]
        moved[PERSPECTIVE] = (view.numbers[PERSPECTIVE] - USUAL_PERSPECTIVE) / PIXEL_STEPS[PERSPECTIVE]

        for blur, slack in _STAGES:
            edges = backdrop.edges(self.candidates, which, poses, blur, device)
            joints = Joints.of(scan, self._tree, symmetries, trust, parts, poses)
            weights = _PIXEL_WEIGHTS[np.where(edges.owners < 0, not scan.filmed, 3 - edges.ragged)]
            pixels = *_motions(view, edges, poses, device), edges.owners, edges.values, weights, self._fields[blur]
            rows, matches = np.zeros((len(weights), 2, len(moved) + 1), np.float32), np.zeros((len(weights), 2))
            step = np.zeros(len(moved))
            for _ in range(_STEPS):
                _rows(device, len(rows), *pixels, blur, step, moved[_FAT] + step[_FAT], out=(rows, matches))
                flat = rows.reshape(-1, len(moved) + 1)
                products = flat.T @ flat
                stiffness, pull = products[:-1, :-1] + np.diag(firmness), products[-1, :-1] + firmness * (moved + step)
                holding, drawing = joints.equations(step[_SHARED:], slack)
                stiffness[_SHARED:, _SHARED:] += holding
                pull[_SHARED:] += drawing
                change = -1.3 * np.linalg.solve(stiffness, pull)  # reweighting alone creeps
                step += change
            shifts, spins = step[_SHARED:].reshape(-1, 2, 3).swapaxes(0, 1)
            turns = np.reshape([cv2.Rodrigues(spin)[0] for spin in spins], (-1, 3, 3))
            poses = rigid(turns @ poses[:, :3, :3], poses[:, :3, 3] + shifts)
            view, moved = replace(view, numbers=view.numbers + step[:_FAT] * PIXEL_STEPS), moved + step

        # A part laid over the scan would gain by hiding its ragged edges.
        clean = (edges.owners == np.arange(len(parts))[:, None]) & ~edges.ragged
        matched, drawn = (clean @ matches).T
        variances = np.diag(np.linalg.inv(stiffness))[_SHARED:].reshape(-1, 2, 3)
        swings = variances[:, 1].mean(axis=1) * (self.candidates.halves[which] ** 2).sum(axis=1)
        signs = joints.signs(step[_SHARED:], 0.009 if scan.filmed else 0.005) | {
            "spread": np.log(variances[:, 0].sum(axis=1) + swings) / 2,
            "matched": matched / (drawn + 10),
        }
        backing, drawn_backing = matches[edges.owners < 0].sum(axis=0)
        signs["backed"] = np.full(len(parts), backed := backing / (drawn_backing + 10))
        # How far the picture would move each part, in its own deviations, if its joints let go.
        free = np.linalg.solve(stiffness - np.pad(holding, (_SHARED, 0)), np.pad(drawing, (_SHARED, 0)))
        signs["tension"] = np.log1p((free[_SHARED:] * drawing).reshape(-1, 6).sum(axis=1).clip(0))
        each = [{name: float(values[index]) for name, values in signs.items()} for index in range(len(parts))]
        return Alignment(view, poses, float(2.2 * np.arcsinh(matched.sum() / 130) + 2 * backed), each)

    @cached_property
    def _fields(self) -> dict[float, Array]:
        return {blur: picture_field(self.reference, blur) for blur, _ in _STAGES}

    @cached_property
    def _tree(self) -> cKDTree:
        return face_tree(self.built.scan.points, self.built.scan.normals)


def _motions(view: View, edges: Edges, poses: Array, device: Device) -> tuple[Array, Array]:
    """(N, 2) where the edges lie in the picture, and (N, 2, 13) their slopes by the view and by their own part."""
    pixels, depths = view.project(edges.points)
    centres = np.vstack([poses[:, :3, 3], np.zeros(3)])  # the last is read for the scan
    slopes = np.empty((len(pixels), 2, 13), np.float32)
    inputs = edges.points, pixels, depths, edges.owners, centres, view.camera, view.camera_slopes
    _slopes(device, len(pixels), *inputs, out=(slopes,))
    return pixels, slopes


@Kernel.light(20_000)
def _slopes(
    i: int,
    points: Array,
    pixels: Array,
    depths: Array,
    owners: Array,
    centres: Array,
    camera: Array,
    changes: Array,
    slopes: Array,
) -> None:
    x, y, z, near = points[i, 0], points[i, 1], points[i, 2], 1 / depths[i]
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
    """For each channel of an edge's pixel, a weighted row of the Jacobian, and last the residual.

    `matches` gets how much of the picture's edge the pixel explains, and how much it would if it were right.
    """
    u, v, first = pixels[i, 0], pixels[i, 1], _SHARED + 6 * owners[i]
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
        weight = parallel * math.sqrt(weights[i, channel] * blur / _SHARP / doubt)
        gx, gy, out = 0.5 * (px + mx) * weight, 0.5 * (py + my) * weight, rows[i, channel]
        for k in range(7):
            out[k] = gx * slopes[i, 0, k] + gy * slopes[i, 1, k]
        for k in range(6 if owners[i] >= 0 else 0):
            out[first + k] = gx * slopes[i, 0, 7 + k] + gy * slopes[i, 1, 7 + k]
        out[_FAT], out[out.shape[0] - 1] = fattening * weight, error * weight
        left = (px - mx) ** 2 + (py - my) ** 2
        matched += pictured / (pictured + _FAINT) - left / (left + _FAINT)
        possible += steep * steep / (steep * steep + _FAINT)
    matches[i, 0], matches[i, 1] = 0.5 * matched, 0.5 * possible
