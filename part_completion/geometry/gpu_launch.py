"""Launches a kernel that numba has compiled on CuPy's arrays.

A search makes thousands of small launches, and numba's own arrays and launcher spend several times as long in Python
as those take on the GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cupy
import numpy as np
from cuda.core import LaunchConfig, Stream, launch
from numba import cuda, typeof, types

_BLOCK = 32  # one warp, so that even a launch of a few hundred indices spreads over many multiprocessors


class GpuLaunch:
    """Of `launcher(count, arguments)`, compiled once for each kind of arguments and cached on disk."""

    def __init__(self, launcher: Callable[..., None]) -> None:
        self._dispatcher, self._stream = cuda.jit(launcher, cache=True), Stream.from_handle(0)
        self._compiled: dict[object, Any] = {}

    def __call__(self, count: int, arguments: tuple[Any, ...]) -> None:
        cupy.cuda.Device().use()  # a new thread has no context yet
        words: list[Any] = [int(count)]
        kinds = _flatten(arguments, words)
        if kinds not in self._compiled:
            compiled = self._dispatcher.compile((types.int64, _numba_type(arguments)))
            self._compiled[kinds] = compiled.library.get_cufunc().kernel
        launch(self._stream, _grid(-(-int(count) // _BLOCK)), self._compiled[kinds], *words)


@lru_cache(4096)
def _grid(blocks: int) -> LaunchConfig:
    return LaunchConfig(grid=blocks, block=_BLOCK)


def _flatten(value: Any, words: list[Any]) -> object:
    """Append `value` to `words` as numba's calling convention has it, and return what decides its type."""
    if isinstance(value, cupy.ndarray):
        assert value.flags.c_contiguous
        words += 0, 0, value.size, value.itemsize, value.data.ptr, *value.shape, *value.strides
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return tuple([_flatten(each, words) for each in value])
    words.append(value)
    return type(value)


def _numba_type(value: Any) -> Any:
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([*map(_numba_type, value)])
    return typeof(np.empty((1,) * value.ndim, value.dtype) if isinstance(value, cupy.ndarray) else value)
