"""The picture search's kernels on CUDA, against the CPU. test_kernels.py runs these."""

from dataclasses import replace

import numpy as np

from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.edges import Backdrop
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.scan import Scan
from part_completion.assembly.picture.splatting import splat
from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import rigid
from part_completion.scene.sightings import Sightings
from part_completion.synthetic.shapes import box
from part_completion.training.assembly.pictures import photograph

BOARD, BLOCK = box((-0.5, -0.3, -0.05), (0.5, 0.3, 0.05)), box((-0.06, -0.05, 0.05), (0.06, 0.05, 0.2))
VIEW, *PICTURE = photograph([BOARD, BLOCK], np.random.default_rng(0), free=True)


def check_splatting():
    points, cameras = (
        BOARD.sample(300, np.random.default_rng(0))[0].astype(np.float32),
        VIEW.camera * [[0.1], [0.1], [1]],
    )
    on_cpu, on_cuda = (splat(points, cameras[None], 20, device) for device in ("cpu", "cuda"))
    assert (on_cpu >= 0).any() and np.mean(on_cpu == on_cuda) > 0.99


def board_puzzle():
    """On the CPU; and what is built, on CUDA."""
    points, faces = BOARD.sample(1500, np.random.default_rng(0))
    surface = Surface(points, BOARD.normals[faces], np.zeros((1500, 3), np.uint8), np.zeros(1500, int))
    scan = Scan.of(surface, np.array([0.0, 0, 1]), None, Sightings())
    candidates = Candidates.of([KitPart("block", "block", BLOCK)], scan.size, "cpu")
    puzzle = Puzzle(Reference.of(*PICTURE), candidates, Built.of(scan), 1, None)
    return puzzle, replace(puzzle.built, scan=replace(scan, sightings=Sightings(device="cuda")))


def block_at(puzzle, centres):
    return np.zeros(len(centres), int), rigid(puzzle.candidates.each[0].T_part_box[:3, :3], centres)


def check_scoring_hypotheses():
    puzzle, built = board_puzzle()
    on_cpu = puzzle.judge(Guess(VIEW))
    on_cuda = replace(on_cpu, built=built)
    which, poses = block_at(puzzle, [[0, 0, 0.125], [0.2, 0.1, 0.3]])
    expected, found = (
        judge.pictured(judge.effects(which, poses)) + judge.fitted(which, poses) for judge in (on_cpu, on_cuda)
    )
    assert expected[0] > expected[1]
    np.testing.assert_allclose(found, expected, atol=0.05)
    rough = (judge.estimate(judge.sprites(which, poses, 32), np.arange(2), poses) for judge in (on_cpu, on_cuda))
    np.testing.assert_allclose(*rough, atol=0.1)


def check_aligning():
    puzzle, built = board_puzzle()
    drawing = puzzle.drawing(VIEW, ())
    backdrop = Backdrop.of(drawing, VIEW, drawing.light(puzzle.reference, VIEW), noisy=False)
    start = block_at(puzzle, [[0.008, 0, 0.13]])
    on_cpu, on_cuda = (
        each.aligned(backdrop, VIEW, *start) for each in (puzzle.aligner, replace(puzzle.aligner, built=built))
    )
    assert np.abs(on_cpu.poses - start[1]).max() > 0.004
    np.testing.assert_allclose(on_cuda.poses, on_cpu.poses, atol=0.002)
