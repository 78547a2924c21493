"""CameraInfo to a pinhole camera, and images to that camera."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from part_completion.geometry.raster import pixel_rays
from part_completion.messages.fields import BadFrame, Message
from part_completion.results import Array

_RADIAL = ("plumb_bob", "rational_polynomial", "Brown Conrady")
_FISHEYE = ("equidistant", "Kannala Brandt4")


@dataclass(frozen=True)
class Lens:
    """How one camera's images are formed. Hashable, so that the maps are computed once a calibration."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    @classmethod
    def of(cls, info: Message, shape: tuple[int, ...], rectified: bool) -> Lens:
        """The lens of an image of `shape`, by the rules of image_geometry."""
        k, p, d = (np.asarray(getattr(info, n if hasattr(info, n) else n.upper()), float) for n in "kpd")  # ROS 1
        fx, fy, cx, cy = p[[0, 5, 2, 6]] if rectified and p[0] != 0 else k[[0, 4, 2, 5]]
        bin_x, bin_y, roi = max(info.binning_x, 1), max(info.binning_y, 1), info.roi
        width, height = (roi.width or info.width) // bin_x, (roi.height or info.height) // bin_y
        sizes = f"the image is {shape[1]}x{shape[0]} and its CameraInfo describes {width}x{height}"
        if (height, width) != shape[:2]:
            raise BadFrame("calibration", f"{sizes}: calibrate at this size, or set `intrinsics`")
        fx, fy, cx, cy = fx / bin_x, fy / bin_y, (cx - roi.x_offset) / bin_x, (cy - roi.y_offset) / bin_y
        if not (1 < fx < 1e6 and 1 < fy < 1e6 and abs(cx) < 1e5 and abs(cy) < 1e5):
            numbers = f"focal lengths {fx:g}, {fy:g} and centre {cx:g}, {cy:g}"
            raise BadFrame("calibration", f"{sizes}, with {numbers}: calibrate the camera, or set `intrinsics`")
        model = info.distortion_model
        if rectified or not d.any():
            return cls(fx, fy, cx, cy)
        if model not in _RADIAL + _FISHEYE or len(d) > 14 or not (np.abs(d) < 1e6).all():
            raise BadFrame("calibration", f"cannot use distortion {model!r} with {d.tolist()}: use rectified images")
        return cls(fx, fy, cx, cy, tuple(np.pad(d, (0, 14 - len(d))).tolist()), model in _FISHEYE)

    @property
    def intrinsics(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def undistorted(self, image: Array) -> Array:
        """The image that a pinhole camera with `intrinsics` would take. Depths are never blended."""
        if not self.distortion:
            return image
        return cv2.remap(image, *_maps(self, image.shape[1], image.shape[0]), cv2.INTER_NEAREST)


@lru_cache(maxsize=8)
def _maps(lens: Lens, width: int, height: int) -> tuple[Array, Array]:
    module, count = (cv2.fisheye, 4) if lens.fisheye else (cv2, 14)
    distortion = np.array(lens.distortion[:count])
    return module.initUndistortRectifyMap(
        lens.intrinsics, distortion, np.eye(3), lens.intrinsics, (width, height), cv2.CV_32FC1
    )


@lru_cache(maxsize=4)
def _rays(lens: Lens, shape: tuple[int, ...]) -> Array:
    return pixel_rays(lens.intrinsics, shape)


def aligned_colour(depth: Array, depth_lens: Lens, colour: Array, colour_lens: Lens, T_colour_depth: Array) -> Array:
    """The colour of each pixel of an undistorted depth image; grey outside the colour camera's view."""
    colour = colour_lens.undistorted(colour)
    if depth_lens == colour_lens and depth.shape == colour.shape[:2] and np.allclose(T_colour_depth, np.eye(4)):
        return colour
    projection = colour_lens.intrinsics @ T_colour_depth[:3]
    points = cv2.multiply(_rays(depth_lens, depth.shape), cv2.merge([depth] * 3))
    return cv2.remap(
        colour, cv2.perspectiveTransform(points, projection), None, cv2.INTER_NEAREST, borderValue=(170, 170, 170)
    )
