"""The rasteriser and the map on CUDA, against the CPU. test_kernels.py runs these."""

from dataclasses import replace

import numpy as np

from part_completion.geometry.poses import orbit
from part_completion.geometry.raster import pinhole, render_mesh
from part_completion.scene.map import SceneMap
from part_completion.synthetic.sensor import film
from part_completion.synthetic.shapes import box

CUBE, LENS, SHAPE = box((-0.15, -0.15, 0), (0.15, 0.15, 0.3)), pinhole(32, 24, 40.0), (24, 32)
POSES = [orbit((0, 0, 0.15), 1.0, yaw, 0.7) for yaw in (0.3, 0.5)]


def fused(device):
    scene_map = SceneMap(0.06, 3.0, device)
    for stamp, pose in enumerate(POSES):
        frame = film([CUBE], pose, np.random.default_rng(0), intrinsics=LENS, shape=SHAPE)
        scene_map.add(replace(frame, stamp=stamp))
    return scene_map.snapshot()


def check_rendering():
    (depth, face), (cuda_depth, cuda_face) = (
        render_mesh(CUBE, POSES[0], LENS, SHAPE, each) for each in ("cpu", "cuda")
    )
    assert depth.any() and np.array_equal(face, cuda_face)
    np.testing.assert_allclose(cuda_depth, depth, atol=1e-6)


def check_fusion_and_that_images_are_sent_once():
    import cupy  # or its stand-in

    sent, send = [], cupy.asarray
    cupy.asarray = lambda array: sent.append((array.shape, array.dtype)) or send(array)
    expected, scene = fused("cpu"), fused("cuda")
    assert len(expected.surface) > 100
    np.testing.assert_allclose(scene.surface.points, expected.surface.points, atol=1e-5)
    np.testing.assert_allclose(scene.surface.normals, expected.surface.normals, atol=1e-3)
    assert np.array_equal(scene.surface.stamps, expected.surface.stamps)
    places = np.random.default_rng(0).uniform(-0.1, 0.4, (128, 3))
    states = scene.sightings.states(places, 0.03)
    assert len(set(states)) == 3 and np.array_equal(states, expected.sightings.states(places, 0.03))
    assert sent.count((SHAPE, np.float32)) == 2 * len(POSES) and sent.count((places.shape, np.float64)) == 1
