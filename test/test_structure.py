"""What the assembly's own structure says of a missing part: twins, balance, groups, and the network's foresight."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from test_alignment import LEGS, RAIL, SHELF, TOP, error, table_without

from part_completion.assembly.network.proposer import Proposer
from part_completion.assembly.picture.contest import afresh, solved_again
from part_completion.assembly.picture.faces import Faces, face_keys
from part_completion.assembly.picture.foresight import foreseen_wholes
from part_completion.assembly.picture.placing import Placed, moved, unpacked
from part_completion.assembly.picture.puzzle import without
from part_completion.assembly.picture.regrouping import shifted
from part_completion.assembly.picture.twins import twins
from part_completion.assembly.picture.views import ALL_ROUND, UPRIGHT, YAW
from part_completion.geometry.poses import rigid, transform, unit
from part_completion.synthetic.shapes import box


def seen_with(puzzle, parts):
    starts = (puzzle.relit(view, parts) for view in puzzle.fitter.search(UPRIGHT, 3, ALL_ROUND))
    return min(starts, key=lambda each: each.residual)


def surface_gap(puzzle, part, true):
    """Unlike `error`, the same for every way round that gives one shape."""
    points = transform(np.linalg.solve(true.pose, part.pose), puzzle.candidates.points[part.candidate])
    return puzzle.candidates.each[true.candidate].triangles.nearest(points, 1)[0].max()


@pytest.mark.parametrize("count", [1, 63, 64, 700])
def test_the_sweep_finds_the_nearest_face_of_another_owner(count):
    rng = np.random.default_rng(count)
    keys, asked = (
        face_keys(rng.uniform(-0.2, 0.2, (n, 3)), unit(rng.normal(size=(n, 3))), rng.integers(3, size=n))
        for n in (count, 300)
    )
    limits = rng.uniform(0.03, 0.3, 300)
    distances, rows = Faces.of(keys).nearest(asked, limits)
    apart = np.where(asked[:, 6:] == keys[:, 6], np.inf, cdist(asked[:, :6], keys[:, :6]))
    np.testing.assert_allclose(distances, np.minimum(apart.min(axis=1), limits), atol=1e-5)
    assert np.array_equal(rows, np.where(apart.min(axis=1) < limits, apart.argmin(axis=1), -1))
    assert 0 < np.count_nonzero(rows >= 0) < 300


@pytest.mark.parametrize("seed", range(3))
def test_a_leg_at_an_odd_angle_is_fitted_onto_its_twin(seed):
    rng = np.random.default_rng(seed)
    splay, leg = rng.uniform(0.15, 0.35, 3), box((-0.02, -0.04, -0.6), (0.02, 0.04, 0))
    legs = [
        leg.moved(rigid(Rotation.from_rotvec(splay * [y, -x, x * y]).as_matrix(), (0.3 * x, 0.12 * y, 0.3)))
        for x in (-1, 1)
        for y in (-1, 1)
    ]
    puzzle, (true,) = table_without([legs[seed]], rng, [*legs, TOP, RAIL])
    found = twins(puzzle.judge(replace(seen_with(puzzle, (true,)), parts=())), [0], 4)
    assert min(surface_gap(puzzle, part, true) for part in found) < 0.015  # before any alignment


def test_the_right_place_balances_the_whole_and_one_beside_it_does_not():
    puzzle, (true,) = table_without([LEGS[0]], np.random.default_rng(0))
    beside = Placed(0, rigid(translation=(0.03, 0, 0)) @ true.pose)
    (right, (on,)), (wrong, (off,)), (bare, _) = (puzzle.balance.weighed(*unpacked(p)) for p in ([true], [beside], []))
    assert right < min(wrong, bare) - 1
    assert on["twinned"] > 0.7 and off["twinned"] < 0.2


def test_parts_that_are_out_together_are_moved_back_together():
    puzzle, true = table_without([TOP, RAIL], np.random.default_rng(0))
    out = tuple(replace(part, pose=rigid(translation=(0.04, 0, 0)) @ part.pose) for part in true)
    choices = shifted(puzzle, replace(seen_with(puzzle, true), parts=out))
    assert all(max(map(moved, each.parts, out)) > 0.015 for each in choices)
    assert min(max(map(error, [puzzle] * 2, each.parts, true)) for each in choices) < 0.01


def test_a_view_is_found_for_the_product_that_the_network_imagines():
    puzzle, (true,) = table_without([TOP], np.random.default_rng(1), [*LEGS, SHELF, TOP])
    puzzle.proposer, view = Proposer.load("", "cpu"), seen_with(puzzle, (true,)).view
    best = foreseen_wholes(puzzle, replace(view, numbers=view.numbers + np.eye(7)[YAW]))[0]
    assert best.residual < puzzle.reference.noise and surface_gap(puzzle, best.parts[0], true) < 0.015


def test_an_old_rival_is_not_heard_once_another_part_has_taken_its_candidate():
    puzzle, (shelf, leg) = table_without([SHELF, LEGS[0]], np.random.default_rng(1))
    puzzle.tolerance = 0.3  # so that the picture counts as explained, and old rivals stand in for a wide search
    guess = puzzle.aligned(seen_with(puzzle, (shelf, leg)), [(shelf, leg)])[0]
    assert guess.residual < puzzle.reference.noise
    for index in range(2):
        guess = afresh(puzzle, guess, index, puzzle.judge(without(guess, index)))
    shelf, leg = guess.parts
    taken = replace(leg, pose=rigid(translation=(0, 0, 0.2)) @ shelf.pose)
    tempted = replace(guess, parts=(replace(shelf, rivals=((taken, 0.0),)), leg))
    again = solved_again(puzzle, tempted, 0)[0]
    assert {rival.candidate for rival, _ in again.parts[0].rivals} == {shelf.candidate}
