"""The joint fit of a view and of placed parts, from starts that are a little off."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture import confidence
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.confidence import Confidence
from part_completion.assembly.picture.placing import Placed
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.scan import Scan
from part_completion.assembly.picture.views import ALL_ROUND, UPRIGHT
from part_completion.geometry.clouds import Surface
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, inverse, rigid, transform
from part_completion.scene.sightings import Sightings
from part_completion.synthetic.shapes import box
from part_completion.training.assembly.pictures import photograph

LEGS = [box((x - 0.03, y - 0.03, -0.35), (x + 0.03, y + 0.03, 0.3)) for x in (-0.44, 0.44) for y in (-0.24, 0.24)]
TOP, SHELF = box((-0.5, -0.3, 0.3), (0.5, 0.3, 0.35)), box((-0.41, -0.27, -0.15), (0.41, 0.27, -0.12))
RAIL = box((-0.5, 0.26, 0.35), (0.5, 0.3, 0.45))  # so that it has a front and a back


def table_without(missing, rng, whole=(*LEGS, TOP, SHELF, RAIL)):
    """The puzzle, and the missing parts in their places."""
    built = Mesh.joined([each for each in whole if each not in missing])
    points, faces = built.sample(9000, rng)
    surface = Surface(points, built.normals[faces], np.zeros((9000, 3), np.uint8), np.zeros(9000, int))
    scan = Scan.of(surface, np.array([0.0, 0, 1]), None, Sightings())
    candidates = Candidates.of([KitPart("", "", each) for each in missing], scan.size, "cpu")
    poses = [inverse(scan.T_world_scan) @ each.T_part_box for each in candidates.each]
    parts = tuple(Placed(i, rigid(pose[:3, :3], pose[:3, 3] / scan.size)) for i, pose in enumerate(poses))
    reference = Reference.of(*photograph(whole, rng, free=True)[1:])
    return Puzzle(reference, candidates, Built.of(scan), len(missing), None), parts


def error(puzzle, part, true):
    points = puzzle.candidates.points[part.candidate]
    return np.linalg.norm(transform(part.pose, points) - transform(true.pose, points), axis=1).max()


@pytest.mark.parametrize("seed", range(4))
def test_parts_that_are_a_little_off_come_to_their_places(seed):
    rng = np.random.default_rng(seed)
    puzzle, true = table_without([SHELF, LEGS[seed]], rng)
    starts = (puzzle.relit(view, true) for view in puzzle.fitter.search(UPRIGHT, 3, ALL_ROUND))
    guess = min(starts, key=lambda each: each.residual)
    nudges = rigid(Rotation.from_rotvec(rng.normal(0, 0.012, (2, 3))).as_matrix(), rng.choice([-0.008, 0.008], (2, 3)))
    parts = tuple(replace(part, pose=part.pose @ nudge) for part, nudge in zip(true, nudges, strict=True))
    assert min(map(error, [puzzle] * 2, parts, true)) > 0.012
    for _ in range(2):
        guess = puzzle.aligned(guess, [parts])[0]
        parts = guess.parts
    assert max(map(error, [puzzle] * 2, parts, true)) < 0.006


def test_a_part_in_the_wrong_place_agrees_less_with_the_picture():
    puzzle, (true,) = table_without([SHELF], np.random.default_rng(0))
    guess = puzzle.relit(puzzle.fitter.search(UPRIGHT, 1, ALL_ROUND)[0], (true,))
    turned = replace(true, pose=rigid(about_z(1.0) @ true.pose[:3, :3], true.pose[:3, 3]))
    right, wrong = puzzle.aligned(guess, [(true,), (turned,)])
    assert right.agreement > wrong.agreement + 1
    assert right.parts[0].signs["matched"] > 0.6 > 0.3 > wrong.parts[0].signs["matched"]


def test_a_close_rival_makes_a_part_a_toss_up(monkeypatch):
    puzzle, parts = table_without([LEGS[0], SHELF], np.random.default_rng(0))
    monkeypatch.setattr(confidence, "_calibration", lambda: {"weights": {"bias": np.log(9)}})
    monkeypatch.setattr(Confidence, "signs", [{"margin": 1.0}, {"margin": 0.3}])
    assert Confidence(puzzle, Guess(None, parts), (), ()).chances == pytest.approx([0.9, 0.5])


def test_a_top_that_differs_by_a_notch_is_tried_each_way_round_and_a_plain_one_is_not():
    notched = Mesh.joined([box((-0.5, -0.3, 0.3), (0.41, 0.3, 0.35)), box((0.41, -0.3, 0.3), (0.5, 0.19, 0.35))])
    for top, count in (TOP, 0), (notched, 3):
        puzzle, (true,) = table_without([top], np.random.default_rng(0), (*LEGS, top, SHELF, RAIL))
        view = min((puzzle.relit(each, (true,)) for each in puzzle.fitter.search(UPRIGHT, 3)), key=lambda g: g.residual)
        judge, turned = (
            puzzle.judge(replace(view, parts=())),
            rigid(about_z(np.pi) @ true.pose[:3, :3], true.pose[:3, 3]),
        )
        found = puzzle.variants.of(judge, [0], Placed(0, turned))
        assert len(found) == count and all(error(puzzle, each, true) < 0.005 for each in found[:1])
