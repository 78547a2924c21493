"""The picture search's kernels on CUDA, against the CPU. test_kernels.py runs these."""

from dataclasses import replace

import numpy as np

from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture import pixels
from part_completion.assembly.picture.built import Built
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.edge_fit import EdgeFit
from part_completion.assembly.picture.edges import Backdrop, Edges, picture_field
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.assembly.picture.reference import SIDE, Reference
from part_completion.assembly.picture.scan import Scan
from part_completion.assembly.picture.splatting import splat
from part_completion.geometry.clouds import Surface
from part_completion.geometry.kernel import fetched, resident
from part_completion.geometry.poses import rigid
from part_completion.scene.sightings import Sightings
from part_completion.synthetic.shapes import box
from part_completion.training.assembly.pictures import photograph

BOARD, BLOCK = box((-0.5, -0.3, -0.05), (0.5, 0.3, 0.05)), box((-0.06, -0.05, 0.05), (0.06, 0.05, 0.2))
VIEW, *PICTURE = photograph([BOARD, BLOCK], np.random.default_rng(0), free=True)


DEVICES = "cpu", "cuda"


def check_splatting():
    points = BOARD.sample(1200, np.random.default_rng(0))[0].astype(np.float32)
    cameras = VIEW.camera[None] * [[0.1], [0.1], [1]]
    on_cpu, on_cuda = (fetched(splat(resident(device, points), cameras, 20, device)) for device in DEVICES)
    assert (on_cpu >= 0).any() and np.mean(on_cpu == on_cuda) > 0.99


def check_filters_and_picks():
    rows = np.random.default_rng(0).random(4 * SIDE, np.float32)

    def results(device):
        image = resident(device, rows)
        smooth = pixels.blurred(device, pixels.eroded(device, image), np.array([0.2, 0.5, 0.3]))
        picks = pixels.picked(device, image.reshape(2, 2, SIDE), 9, 0.5, outline=True)[0]
        return np.append(fetched(smooth), pixels.taken(device, image.reshape(2, 2 * SIDE, 1), picks))

    np.testing.assert_allclose(*map(results, DEVICES), atol=1e-6)


def board_puzzle(device):
    points, faces = BOARD.sample(1500, np.random.default_rng(0))
    surface = Surface(points, BOARD.normals[faces], np.zeros((1500, 3), np.uint8), np.zeros(1500, int))
    scan = replace(Scan.of(surface, np.array([0.0, 0, 1]), None, Sightings()), sightings=Sightings(device=device))
    candidates = Candidates.of([KitPart("block", "block", BLOCK)], scan.size, device)
    return Puzzle(Reference.of(*PICTURE), candidates, Built.of(scan), 1, None)


def block_at(puzzle, centres):
    return np.zeros(len(centres), int), rigid(puzzle.candidates.each[0].T_part_box[:3, :3], centres)


def check_scoring_hypotheses():
    """On the CPU's differential map: a thread for each of its pixels is too much for the simulator."""
    puzzle, other = map(board_puzzle, DEVICES)
    on_cpu = puzzle.judge(Guess(VIEW))
    on_cuda = replace(on_cpu, built=other.built, candidates=other.candidates)
    which, poses = block_at(puzzle, [[0, 0, 0.125], [0.2, 0.1, 0.3]])
    expected, found = (
        judge.pictured(judge.effects(which, poses)) + judge.fitted(which, poses) for judge in (on_cpu, on_cuda)
    )
    assert expected[0] > expected[1]
    np.testing.assert_allclose(found, expected, atol=0.05)
    rough = (judge.estimate(judge.sprites(which, poses, 32), np.arange(2), poses) for judge in (on_cpu, on_cuda))
    np.testing.assert_allclose(*rough, atol=0.1)


def check_fitting_edges():
    puzzle = board_puzzle("cpu")
    drawing, (which, poses) = puzzle.drawing(VIEW, ()), block_at(puzzle, [[0.008, 0, 0.13]])
    backdrop = Backdrop.of(drawing, VIEW, drawing.light(puzzle.reference, VIEW), noisy=False)
    edges, field = backdrop.edges(puzzle.candidates, which, poses, 0.8), picture_field(puzzle.reference, 0.8, "cpu")

    def sums(device):
        few = Edges(*(resident(device, each[::5]) for each in vars(edges).values()))
        fit = EdgeFit.of(few, VIEW, poses, resident(device, field), 0.8, False, device)
        return np.append(fit.equations(np.zeros(14), 0.0), fit.matches())

    on_cpu, on_cuda = map(sums, DEVICES)
    assert np.count_nonzero(on_cpu) > 150
    np.testing.assert_allclose(on_cuda, on_cpu, rtol=1e-3, atol=1e-5 * np.abs(on_cpu).max())
