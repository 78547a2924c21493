"""Kernels on CUDA against the CPU: on a GPU if there is one, else in numba's simulator."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cuda_map import CUBE, POSES
from cuda_picture import block_at, board_puzzle
from numba import cuda, int64
from stand_in_gpu import REAL_GPU, StandInGpu, any_gpu

from part_completion import Kit, Pipeline, Settings
from part_completion.assembly.picture.placing import Placed
from part_completion.assembly.picture.reference import PIXELS
from part_completion.assembly.picture.views import UPRIGHT
from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.demo.cell import Cell, around_chair, over_tray
from part_completion.geometry.kernel import Kernel, _cuda_launcher, choose_device, fetched, on_all_cores
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.precedence import urgently
from part_completion.geometry.raster import pinhole, render_mesh
from part_completion.results import InputError


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("checks", sorted(file.stem for file in Path(__file__).parent.glob("cuda_*.py")))
def test_cuda_gives_the_answers_of_the_cpu(checks):
    # In a process of its own, since numba chooses the simulator once, at import.
    code = f"""
import {checks}, stand_in_gpu
with stand_in_gpu.any_gpu():
    assert [check() for name, check in vars({checks}).items() if name.startswith("check_")]
"""
    run_python(code, NUMBA_ENABLE_CUDASIM="0" if REAL_GPU else "1")


def answers(device):
    """The demo's chair: its missing parts by its CAD and by its picture, and the chair as an object."""
    cell, results = Cell(lying=True), []
    frames = [replace(cell.film(view), stamp=i * 10**8) for i, view in enumerate(around_chair(12) + over_tray())]
    for kit in (CAD_KIT, PICTURE_KIT):
        pipeline = Pipeline(Settings(device=device), Kit.load(kit))
        for frame in frames:
            pipeline.add(frame)
        results.append(pipeline.complete())
    return results


def test_whole_jobs_on_cuda_give_the_answers_of_the_cpu():
    """Without a GPU, on a stand-in for one: whole jobs are too slow for the simulator."""
    cell = Cell()
    with any_gpu():
        on_cuda = answers("cuda")
    for expected, result in zip(answers("cpu"), on_cuda, strict=True):
        names = [[(part.name, part.sure) for part in each.assembly.missing] for each in (expected, result)]
        assert sorted(names[0]) == sorted(names[1]) and len(names[0]) == 2
        for part in result.assembly.missing:
            assert cell.error(Mesh(part.vertices, part.faces), part.T_world_part) < 0.018
        assert [whole.category for whole in result.objects] == [whole.category for whole in expected.objects]
        np.testing.assert_allclose(result.objects[0].T_world_object, expected.objects[0].T_world_object, atol=0.01)


def test_a_guess_is_drawn_compared_and_aligned_on_cuda_as_on_the_cpu():
    def guess(device):
        puzzle = board_puzzle(device)
        parts = tuple(map(Placed, *block_at(puzzle, [[0.008, 0, 0.13]])))
        fitted = puzzle.aligned(puzzle.relit(puzzle.fitter.search(UPRIGHT, 1)[0], parts), [parts])[0]
        return fitted, fetched(puzzle.difference(replace(fitted, parts=())).layers)

    with any_gpu():
        found, layers = guess("cuda")
    expected, expected_layers = guess("cpu")
    assert np.mean(np.abs(layers - expected_layers) > 0.02) < 0.002
    np.testing.assert_allclose(found.parts[0].pose, expected.parts[0].pose, atol=0.002)
    np.testing.assert_allclose(found.view.numbers, expected.view.numbers, atol=0.05)


def test_images_stay_on_the_device_between_the_stages_of_the_picture_search():
    frames = [Cell().film(view) for view in around_chair(12)]
    with StandInGpu() as gpu:
        pipeline = Pipeline(Settings(device="cuda"), Kit.load(PICTURE_KIT))
        for index, frame in enumerate(frames):
            pipeline.add(replace(frame, stamp=index * 10**8))
        assert len(pipeline.complete().assembly.missing) == 2
    stages = {"views", "view_scores", "drawing", "difference", "sprites", "edges", "edge_fit", "rendering", "inputs"}
    copies = [(name, max(sizes)) for name, sizes in (*gpu.sent.items(), *gpu.fetched.items())]
    images = {name for name, size in copies if name.split(".")[0] in stages and size >= 4 * PIXELS}
    assert images == {"edges.picture_field"} and len(gpu.fetched["difference.of"]) > 20
    # The picture is sent once for each use, however many guesses are tried.
    assert all(len(sizes) < 10 for name, sizes in gpu.sent.items() if name.startswith(("reference", "known")))


def test_every_kernel_of_whole_jobs_compiles_for_an_h100_and_takes_what_the_launcher_packs(monkeypatch):
    """The simulator is plain Python, and so runs much that CUDA's compiler refuses. This needs no GPU."""
    pytest.importorskip("numba_cuda")
    from cuda.core._kernel_arg_handler import ParamHolder

    from part_completion.geometry import gpu_launch

    class Array(np.ndarray):
        data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data))

    monkeypatch.setattr(gpu_launch, "cupy", SimpleNamespace(ndarray=Array))
    h100 = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: h100)  # helpers are compiled for it
    launched, launch = {}, Kernel._launch_on_cpu

    def record(self, count, inputs, out):
        sent = tuple(np.ascontiguousarray(x).view(Array) if isinstance(x, np.ndarray) else x for x in (*inputs, *out))
        launched[self, gpu_launch._numba_type(sent)] = words = [count]
        gpu_launch._flatten(sent, words)
        launch(self, count, inputs, out)

    monkeypatch.setattr(Kernel, "_launch_on_cpu", record)
    answers("cpu")
    assert len(launched) > 10
    for (each, arguments), words in launched.items():
        ptx, _ = cuda.compile_ptx(
            each._bound(_cuda_launcher, cuda=cuda), (int64, arguments), cc=h100.compute_capability
        )
        # What the launcher packs, read back as the kernel declares it.
        declared = re.findall(r"\.param \.(\w)(\d+) ", re.search(r"\.entry [^)]*", ptx)[0])
        packed = ParamHolder(words)
        places = (ctypes.c_void_p * len(words)).from_address(packed.ptr)
        for (kind, bits), place, word in zip(declared, places, words, strict=True):
            size = int(bits) // 8
            assert ctypes.string_at(place, size) == np.array(word, f"{'f' if kind == 'f' else 'i'}{size}").tobytes()


@pytest.mark.parametrize("device", ["cpu", "cuda"] if REAL_GPU else ["cpu"])
def test_several_threads_may_launch_at_once(device):
    def render(_):
        return render_mesh(CUBE, POSES[0], pinhole(320, 240, 300.0), (240, 320), device)[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(depth, render(None)) for depth in pool.map(render, range(20)))


def test_a_launch_waits_for_urgent_work_on_another_thread_but_not_on_its_own():
    def render():
        return render_mesh(CUBE, POSES[0], pinhole(32, 24, 30.0), (24, 32))[0]

    with ThreadPoolExecutor(1) as pool:
        with urgently():
            own, waiting = render(), pool.submit(render)
            assert not wait([waiting], timeout=0.2).done
        assert np.array_equal(waiting.result(), own)


def test_work_on_all_cores_keeps_its_order_and_may_share_out_work_of_its_own():
    def row(first):
        return on_all_cores(lambda second: 10 * first + second, range(5))

    assert on_all_cores(row, range(6)) == (10 * np.arange(6)[:, None] + np.arange(5)).tolist()
    with pytest.raises(ZeroDivisionError):
        on_all_cores(lambda item: 1 / item, [2, 1, 0])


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
        if not module.name.endswith("gpu_launch"):  # which needs the `cuda` extra
            importlib.import_module(module.name)
""")
