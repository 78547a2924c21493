"""Kernels on CUDA against the CPU: on a GPU if there is one, else in numba's simulator."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numba import cuda

from part_completion.geometry.kernel import choose_device
from part_completion.geometry.poses import orbit
from part_completion.geometry.raster import pinhole, render_mesh
from part_completion.results import InputError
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
    sent, to_device = [], cuda.to_device
    cuda.to_device = lambda array: sent.append((array.shape, array.dtype)) or to_device(array)
    expected, scene = fused("cpu"), fused("cuda")
    assert len(expected.surface) > 100
    np.testing.assert_allclose(scene.surface.points, expected.surface.points, atol=1e-5)
    np.testing.assert_allclose(scene.surface.normals, expected.surface.normals, atol=1e-3)
    assert np.array_equal(scene.surface.stamps, expected.surface.stamps)
    places = np.random.default_rng(0).uniform(-0.1, 0.4, (128, 3))
    states = scene.sightings.states(places, 0.03)
    assert len(set(states)) == 3 and np.array_equal(states, expected.sightings.states(places, 0.03))
    assert sent.count((SHAPE, np.float32)) == 2 * len(POSES) and sent.count((places.shape, np.float64)) == 1


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


def test_cuda_gives_the_answers_of_the_cpu():
    # In a process of its own, since numba chooses the simulator once, at import.
    code = "from test_kernels import *; check_rendering(); check_fusion_and_that_images_are_sent_once()"
    run_python(code, NUMBA_ENABLE_CUDASIM="0" if cuda.is_available() else "1")


def test_several_threads_may_launch_at_once():
    def render(_):
        return render_mesh(CUBE, POSES[0], pinhole(320, 240, 300.0), (240, 320))[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(depth, render(None)) for depth in pool.map(render, range(20)))


def test_an_absent_gpu_is_refused_unless_the_choice_is_ours(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert choose_device("auto") == "cpu"
    with pytest.raises(InputError, match="cuda is not available"):
        choose_device("cuda")


def test_kernels_generator_and_training_need_only_what_a_bare_gpu_host_has():
    run_python("""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys("open3d trimesh rclpy rosbags pydantic typer yaml PIL cascadio".split()))
for name in ("geometry", "scene", "synthetic", "training"):
    package = importlib.import_module("part_completion." + name)
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
""")
