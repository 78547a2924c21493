"""Fits a view and the poses of all placed parts together: to the picture's edges, and to the assembly's faces.

The picture fixes a part across the line of sight, and hardly along it; contact and symmetry fix the rest. The unknowns
are the view's seven numbers, the pixels by which the scan's drawing is too fat, and each part's shift and turn.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.edge_fit import FAT, SHARED, SHARP, EdgeFit
from part_completion.assembly.picture.edges import Backdrop, picture_field
from part_completion.assembly.picture.faces import Faces, face_keys
from part_completion.assembly.picture.joints import Joints
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.views import PERSPECTIVE, PIXEL_STEPS, ROLL, USUAL_PERSPECTIVE, View
from part_completion.geometry.kernel import Resident
from part_completion.geometry.poses import rigid
from part_completion.results import Array

_STAGES, _STEPS = ((2 * SHARP, 2.5), (SHARP, 1.0)), 4  # each stage's blur, and the slack in its joints
# One over each unknown's variance beforehand. Roll and lens are held to the usual, and the rest where they start.
_VIEW_FIRMNESS = np.array([1e-3, 1e-3, 0.09, 1e-3, 0.025, 1e-3, 1e-3, 6])
_PART_FIRMNESS = np.repeat([0.025**-2, 0.15**-2], 3)
_FIRM = 400  # times as much, for a part that lies on its twin
_LEAST_TRUST = 0.15
_RETURNED = 0.006  # in the scan's length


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

    def aligned(
        self, backdrop: Backdrop, view: View, which: Array, poses: Array, firm: list[bool], known: Array | None
    ) -> Alignment | None:
        """Gauss-Newton with robust weights. None once the parts come to poses that are `known` already."""
        scan, device = self.built.scan, self.candidates.device
        trust = np.append(1, self.built.trust(self.reference, view))
        symmetries = np.array([np.eye(4), *(each.pose for each in self.built.symmetries)])[trust > _LEAST_TRUST]
        trust, parts = trust[trust > _LEAST_TRUST], [self.candidates.each[index] for index in which]
        firmness = np.append(_VIEW_FIRMNESS, np.outer(np.where(firm, _FIRM, 1), _PART_FIRMNESS))
        moved = np.zeros(len(firmness))
        moved[ROLL] = view.numbers[ROLL] / PIXEL_STEPS[ROLL]
        moved[PERSPECTIVE] = (view.numbers[PERSPECTIVE] - USUAL_PERSPECTIVE) / PIXEL_STEPS[PERSPECTIVE]

        for blur, slack in _STAGES:
            if known is not None and self.candidates.travel(which, poses, known) < _RETURNED:
                return None
            edges = backdrop.edges(self.candidates, which, poses, blur)
            joints = Joints.of(scan, self._faces, symmetries, trust, parts, poses)
            fit = EdgeFit.of(edges, view, poses, self._fields[blur], blur, scan.filmed, device)
            step = np.zeros(len(moved))
            for _ in range(_STEPS):
                products = fit.equations(step, moved[FAT] + step[FAT])
                stiffness, pull = products[:-1, :-1] + np.diag(firmness), products[-1, :-1] + firmness * (moved + step)
                holding, drawing = joints.equations(step[SHARED:], slack)
                stiffness[SHARED:, SHARED:] += holding
                pull[SHARED:] += drawing
                change = -1.3 * np.linalg.solve(stiffness, pull)  # reweighting alone creeps
                step += change
            shifts, spins = step[SHARED:].reshape(-1, 2, 3).swapaxes(0, 1)
            turns = np.reshape([cv2.Rodrigues(spin)[0] for spin in spins], (-1, 3, 3))
            poses = rigid(turns @ poses[:, :3, :3], poses[:, :3, 3] + shifts)
            view, moved = replace(view, numbers=view.numbers + step[:FAT] * PIXEL_STEPS), moved + step

        matches = fit.matches()
        (matched, drawn), (backing, drawn_backing) = matches[1:].T, matches[0]
        variances = np.diag(np.linalg.inv(stiffness))[SHARED:].reshape(-1, 2, 3)
        swings = variances[:, 1].mean(axis=1) * (self.candidates.halves[which] ** 2).sum(axis=1)
        signs = joints.signs(step[SHARED:], 0.009 if scan.filmed else 0.005) | {
            "spread": np.log(variances[:, 0].sum(axis=1) + swings) / 2,
            "matched": matched / (drawn + 10),
        }
        signs["backed"] = np.full(len(parts), backed := backing / (drawn_backing + 10))
        # How far the picture would move each part, in its own deviations, if its joints let go.
        free = np.linalg.solve(stiffness - np.pad(holding, (SHARED, 0)), np.pad(drawing, (SHARED, 0)))
        signs["tension"] = np.log1p((free[SHARED:] * drawing).reshape(-1, 6).sum(axis=1).clip(0))
        each = [{name: float(values[index]) for name, values in signs.items()} for index in range(len(parts))]
        return Alignment(view, poses, float(2.2 * np.arcsinh(matched.sum() / 130) + 2 * backed), each)

    @cached_property
    def _fields(self) -> dict[float, Resident]:
        return {blur: picture_field(self.reference, blur, self.candidates.device) for blur, _ in _STAGES}

    @cached_property
    def _faces(self) -> Faces:
        return Faces.of(face_keys(self.built.scan.points, self.built.scan.normals))
