"""One kernel body, launched on the CPU's cores or on CUDA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from types import FunctionType
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import DTypeLike

from part_completion.geometry.precedence import give_way
from part_completion.results import Array, InputError

Device = Literal["cpu", "cuda"]
Resident = Any  # an array in the device's memory: numpy's on the CPU, and CuPy's on CUDA
Rows = tuple[Any, ...]  # a small matrix, row by row: as an argument it needs no transfer, and stays in registers
Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Answer = TypeVar("Answer")

CORES = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
# Bodies do not allocate, so they need no reference counts, whose atomic updates would cost more than most bodies.
_COMPILE: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
# Plain threads, not prange: the map's thread and the search's launch at the same time, which numba's
# fallback threading layer answers by aborting the process.
_POOL = ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="kernel")

# Globals of the launchers below, bound for each kernel by `Kernel._bound`.
body: Any = None
cuda: Any = None


def choose_device(wanted: str) -> Device:
    """Resolve `auto`, and refuse a `cuda` that the networks or the kernels cannot use."""
    if wanted == "cpu":
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        lack = "torch finds no CUDA device"
    elif not (find_spec("cupy") and find_spec("numba_cuda")):
        lack = "install the `cuda` extra"
    else:
        return "cuda"
    if wanted == "cuda":
        raise InputError(f"device cuda is not available: {lack}")
    return "cpu"


def _arrays(device: Device) -> Any:
    if device == "cpu":
        return np
    import cupy

    return cupy


def resident(device: Device, array: Array) -> Resident:
    """Put an array where kernels run. They take it, as an input or in `out`, without copying it."""
    return _arrays(device).asarray(np.ascontiguousarray(array))


def shared(device: Device, tensor: Any) -> Resident:
    """A torch tensor on that device as kernels take it, in the same memory."""
    return _arrays(device).asarray(tensor)


def zeros(device: Device, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Resident:
    """An output or a scratch array, made where kernels run instead of being sent there."""
    return _arrays(device).zeros(shape, dtype)


def rows_of(matrix: Array) -> Rows:
    return tuple(matrix.ravel().tolist())


def fetched(array: Resident) -> Array:
    """A resident array, or a slice of its rows, in the host's memory. On the CPU it is not a copy."""
    return array if isinstance(array, np.ndarray) else array.get()


def on_all_cores(work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """For work that mostly runs outside the interpreter. This thread does whatever no other core is free to start."""
    if CORES == 1 or len(items) < 2:
        return [*map(work, items)]
    jobs = [_POOL.submit(work, item) for item in items[1:]]
    first = work(items[0])
    own = {index: work(items[index + 1]) for index in reversed(range(len(jobs))) if jobs[index].cancel()}
    return [first, *(own[index] if index in own else job.result() for index, job in enumerate(jobs))]


def together(first: Callable[[], Item], second: Callable[[], Answer]) -> tuple[Item, Answer]:
    """Two jobs at once. It pays if one of them mostly runs outside the interpreter."""
    return cast(tuple[Item, Answer], tuple(on_all_cores(lambda job: job(), [first, second])))


def inlined(function: Function) -> Function:
    """Mark a helper of kernel bodies. Keep it in its callers' file: only that file's edits renew the cache."""
    return cast(Function, register_jitable(forceinline=True, **_COMPILE)(function))


def _cpu_launcher(start: int, stop: int, arguments: tuple[Any, ...]) -> None:
    # The mask shows the compiler that no index is negative, without which it cannot vectorise a body.
    for offset in range(stop - start):
        body((start & 0x3FFF_FFFF_FFFF_FFFF) + offset, *arguments)


def _cuda_launcher(count: int, arguments: tuple[Any, ...]) -> None:
    index = cuda.grid(1)
    if index < count:
        body(index, *arguments)


class Kernel:
    """Decorates `body(index, *inputs, *outputs)`, which may not allocate, nor rely on the order of indices."""

    def __init__(self, function: Callable[..., None], grain: int = 1) -> None:
        self._body, self._grain = inlined(function), grain

    @classmethod
    def light(cls, grain: int) -> Callable[[Callable[..., None]], Kernel]:
        """For a body so quick that fewer than `grain` indices are not worth waking another core."""
        return lambda function: cls(function, grain)

    def __call__(self, device: Device, count: int, *inputs: Any, out: tuple[Array | Resident, ...]) -> None:
        """Run the body for each index below `count`. It may write to the arrays in `out` alone.

        On CUDA a plain array is copied to the device, and back if it is in `out`; a `resident` one stays there.
        """
        give_way()
        if count > 0:
            (self._launch_on_cuda if device == "cuda" else self._launch_on_cpu)(count, inputs, out)

    def _launch_on_cpu(self, count: int, inputs: tuple[Any, ...], out: tuple[Array, ...]) -> None:
        shares, arguments = min(-(-count // self._grain), CORES), (*inputs, *out)
        on_all_cores(lambda i: self._on_cpu(count * i // shares, count * (i + 1) // shares, arguments), range(shares))

    def _launch_on_cuda(self, count: int, inputs: tuple[Any, ...], out: tuple[Array | Resident, ...]) -> None:
        sent = [resident("cuda", x) if isinstance(x, np.ndarray) else x for x in (*inputs, *out)]
        self._on_cuda(count, tuple(sent))
        for given, result in zip(out, sent[len(inputs) :], strict=True):
            if given is not result:
                given[...] = fetched(result)

    @cached_property
    def _on_cpu(self) -> Any:
        return numba.njit(nogil=True, cache=True, **_COMPILE)(self._bound(_cpu_launcher))

    @cached_property
    def _on_cuda(self) -> Any:
        from numba import cuda

        from part_completion.geometry.gpu_launch import GpuLaunch

        return GpuLaunch(self._bound(_cuda_launcher, cuda=cuda))

    def _bound(self, launcher: Callable[..., None], **names: Any) -> FunctionType:
        """A copy of `launcher` under the body's name and file, because numba cannot cache a closure."""
        source = self._body.__code__
        code = launcher.__code__.replace(co_filename=source.co_filename, co_firstlineno=source.co_firstlineno)
        bound = FunctionType(code, {"__name__": self._body.__module__, "body": self._body, **names})
        bound.__qualname__ = self._body.__name__ + launcher.__name__
        return bound
