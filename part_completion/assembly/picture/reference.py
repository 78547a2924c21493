"""The picture of the finished product: cut from its background, and brought to one working size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from part_completion.geometry.kernel import Device, Resident, resident
from part_completion.results import Array, InputError

SIDE = 208  # of the square canvas, in pixels
PIXELS = SIDE * SIDE
MAX_PIXELS = 80_000_000
PRODUCT = 176  # the product's longer side on the canvas
_READ_SIDE = 1024
_SAME_COLOUR = 7  # levels of 255
_3X3 = np.ones((3, 3), np.uint8)


class Canvases(NamedTuple):
    """A reference's images, flat, on a device."""

    outside: Resident
    grey: Resident
    even: Resident


@dataclass(frozen=True, eq=False)
class Reference:
    colour: Array  # (SIDE, SIDE, 3) uint8
    grey: Array  # (SIDE, SIDE) 0 to 1; outside the product, that of its nearest pixel
    outside: Array  # (SIDE, SIDE) signed distance from the outline, in pixels
    centre: Array  # (2,) where the middle of the whole picture, and so the lens's axis, lies on the canvas

    @classmethod
    def load(cls, picture: Path, mask: Path | None = None) -> Reference:
        pixels = _read(picture)
        coverage = pixels[..., 3] / 255 if pixels[..., 3].min() < 128 else None
        if mask is not None:
            drawn = _read(mask)
            if drawn.shape != pixels.shape:
                raise InputError(f"{mask} is not of the same size as {picture.name}")
            coverage = drawn[..., :3].max(axis=2) / max(drawn[..., :3].max(), 1) * (drawn[..., 3] / 255)
        try:
            return cls.of(np.ascontiguousarray(pixels[..., :3]), coverage)
        except InputError as error:
            raise InputError(f"{picture}: {error}") from error

    @classmethod
    def of(cls, colour: Array, coverage: Array | None = None) -> Reference:
        """From (H, W, 3) RGB and, if it is known, the share of each pixel that the product covers."""
        coverage = (_cut_out(colour) if coverage is None else coverage).astype(np.float32)
        rows, columns = np.nonzero(coverage > 0.5)
        if len(rows) < 100:
            raise InputError("no product stands out from the background; add a mask.png that is white on it")
        low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()])
        scale = PRODUCT / (high - low + 1).max()
        shift = (SIDE - 1) / 2 - scale * (low + high) / 2

        def on_canvas(image: Array, zoom: int = 1, border: int = cv2.BORDER_REPLICATE) -> Array:
            blur = 0.35 / (scale * zoom)
            image = cv2.GaussianBlur(image, (0, 0), blur) if blur > 0.4 else image
            warp = np.column_stack([np.eye(2) * scale * zoom, shift * zoom + (zoom - 1) / 2])
            return cv2.warpAffine(image, warp, (SIDE * zoom, SIDE * zoom), borderMode=border)

        fine = (on_canvas(coverage, 3, cv2.BORDER_CONSTANT) > 0.5).astype(np.uint8)
        inward, outward = (cv2.distanceTransform(side, cv2.DIST_L2, 5) for side in (fine, 1 - fine))
        outside = (outward - inward + fine - 0.5)[1::3, 1::3] / 3
        centre = scale * (np.array(coverage.shape[::-1]) - 1) / 2 + shift
        return cls(on_canvas(colour), on_canvas(_unmixed_grey(colour, coverage)), outside.astype(np.float32), centre)

    @cached_property
    def mask(self) -> Array:
        return self.outside < 0

    @cached_property
    def noise(self) -> float:
        """The number of pixels below which a difference means little."""
        return 10 + 0.004 * np.count_nonzero(self.mask)

    @cached_property
    def to_outline(self) -> Array:
        """(SIDE, SIDE, 3): `outside`, and its gradient across and down."""
        return _with_slopes(self.outside)

    @cached_property
    def to_edges(self) -> Array:
        """The same, with the creases within the product counted as outline: a missing part's neighbours end there."""
        creases = cv2.Canny((np.log(self.grey) * 45 + 255).clip(0, 255).astype(np.uint8), 12, 24) > 0
        to_crease = cv2.distanceTransform((~creases | (self.outside > -2)).astype(np.uint8), cv2.DIST_L2, 5)
        return _with_slopes(np.maximum(self.outside, -to_crease - 0.2))

    @cached_property
    def even(self) -> Array:
        """Where the product's shade is the same all around."""
        return self.mask & (cv2.dilate(self.grey, _3X3) < 1.1 * cv2.erode(self.grey, _3X3))

    @cached_property
    def palette(self) -> Array:
        """Some shades, each as often as the picture shows it."""
        shades = self.grey[self.even if self.even.sum() > 0.1 * self.mask.sum() else self.mask]
        return np.quantile(shades, (np.arange(24) + 0.5) / 24)

    @lru_cache(2)  # noqa: B019
    def on(self, device: Device) -> Canvases:
        return Canvases(*(resident(device, each.ravel()) for each in (self.outside, self.grey, self.even)))

    @lru_cache(6)  # noqa: B019
    def shades(self, device: Device, reach: int) -> list[Resident]:
        """Canvases of the darkest and the lightest grey within `reach` pixels, between which an edge may lie."""
        around = np.ones((2 * reach + 1,) * 2, np.uint8)
        return [resident(device, extreme(self.grey, around).ravel()) for extreme in (cv2.erode, cv2.dilate)]


def _with_slopes(field: Array) -> Array:
    return np.dstack([field, *np.gradient(field)[::-1]])


def _read(path: Path) -> Array:
    """(H, W, 4) RGBA, the right way up."""
    from PIL import Image, ImageOps  # a training host lacks it

    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{path} has {image.width} x {image.height} pixels; the limit is {MAX_PIXELS:,}")
            upright = ImageOps.exif_transpose(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable picture: {error}") from error
    if upright.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGBA").reduce(-(-max(upright.size) // _READ_SIDE)))


def _cut_out(colour: Array) -> Array:
    """Coverage. The background is the border's colour and all that it fades into, as it does into a soft shadow."""
    border = np.vstack([colour[0], colour[-1], colour[:, 0], colour[:, -1]])
    smooth = _by_channel(cv2.morphologyEx(colour, cv2.MORPH_GRADIENT, _3X3)).max(axis=0) <= _SAME_COLOUR
    if np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]]).mean() < 0.8:
        raise InputError("the background is not plain; add a mask.png that is white on the product")
    ground, channels = np.median(border, axis=0).astype(np.float32)[:, None, None], _by_channel(colour)
    bare = np.abs(channels - ground).max(axis=0) < _SAME_COLOUR / 2
    tint = np.ptp(channels / np.maximum(ground, 1), axis=0)
    count, regions = cv2.connectedComponents((smooth & (tint < 0.1)).astype(np.uint8), connectivity=4)
    reached = np.bincount(regions[bare], minlength=count) > 0
    reached[0] = False
    background = reached[regions] | bare
    if not background.any():
        return np.zeros(background.shape)
    contrast = _by_channel(cv2.absdiff(colour, colour.reshape(-1, 3).take(_nearest(background), axis=0))).max(axis=0)
    around = np.ones((11, 11), np.uint8)
    ringing = contrast < np.minimum(cv2.dilate(contrast, around) // 4, 4 * _SAME_COLOUR)  # a JPEG's, beside an edge
    background |= ringing & (cv2.dilate(background.astype(np.uint8), around) > 0)
    rim = cv2.dilate(background.astype(np.uint8), _3X3) > 0
    share = contrast / np.maximum(cv2.dilate(contrast, _3X3), 2 * _SAME_COLOUR)
    covered = np.where(rim, share, 1)
    # Drop specks.
    _, pieces, sizes, _ = cv2.connectedComponentsWithStats((covered > 0.2).astype(np.uint8))
    return covered * (sizes[:, cv2.CC_STAT_AREA].take(pieces.astype(int)) > 0.002 * np.count_nonzero(covered))


def _unmixed_grey(colour: Array, coverage: Array) -> Array:
    """Grey with no trace of the background: each pixel takes the nearest that is as fully covered as any around."""
    pure = (coverage > 0.3) & (coverage >= 0.98 * cv2.dilate(coverage, _3X3))
    return (_by_channel(colour).mean(axis=0, dtype=np.float32).take(_nearest(pure)) + 2) / 257


def _by_channel(image: Array) -> Array:
    """(3, H, W). Numpy is ten times slower over a last axis of three."""
    return np.array(cv2.split(image))


def _nearest(mask: Array) -> Array:
    """For each pixel, the flat index of the nearest that is in `mask`."""
    rows, columns = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    return rows * mask.shape[1] + columns
