"""From a scene and a picture kit to the missing parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.assembly.network.proposer import Proposer
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.confidence import Confidence
from part_completion.assembly.picture.loop import Loop, network_alone
from part_completion.assembly.picture.panels import panels
from part_completion.assembly.picture.puzzle import Puzzle
from part_completion.assembly.picture.subjects import subjects
from part_completion.assembly.picture.views import ALL_ROUND, ON_ITS_SIDES, UPRIGHT, UPSIDE_DOWN, View
from part_completion.assembly.recognition import Placement, Recognition
from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import Device, together
from part_completion.geometry.poses import inverse, rigid
from part_completion.results import Array
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene

if TYPE_CHECKING:
    from part_completion.settings import Settings

_VIEWS, _FURTHER_ATTEMPTS = 7, 2
_RING = np.radians([[yaw, 0] for yaw in range(0, 360, 15)])
_TILTS = np.radians([[0, pitch] for pitch in (-15, -9, -4, 4, 9, 15)])
_ABOUT = np.radians([[yaw, pitch] for yaw in (-20, 0, 20) for pitch in (-10, 10)])  # starts around a predicted view


@dataclass(frozen=True, eq=False)
class Attempt:
    """One thing in the scene, taken for the assembly, and the views in which the picture may show it."""

    surface: Surface
    puzzle: Puzzle
    views: list[View]

    def solved(self, checked: bool, imaginative: bool = False) -> Confidence:
        if not checked:
            return Confidence(self.puzzle, network_alone(self.puzzle, self.views[0]), (), ())
        return Confidence(self.puzzle, *Loop(self.puzzle, imaginative).run(self.views), self.views)


def complete_from_picture(kit: Kit, scene: Scene, layout: Layout, settings: Settings, device: Device) -> Recognition:
    proposer = None if settings.method == "search" else Proposer.load(settings.assembly_weights, device)
    checked = settings.method != "network"
    sure_chance = settings.sure_chance if scene.sightings.keyframes else settings.cloud_sure_chance
    return recognition(solve(kit, scene, layout, proposer, checked), checked, sure_chance)


def solve(
    kit: Kit, scene: Scene, layout: Layout, proposer: Proposer | None, checked: bool
) -> tuple[Surface, Confidence] | None:
    """The likeliest attempt first. Only if that leaves doubt are other things, and other attitudes, tried."""
    attempts = _attempts(kit, scene, layout, proposer, checked)
    if (first := next(attempts, None)) is None:
        return None
    answers = [(first.surface, first.solved(checked, proposer is not None))]
    if checked and answers[0][1].doubt:
        for attempt in sorted(attempts, key=lambda attempt: -attempt.views[0].score)[:_FURTHER_ATTEMPTS]:
            if answers[-1][1].doubt and attempt.views[0].score > first.views[0].score - 0.05:
                attempt.puzzle.patience = 3
                answers.append((attempt.surface, attempt.solved(checked)))
    return min(answers, key=lambda answer: (bool(answer[1].doubt), -answer[1].guess.score))


def recognition(solved: tuple[Surface, Confidence] | None, checked: bool, sure_chance: float = 1.0) -> Recognition:
    if solved is None:
        return Recognition(None, doubt="nothing in view is of the product's size")
    surface, answer = solved
    puzzle, guess, scan = answer.puzzle, answer.guess, answer.puzzle.built.scan
    doubt = answer.doubt if checked else "the method `network` checks nothing against the picture"
    chances = [0.0] * len(guess.parts) if doubt else answer.chances
    sure = [not doubt and chance >= sure_chance for chance in chances]
    missing = []
    for part, chance, is_sure in zip(guess.parts, chances, sure, strict=True):
        candidate = puzzle.candidates.each[part.candidate]
        pose = rigid(part.pose[:3, :3], part.pose[:3, 3] * scan.size) @ inverse(candidate.T_part_box)
        missing.append(Placement(candidate.part, pose, is_sure, chance))
    return Recognition(scan.T_world_scan, surface, tuple(missing), doubt, panels(puzzle, guess, sure))


def _attempts(kit: Kit, scene: Scene, layout: Layout, proposer: Proposer | None, checked: bool) -> Iterator[Attempt]:
    assert kit.reference is not None
    starts: list[tuple[Array, float | None]] = [(ALL_ROUND, None)]
    if proposer is not None:
        predicted = proposer.angles(kit.reference)
        # The pitch is predicted well; the yaw of a round product is not.
        pitch = float(predicted[0, 1])
        near = np.vstack([predicted[0] + _RING, *(predicted[:, None] + _TILTS)])
        starts = [(near, pitch), *starts] if checked else [((predicted[:, None] + _ABOUT).reshape(-1, 2), None)]
    longest = max(np.ptp(part.mesh.vertices, axis=0).max() for part in kit.parts)
    for surface, scan in subjects(scene, layout, longest):
        prepared = partial(Candidates.of, kit.parts, scan.size, scan.sightings.device)
        candidates, built = together(prepared, partial(Built.of, scan))
        # A cloud file mostly has z up; on a bench, a product is as often built upside down.
        usual, odd = (UPRIGHT + UPSIDE_DOWN, ON_ITS_SIDES) if scan.filmed else (UPRIGHT, UPSIDE_DOWN + ON_ITS_SIDES)
        for attitudes, (angles, expected) in [*((usual, each) for each in starts), (odd, starts[0])]:
            puzzle = Puzzle(kit.reference, candidates, built, kit.missing, proposer)
            yield Attempt(surface, puzzle, replace(puzzle.fitter, pitch=expected).search(attitudes, _VIEWS, angles))
