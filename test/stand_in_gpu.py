"""Runs the CUDA path without a GPU. As on a GPU, the host cannot read the device's arrays but by a copy."""

import sys
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numba import config, cuda
from torch.overrides import TorchFunctionMode

from part_completion.assembly.network.proposer import Proposer
from part_completion.geometry.kernel import Kernel, _cuda_launcher, choose_device

REAL_GPU = choose_device("auto") == "cuda"


class DeviceArray:
    """As much of CuPy's as the product may use."""

    def __init__(self, gpu, values):
        self.gpu, self.values = gpu, values
        self.shape, self.dtype, self.size, self.nbytes = values.shape, values.dtype, values.size, values.nbytes

    def __array__(self, *_, **__):
        raise TypeError("the host read an array that is on the device")

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        assert isinstance(rows, slice) or (isinstance(rows, int) and len(self.shape) > 1)
        return DeviceArray(self.gpu, self.values[rows])

    def __setitem__(self, rows, other):
        self.values[rows] = other.values

    def reshape(self, *shape):
        assert self.values.flags.c_contiguous and self.size and min(shape) > 0
        return DeviceArray(self.gpu, self.values.reshape(shape))

    def ravel(self):
        return DeviceArray(self.gpu, self.values.ravel())

    def get(self):
        self.gpu.fetched[_caller()].append(self.nbytes)
        return self.values.copy()


class StandInGpu(TorchFunctionMode):
    """`sent` and `fetched` list the bytes of each copy, by the module and function that asked for it."""

    def __init__(self):
        super().__init__()
        self.sent, self.fetched, self._patches = defaultdict(list), defaultdict(list), pytest.MonkeyPatch()

    def __enter__(self):
        arrays = SimpleNamespace(asarray=self._asarray, zeros=lambda *form: DeviceArray(self, np.zeros(*form)))
        self._patches.setitem(sys.modules, "cupy", arrays)
        self._patches.setattr("part_completion.pipeline.choose_device", lambda wanted: wanted)
        self._patches.setattr(Kernel, "_on_cuda", property(_launcher))
        Proposer.load.cache_clear()
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.undo()
        Proposer.load.cache_clear()
        return super().__exit__(*error)

    def __torch_function__(self, function, _, args=(), kwargs=None):
        def on_cpu(value):
            return "cpu" if isinstance(value, str) and value == "cuda" else _values(value)

        return function(*map(on_cpu, args), **{name: on_cpu(value) for name, value in (kwargs or {}).items()})

    def _asarray(self, array):
        if not isinstance(array, np.ndarray):
            return DeviceArray(self, array.numpy())
        self.sent[_caller()].append(array.nbytes)
        return DeviceArray(self, array.copy())


def _launcher(kernel):
    """In numba's simulator, if that is switched on; else at the CPU's speed."""

    def launch(count, arguments):
        values = tuple(map(_values, arguments))
        if config.ENABLE_CUDASIM:
            cuda.jit(kernel._bound(_cuda_launcher, cuda=cuda))[-(-count // 64), 64](count, values)
        else:
            kernel._on_cpu(0, count, values)

    return launch


def any_gpu():
    return nullcontext() if REAL_GPU else StandInGpu()


def _values(value):
    return value.values if isinstance(value, DeviceArray) else value


def _caller():
    frame = sys._getframe(2)
    while Path(frame.f_code.co_filename).stem in ("kernel", "pixels") or frame.f_code.co_name.startswith("<"):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}"
