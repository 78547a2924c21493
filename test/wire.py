"""A small scene whose depth and colour are known exactly, and the messages in which drivers send it."""

import struct
from contextlib import ExitStack

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from scipy.spatial.transform import Rotation

from part_completion.geometry.poses import rigid, transform
from part_completion.geometry.raster import pixel_rays
from part_completion.messages.storage import typestore

SHAPE = (60, 80)
K = np.array([[70.0, 0, 41.0], [0, 72.0, 28.5], [0, 0, 1]])
START, MS = 1_700_000_000 * 10**9, 10**6
OPTICAL = "camera_optical"
DEPTH, COLOUR = "/camera/depth/image_raw", "/camera/color/image_raw"
DEPTH_INFO, COLOUR_INFO = "/camera/depth/camera_info", "/camera/color/camera_info"
T_WORLD_CAMERA = rigid(Rotation.from_euler("xyz", [-2.0, 0.1, 0.5]).as_matrix(), [0.4, -0.2, 1.1])
_NORMAL, _OFFSET = np.array([0.3, -0.2, 1.0]), 1.5  # a slanted wall, in the depth camera's frame


def wall(rays=None, T_camera_other=None):
    """Depth along `rays`, and colour: red and green rise with x and y on the wall."""
    rays = pixel_rays(K, SHAPE) if rays is None else rays
    pose = np.eye(4) if T_camera_other is None else T_camera_other
    depth = (_OFFSET - _NORMAL @ pose[:3, 3]) / (rays @ pose[:3, :3].T @ _NORMAL)
    x, y, _ = np.moveaxis(transform(pose, rays * depth[..., None]), -1, 0)
    return depth.astype(np.float32), np.dstack([128 + 80 * x, 128 + 80 * y, 0 * x + 30]).clip(0, 255).astype(np.uint8)


METRES, RGB = wall()
MILLIMETRES = np.rint(METRES * 1000).astype(np.uint16)


def points_of(frame):
    """In the world."""
    points = pixel_rays(frame.intrinsics, frame.depth.shape) * frame.depth[..., None]
    return transform(frame.T_world_camera, points[frame.depth > 0])


def make(kind, *fields):
    return typestore().types[kind.replace("/", "/msg/")](*fields)


def header(stamp=START, frame=OPTICAL):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def image(pixels, encoding, padding=0, big_endian=False, **stamped):
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=77)
    layout = *pixels.shape[:2], encoding, int(big_endian), rows.shape[1]
    return make("sensor_msgs/Image", header(**stamped), *layout, rows.ravel())


def compressed(form, data, **stamped):
    return make("sensor_msgs/CompressedImage", header(**stamped), form, np.frombuffer(data, np.uint8))


def encoded(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def rvl(steps):
    """As compressed_depth_image_transport writes it."""
    flat, numbers, previous, at = steps.ravel().tolist(), [], 0, 0
    while at < len(flat):
        start = next((i for i in range(at, len(flat)) if flat[i]), len(flat))
        end = next((i for i in range(start, len(flat)) if not flat[i]), len(flat))
        numbers += [start - at, end - start]
        for value in flat[start:end]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        at = end
    digits = ""
    for number in numbers:
        *low, high = reversed(f"{number:o}")
        digits += "".join(f"{int(digit) + 8:x}" for digit in low) + high
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *steps.shape[::-1], *words)


def compressed_depth(encoding, codec, metres=METRES):
    a, b = (10100.0, -1009.0) if encoding == "32FC1" else (np.nan, 1e30)
    steps = np.where(metres > 0, a / np.maximum(metres, 1e-3) + b, 0) if encoding == "32FC1" else metres * 1000
    steps = np.rint(steps).astype(np.uint16)
    payload = rvl(steps) if codec == "rvl" else encoded(".png", steps)
    return compressed(f"{encoding}; compressedDepth {codec}".strip(), struct.pack("<iff", 0, a, b) + payload)


def info(k=K, shape=SHAPE, model="plumb_bob", d=(0,) * 5, p=None, binning=0, roi=(0, 0, 0, 0), **stamped):
    matrices = np.array(d, float), k.ravel(), np.eye(3).ravel(), np.c_[k if p is None else p, np.zeros(3)].ravel()
    region = make("sensor_msgs/RegionOfInterest", *roi, False)
    return make("sensor_msgs/CameraInfo", header(**stamped), *shape, model, *matrices, binning, binning, region)


def cloud(points, colours, point_step=16, padding=0, kind="<f4", **stamped):
    """Of (H, W, 3) points. `rgb` comes first, so that the offsets are not the usual ones."""
    size, names = np.dtype(kind).itemsize, ["rgb", "x", "y", "z"]
    offsets, formats = [0, 4, 4 + size, 4 + 2 * size], [kind[0] + "u4", kind, kind, kind]
    records = np.zeros(
        points.shape[:2], {"names": names, "formats": formats, "offsets": offsets, "itemsize": point_step}
    )
    records["x"], records["y"], records["z"] = np.moveaxis(points, -1, 0)
    records["rgb"] = colours.astype(np.uint32) @ [1 << 16, 1 << 8, 1]
    rows = np.pad(records.view(np.uint8), ((0, 0), (0, padding)))
    types = [7] + [7 if size == 4 else 8] * 3
    fields = [make("sensor_msgs/PointField", *field, 1) for field in zip(names, offsets, types, strict=True)]
    layout = *records.shape, fields, kind[0] == ">", point_step, rows.shape[1]
    return make("sensor_msgs/PointCloud2", header(**stamped), *layout, rows.ravel(), False)


def tf(parent="world", child=OPTICAL, pose=T_WORLD_CAMERA, stamp=START):
    turn = make("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
    moved = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", *pose[:3, 3]), turn)
    return make("tf2_msgs/TFMessage", [make("geometry_msgs/TransformStamped", header(stamp, parent), child, moved)])


def capture(**changes):
    """One frame's (topic, message) pairs. Name a role to replace its message, or its pair; None leaves it out."""
    usual = {
        "tf": ("/tf", tf()),
        "depth_info": (DEPTH_INFO, info()),
        "colour_info": (COLOUR_INFO, info()),
        "colour": (COLOUR, image(RGB, "rgb8")),
        "depth": (DEPTH, image(MILLIMETRES, "16UC1")),
    }
    pairs = usual | {role: new if isinstance(new, tuple) else (usual[role][0], new) for role, new in changes.items()}
    return [pair for pair in pairs.values() if pair[1] is not None]


def filmed(frames, camera="/camera", optical=OPTICAL):
    """The (topic, message, time) triples of Frames."""
    for frame in frames:
        stamped = {"stamp": frame.stamp, "frame": optical}
        yield "/tf", tf("world", optical, frame.T_world_camera, frame.stamp), frame.stamp
        yield f"{camera}/depth/camera_info", info(frame.intrinsics, frame.depth.shape, **stamped), frame.stamp
        yield f"{camera}/depth/image_raw", image(frame.depth, "32FC1", **stamped), frame.stamp


def write_bag(path, messages, storage="MCAP", compression=None):
    """`messages` are (topic, message) or (topic, message, time of recording). A `.bag` path gives ROS 1."""
    ros1, connections = path.suffix == ".bag", {}
    store = typestore(ros1)
    writer = (
        rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    )
    if compression and ros1:
        writer.set_compression(writer.CompressionFormat[compression])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with ExitStack() as stack:
        stack.enter_context(writer)
        for topic, message, time in ((*each, START)[:3] for each in messages):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = typestore().serialize_cdr(message, kind)
            writer.write(connections[topic], time, typestore().cdr_to_ros1(data, kind) if ros1 else data)
    return path
