"""One kernel body, launched on the CPU's cores or on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from types import FunctionType
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from part_completion.results import Array, InputError

Device = Literal["cpu", "cuda"]
Function = TypeVar("Function", bound=Callable[..., Any])

_CORES = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_CUDA_BLOCK = 64
# Plain threads, not prange: the map's thread and the search's launch at the same time, which numba's
# fallback threading layer answers by aborting the process.
_POOL = ThreadPoolExecutor(_CORES, thread_name_prefix="kernel")

# Globals of the launchers below, bound for each kernel by `Kernel._bound`.
body: Any = None
cuda: Any = None


def choose_device(wanted: str) -> Device:
    """Resolve `auto`, and refuse a `cuda` that torch or numba cannot use."""
    if wanted == "cpu":
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        lack = "torch finds no CUDA device"
    else:
        from numba import cuda

        if cuda.is_available():
            return "cuda"
        lack = "numba finds no CUDA device (install the `cuda` extra)"
    if wanted == "cuda":
        raise InputError(f"device cuda is not available: {lack}")
    return "cpu"


def inlined(function: Function) -> Function:
    """Mark a helper of kernel bodies. Keep it in its callers' file: only that file's edits renew the cache."""
    return cast(Function, register_jitable(fastmath=True, error_model="numpy", forceinline=True)(function))


def _cpu_launcher(start: int, stop: int, arguments: tuple[Any, ...]) -> None:
    for index in range(start, stop):
        body(index, *arguments)


def _cuda_launcher(count: int, arguments: tuple[Any, ...]) -> None:
    index = cuda.grid(1)
    if index < count:
        body(index, *arguments)


class Kernel:
    """Decorates `body(index, *inputs, *outputs)`, which may not allocate, nor rely on the order of indices."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._body = inlined(function)

    def __call__(self, device: Device, count: int, *inputs: Any, out: tuple[Array, ...]) -> None:
        """Run the body for each index below `count`. It may write to the arrays in `out` alone."""
        if count == 0:
            return
        if device == "cuda":
            self._launch_on_cuda(count, inputs, out)
            return
        cuts = np.linspace(0, count, min(count, _CORES) + 1).astype(int).tolist()
        arguments = (*inputs, *out)
        jobs = [_POOL.submit(self._on_cpu, *span, arguments) for span in zip(cuts[1:], cuts[2:], strict=False)]
        self._on_cpu(0, cuts[1], arguments)
        for job in jobs:
            job.result()

    def _launch_on_cuda(self, count: int, inputs: tuple[Any, ...], out: tuple[Array, ...]) -> None:
        from numba import cuda

        sent = [cuda.to_device(np.ascontiguousarray(x)) if isinstance(x, np.ndarray) else x for x in (*inputs, *out)]
        self._on_cuda[-(-count // _CUDA_BLOCK), _CUDA_BLOCK](count, tuple(sent))
        for host, result in zip(out, sent[len(inputs) :], strict=True):
            host[...] = result.copy_to_host()

    @cached_property
    def _on_cpu(self) -> Any:
        return numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")(self._bound(_cpu_launcher))

    @cached_property
    def _on_cuda(self) -> Any:
        from numba import cuda

        return cuda.jit(self._bound(_cuda_launcher, cuda=cuda))

    def _bound(self, launcher: Callable[..., None], **names: Any) -> FunctionType:
        """A copy of `launcher` under the body's name and file, because numba cannot cache a closure."""
        source = self._body.__code__
        code = launcher.__code__.replace(co_filename=source.co_filename, co_firstlineno=source.co_firstlineno)
        bound = FunctionType(code, {"__name__": self._body.__module__, "body": self._body, **names})
        bound.__qualname__ = self._body.__name__ + launcher.__name__
        return bound
