"""PointCloud2 to the depth image that it came from, since only an image tells where space is free."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from scipy.linalg import rq
from scipy.spatial import cKDTree

from part_completion.geometry.poses import rigid, unit, upright
from part_completion.messages.fields import MAX_PIXELS, BadFrame, Message, bytes_of, strided
from part_completion.results import Array, Frame

_FIELD_TYPES = {7: "f4", 8: "f8"}
_FEWEST = 50
_WIDEST = 0.2  # the cosine of the greatest angle from the optical axis
_NOT_A_VIEW = "the cloud was not seen from the origin of its frame: give it in the camera's frame, or use depth images"


def decode_cloud(message: Message) -> tuple[Array, Array | None]:
    """(H, W, 3) points, NaN or zero where there is none, and their uint8 RGB colours."""
    shape, data = (message.height, message.width), bytes_of(message)
    if shape[0] * shape[1] > MAX_PIXELS:
        raise BadFrame("too large", f"a cloud of {shape[1]}x{shape[0]} is past the limit of {MAX_PIXELS:,} points")
    if shape[0] * shape[1] == 0:
        raise BadFrame("no data", "the cloud is empty")
    # Drivers that drop invalid points often leave `row_step` as it was.
    row_step = message.row_step if message.height > 1 else message.width * message.point_step
    fields, order = {field.name: field for field in message.fields}, ">" if message.is_bigendian else "<"
    if not all(axis in fields and fields[axis].datatype in _FIELD_TYPES for axis in "xyz"):
        raise BadFrame("encoding", f"the cloud has no floating-point x, y and z among {list(fields)}")

    def column(name: str, kind: str) -> Array:
        dtype, offset = np.dtype(order + kind), fields[name].offset
        if offset + dtype.itemsize > message.point_step or row_step < message.width * message.point_step:
            raise BadFrame("malformed", f"the cloud's field {name} does not fit its point_step and row_step")
        return strided(data, dtype, shape, (row_step, message.point_step), offset)

    with np.errstate(invalid="ignore"):  # a signalling NaN is no measurement either
        points = np.stack([column(axis, _FIELD_TYPES[fields[axis].datatype]) for axis in "xyz"], axis=-1)
    packed = next((column(name, "u4") for name in ("rgb", "rgba") if name in fields), None)
    return points, None if packed is None else (packed[..., None] >> np.array([16, 8, 0], np.uint32)).astype(np.uint8)


def view_of(points: Array, colours: Array | None) -> Frame:
    """The view of (H, W, 3) points from their frame's origin. Its `world` is that frame, whichever way it faces."""
    with np.errstate(all="ignore"):
        reach = np.abs(points).max(axis=-1)
        valid = (reach > 1e-3) & (reach < 1e4)
    if valid.sum() < _FEWEST:
        raise BadFrame("no data", f"the cloud has only {valid.sum()} valid points")
    seen = points[valid].astype(np.float64)
    turn = _facing(seen)
    local = seen @ turn
    if min(valid.shape) > 1 and (camera := _grid_camera(local, np.argwhere(valid)[:, ::-1])) is not None:
        intrinsics, tilt = camera
        depth = np.zeros(valid.shape, np.float32)
        depth[valid] = local @ tilt[2]
        return Frame(depth, intrinsics, rigid(turn @ tilt.T), colours)
    frame = _projected(local, None if colours is None else colours[valid])
    return replace(frame, T_world_camera=rigid(turn))


def _facing(points: Array) -> Array:
    """The axes of a camera that has all the points before it: an optical frame's or a link's, if they serve."""
    directions = unit(points[:: max(1, len(points) // 5000)])
    middle = unit(directions.mean(axis=0))
    optical, link = np.eye(3), np.array([[0, 0, 1.0], [-1, 0, 0], [0, -1, 0]])
    turn = max(optical, link, key=lambda axes: middle @ axes[:, 2])
    if (directions @ turn[:, 2]).min() < _WIDEST and middle.any():
        turn = upright(middle)
    if np.mean(directions @ turn[:, 2] < _WIDEST) > 0.02:
        raise BadFrame("malformed", _NOT_A_VIEW)
    return turn


def _grid_camera(points: Array, pixels: Array) -> tuple[Array, Array] | None:
    """The intrinsics and rotation of the pinhole camera that puts each point on its pixel, if there is one."""
    if points[:, 2].min() <= 0:
        return None
    step = max(1, len(points) // 500) | 1
    slopes, pixels = points[::step, :2] / points[::step, 2:], pixels[::step].astype(float)
    homography = cv2.findHomography(slopes, pixels)[0]
    if homography is None or not 1 < np.linalg.det(homography) < 1e12:
        return None
    intrinsics, tilt = rq(homography)
    signs = np.sign(np.diag(intrinsics))
    intrinsics, tilt = intrinsics * signs / abs(intrinsics[2, 2]), tilt * signs[:, None]
    intrinsics[0, 1] = 0
    error = cv2.perspectiveTransform(slopes[None], intrinsics @ tilt)[0] - pixels
    return (intrinsics, tilt) if np.abs(error).max() < 0.5 else None


def _projected(points: Array, colours: Array | None) -> Frame:
    """A z-buffer at the points' own spacing."""
    ahead = np.flatnonzero(points[:, 2] > _WIDEST * np.linalg.norm(points, axis=1))
    ahead = ahead[np.argsort(-points[ahead, 2], kind="stable")]
    slopes, ranges = points[ahead, :2] / points[ahead, 2:], points[ahead, 2]
    low, span = slopes.min(axis=0), np.ptp(slopes, axis=0)
    pitch = np.maximum(_lattice(slopes - low) or 1.25 * _spacing(slopes), np.maximum(span, 1e-3) / 4000)
    u, v = np.rint((slopes - low) / pitch).astype(int).T
    depth = np.zeros((v.max() + 1, u.max() + 1), np.float32)
    depth[v, u] = ranges
    if np.mean(ranges > 1.1 * depth[v, u]) > 0.15:  # hidden behind others
        raise BadFrame("malformed", _NOT_A_VIEW)
    image = None
    if colours is not None:
        image = np.zeros((*depth.shape, 3), np.uint8)
        image[v, u] = colours[ahead]
    (fx, fy), (cx, cy) = np.broadcast_to(1 / pitch, 2), -low / pitch
    return Frame(depth, np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), colour=image)


def _lattice(slopes: Array) -> list[float] | None:
    """The pitch of the pixels along each axis, if the points are an image's with the invalid ones left out."""
    pitches = []
    for values in slopes.T:
        gaps = np.diff(np.sort(values))
        gaps = gaps[gaps > 2e-5]
        if len(gaps) == 0:
            return None
        pitch = values.max() / np.rint(gaps / np.quantile(gaps, 0.25)).sum()
        if np.abs(values / pitch - np.rint(values / pitch)).max() > 0.2:
            return None
        pitches.append(pitch)
    return pitches


def _spacing(slopes: Array) -> float:
    """The side of the square that a typical point has to itself."""
    distances = cKDTree(slopes, balanced_tree=False).query(slopes[:: max(1, len(slopes) // 500)], [13])[0]
    return float(np.median(distances)) / 2
