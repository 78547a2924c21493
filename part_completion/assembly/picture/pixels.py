"""Filters and picks on images that stay on the device. The canvas is flat there, row after row."""

from __future__ import annotations

import numpy as np

from part_completion.assembly.picture.reference import PIXELS, SIDE
from part_completion.geometry.kernel import Device, Kernel, Resident, Rows, fetched, zeros
from part_completion.results import Array

_JITTER = 0.618034  # so that picks do not line up in one column of a regular shape


def window(first: int, last: int) -> Rows:
    """The offsets of the pixels from `first` to `last`, across and down."""
    return tuple(row * SIDE + column for row in range(first, last + 1) for column in range(first, last + 1))


_3X3 = window(-1, 1)


def as_image(canvas: Resident) -> Array:
    """(SIDE, SIDE) or (SIDE, SIDE, channels), in the host's memory."""
    return fetched(canvas).reshape(SIDE, SIDE, *canvas.shape[1:])


def dilated(device: Device, image: Resident, offsets: Rows = _3X3) -> Resident:
    return _filtered(device, _extreme, image, offsets, np.float32(1))


def eroded(device: Device, image: Resident) -> Resident:
    return _filtered(device, _extreme, image, _3X3, np.float32(-1))


def blurred(device: Device, image: Resident, weights: Array, side: int = SIDE) -> Resident:
    """Across, and then down. The image may be several canvases, one under another."""
    reach, taps = len(weights) // 2, tuple(weights.astype(np.float32))
    for step in (1, side):
        image = _filtered(device, _weigh, image, tuple(range(-reach * step, reach * step + 1, step)), taps)
    return image


def _filtered(device: Device, kernel: Kernel, image: Resident, offsets: Rows, by: object) -> Resident:
    """Of float32. Rows run into each other, and the first and last stay 0: the product has a margin."""
    result = zeros(device, len(image), np.float32)
    kernel(device, len(image) + offsets[0] - offsets[-1], image, offsets, by, out=(result,))
    return result


def picked(
    device: Device, images: Resident, count: int, above: float = 0, outline: bool = False
) -> tuple[Resident, Resident]:
    """(B, count) flat indices, spread evenly over where (B, H, W) images are `above` a value, or over its outline.

    Then (B,) the number of pixels that they are picked from.
    """
    return _spread(device, *_marked(device, images, above, outline), count)


def listed(device: Device, canvas: Resident, above: float) -> Resident:
    """The indices of all the pixels that are `above` a value."""
    marks, counts = _marked(device, canvas.reshape(1, SIDE, SIDE), above, False)
    return _spread(device, marks, counts, int(fetched(counts).sum()))[0][0]


def taken(device: Device, images: Resident, picks: Resident) -> Array:
    """(B, count, channels) in the host's memory, from (B, pixels, channels) images, or from one for all."""
    values = zeros(device, (*picks.shape, images.shape[2]), images.dtype)
    _take(device, picks.size, images, picks, out=(values,))
    return fetched(values)


def _marked(device: Device, images: Resident, above: float, outline: bool) -> tuple[Resident, Resident]:
    marks, counts = zeros(device, images.shape, np.uint8), zeros(device, images.shape[:2], np.int32)
    _mark_row(device, counts.size, images, images.dtype.type(above), outline, out=(marks, counts))
    return marks, counts


def _spread(device: Device, marks: Resident, counts: Resident, count: int) -> tuple[Resident, Resident]:
    picks, totals = zeros(device, (len(marks), count), np.int32), zeros(device, len(marks), np.int32)
    _pick_in_row(device, counts.size, marks, counts, out=(picks, totals))
    return picks, totals


@Kernel.light(4 * PIXELS)
def _extreme(i: int, image: Array, offsets: Rows, sign: float, result: Array) -> None:
    """An unsigned index needs no wrap-around test, without which the compiler takes many pixels at once."""
    most = sign * image[i]
    for offset in offsets:
        most = max(most, sign * image[np.uint64(i + offset - offsets[0])])
    result[np.uint64(i - offsets[0])] = sign * most


@Kernel.light(4 * PIXELS)
def _weigh(i: int, image: Array, offsets: Rows, weights: Rows, result: Array) -> None:
    total = np.float32(0)
    for k in range(len(offsets)):
        total += weights[k] * image[np.uint64(i + offsets[k] - offsets[0])]
    result[np.uint64(i - offsets[0])] = total


@Kernel.light(5000)
def _mark_row(i: int, images: Array, above: float, outline: bool, marks: Array, counts: Array) -> None:
    index, row, count = i // images.shape[1], i % images.shape[1], 0
    here, marked = images[index, row], marks[index, row]
    for column in range(here.shape[0]):
        marked[column] = here[column] > above
    if outline and 0 < row < images.shape[1] - 1:
        over, under = images[index, row - 1], images[index, row + 1]
        for left in range(here.shape[0] - 2):
            marked[left + 1] &= min(here[left], here[left + 2], over[left + 1], under[left + 1]) <= above
    for column in range(here.shape[0]):
        count += marked[column]
    counts[index, row] = count


@Kernel.light(5000)
def _pick_in_row(i: int, marks: Array, counts: Array, picks: Array, totals: Array) -> None:
    index, row, count, before, total = i // marks.shape[1], i % marks.shape[1], picks.shape[1], 0, 0
    if counts[index, row] == 0:
        return
    for other in range(marks.shape[1]):
        before, total = before + counts[index, other] * (other < row), total + counts[index, other]
    if before == 0:
        totals[index] = total
    column, passed = -1, before
    for k in range(max(before * count // total - 1, 0), count):
        rank = int((k + k * _JITTER - int(k * _JITTER)) * total / count)
        if rank >= before + counts[index, row]:
            return
        if rank >= before:
            while passed <= rank:
                column += 1
                passed += int(marks[index, row, np.uint64(column)])
            picks[index, k] = row * marks.shape[2] + column


@Kernel.light(10**6)
def _take(i: int, images: Array, picks: Array, values: Array) -> None:
    index, k = i // picks.shape[1], i % picks.shape[1]
    for channel in range(images.shape[2]):
        values[index, k, channel] = images[min(index, images.shape[0] - 1), picks[index, k], channel]
