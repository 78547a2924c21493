"""Fields that many messages share. A message is anything with the right fields: rclpy's, or one from a bag."""

from __future__ import annotations

from typing import Any

import numpy as np

from part_completion.results import Array

Message = Any
SECOND = 1_000_000_000
MAX_PIXELS = 4096 * 4096  # of an image, or points in a cloud message


class BadFrame(Exception):
    """A frame cannot be used. `cause` is what it is counted under; the message says what to fix."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def stamp_of(message: Message) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def frame_of(message: Message) -> str:
    return str(message.header.frame_id).lstrip("/")


def bytes_of(message: Message) -> Array:
    return np.frombuffer(message.data, np.uint8)


def check_size(width: int, height: int) -> None:
    if width * height == 0:
        raise BadFrame("no data", f"the size is {width}x{height}")
    if width * height > MAX_PIXELS or max(width, height) > 16384:
        raise BadFrame("too large", f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels, 16,384 a side")


def strided(data: Array, dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...], offset: int = 0) -> Array:
    """A view of a message's bytes."""
    try:
        return np.ndarray(shape, dtype, data, offset, strides)
    except (TypeError, ValueError):
        raise BadFrame("malformed", f"{len(data)} bytes are too few for {shape[0]} rows of {strides[0]}") from None
