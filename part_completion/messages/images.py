"""Image and CompressedImage messages to pixels."""

from __future__ import annotations

import io
import struct

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from part_completion.messages.fields import BadFrame, Message, bytes_of, check_size, strided
from part_completion.results import Array

_DEPTH_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
_COLOUR_TYPES = {  # channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_PNG, _JPEG = b"\x89PNG", b"\xff\xd8"
_DEPTH_HEADER = struct.Struct("<iff")
_FARTHEST = 1e4  # metres: beyond it a value is a driver's mark for "no return"


def decode_depth(message: Message, scale: float) -> Array:
    """(H, W) float32 metres, 0 where nothing was measured. `scale` is the metres in one step of 16-bit depth."""
    if hasattr(message, "format"):
        values = _compressed_depth(message)
    elif message.encoding in _DEPTH_TYPES:
        values = _raw(message, _DEPTH_TYPES[message.encoding], 1)[..., 0]
    else:
        raise BadFrame("encoding", f"depth is encoded as {message.encoding!r}, not as 16UC1, mono16 or 32FC1")
    if values.dtype.kind == "u":
        return np.where(values == 0xFFFF, 0, values) * np.float32(scale)
    return np.where((values > 0) & (values < _FARTHEST), values, 0).astype(np.float32)


def decode_colour(message: Message) -> Array:
    """(H, W, 3) uint8 RGB."""
    if hasattr(message, "format"):
        # The transport converts to BGR for OpenCV's encoder, so the file itself has true colours.
        return np.asarray(_unpacked(bytes_of(message).tobytes()).convert("RGB"))
    if message.encoding not in _COLOUR_TYPES:
        raise BadFrame("encoding", f"colour is encoded as {message.encoding!r}, not as rgb8, bgr8, mono8 or the like")
    channels, conversion = _COLOUR_TYPES[message.encoding]
    pixels = np.ascontiguousarray(_raw(message, "u1", channels))
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error:
        raise BadFrame("malformed", f"{message.width}x{message.height} is no size for {message.encoding}") from None


def _raw(message: Message, kind: str, channels: int) -> Array:
    check_size(message.width, message.height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    pixel, data = channels * dtype.itemsize, bytes_of(message)
    if message.step < message.width * pixel or len(data) != message.step * message.height:
        layout = f"{message.width}x{message.height} {message.encoding} with a step of {message.step}"
        raise BadFrame("malformed", f"{len(data)} bytes are not {layout}")
    return strided(data, dtype, (message.height, message.width, channels), (message.step, pixel, dtype.itemsize))


def _compressed_depth(message: Message) -> Array:
    """Steps as uint16, or metres as float."""
    data = bytes_of(message).tobytes()
    encoding, _, transport = message.format.partition(";")
    if data.startswith(_JPEG):
        raise BadFrame("encoding", "depth comes as JPEG, which destroys it: use the compressedDepth transport")
    if data.startswith(_PNG):  # the `compressed` transport, which has no header
        return _sixteen_bits(data)
    if transport and "compressedDepth" not in transport:
        raise BadFrame("encoding", f"cannot read depth as {message.format!r}: use the compressedDepth transport")
    if len(data) <= _DEPTH_HEADER.size:
        raise BadFrame("malformed", f"a compressedDepth image has only {len(data)} bytes")
    payload = data[_DEPTH_HEADER.size :]
    values = _rvl(payload) if "rvl" in transport else _sixteen_bits(payload)
    if encoding.strip() in ("16UC1", "mono16"):
        return values
    if encoding.strip() != "32FC1":
        raise BadFrame("encoding", f"compressedDepth holds {encoding!r}, not 16UC1 or 32FC1")
    _, a, b = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(values == 0, 0, a / (values.astype(np.float64) - b))


def _sixteen_bits(data: bytes) -> Array:
    image = _unpacked(data)
    if not image.mode.startswith("I"):
        raise BadFrame("encoding", "compressed depth is not a 16-bit PNG: use the compressedDepth transport")
    return np.asarray(image).astype(np.uint16)


def _unpacked(data: bytes) -> Image.Image:
    """Pillow, because it tells the size before it unpacks, and reports a cut-off file where OpenCV pads it."""
    try:
        reader = PngImagePlugin.PngImageFile if data.startswith(_PNG) else JpegImagePlugin.JpegImageFile
        image = reader(io.BytesIO(data))
        check_size(*image.size)
        image.load()
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise BadFrame("malformed", f"a compressed image is no readable PNG or JPEG ({error})") from None
    return image


def _rvl(data: bytes) -> Array:
    """Wilson's RVL: counts of zero and other pixels, then the others' differences, all in 3-bit digits."""
    if len(data) < 12:
        raise BadFrame("malformed", "an RVL image is cut short")
    width, height = struct.unpack_from("<II", data)
    check_size(width, height)
    words = np.frombuffer(data, "<u4", (len(data) - 8) // 4, 8)
    nibbles = (words[:, None] >> np.arange(28, -1, -4, dtype=np.uint32) & 15).astype(np.int32).ravel()
    first = np.append(True, nibbles[:-1] < 8)
    starts = np.flatnonzero(first)
    place = np.arange(len(nibbles)) - starts[np.cumsum(first) - 1]
    values = np.add.reduceat((nibbles & 7) << 3 * np.minimum(place, 8), starts)
    measured, is_difference = np.zeros(width * height, bool), np.zeros(len(values), bool)
    pixel = at = 0
    while pixel < len(measured) and at + 2 <= len(values):
        zeros, others = values[at : at + 2].tolist()
        measured[pixel + zeros : pixel + zeros + others] = is_difference[at + 2 : at + 2 + others] = True
        pixel, at = pixel + zeros + others, at + 2 + others
    if pixel != len(measured) or at > len(values) or place.max() > 8:
        raise BadFrame("malformed", f"an RVL image does not hold {width}x{height} pixels")
    differences, depth = values[is_difference], np.zeros(len(measured), np.uint16)
    depth[measured] = np.cumsum((differences >> 1) ^ -(differences & 1)).astype(np.uint16)
    return depth.reshape(height, width)
