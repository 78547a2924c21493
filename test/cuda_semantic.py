"""What the semantic network is shown, on CUDA against the CPU. test_kernels.py runs this."""

import numpy as np
from cuda_map import CUBE, LENS, POSES, SHAPE

from part_completion.geometry.voxels import FREE, Grid
from part_completion.scene.sightings import Keyframe, Sightings
from part_completion.semantic.observation import observe
from part_completion.synthetic.sensor import film


def check_free_space():
    frame = film([CUBE], POSES[0], np.random.default_rng(0), intrinsics=LENS, shape=SHAPE, noise=0)
    grid = Grid.around(CUBE.vertices, np.eye(3), fill=0.5)
    expected, codes = (
        observe(CUBE.vertices, grid, Sightings((Keyframe.of(frame, device=each),), each), None)
        for each in ("cpu", "cuda")
    )
    assert 0.1 < (expected == FREE).mean() < 0.9 and (codes != expected).mean() < 1e-3
