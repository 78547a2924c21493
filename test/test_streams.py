"""One scene, sent in each way that drivers send it, through a bag and over DDS."""

import itertools
import time

import cv2
import numpy as np
import pytest
import wire
from wire import (
    COLOUR,
    DEPTH,
    METRES,
    MILLIMETRES,
    MS,
    OPTICAL,
    RGB,
    SHAPE,
    START,
    T_WORLD_CAMERA,
    K,
    capture,
    image,
    info,
)

from part_completion.geometry.poses import inverse, rigid, transform
from part_completion.geometry.raster import pixel_rays
from part_completion.messages import calibration
from part_completion.messages.bags import BagFrames
from part_completion.messages.discovery import PRESETS
from part_completion.messages.storage import typestore
from part_completion.messages.stream import FrameStream
from part_completion.results import InputError
from part_completion.settings import Settings

ROBOTS = itertools.count()
POINTS = pixel_rays(K, SHAPE) * METRES[..., None]
T_LINK_OPTICAL = rigid([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def from_bag(messages, settings, tmp_path):
    bag = BagFrames(wire.write_bag(tmp_path / f"bag_{next(ROBOTS)}", messages), settings)
    try:
        return list(bag), bag.stream
    except InputError:
        return [], bag.stream


def over_dds(messages, settings):
    """Through the node's own subscriptions, on latched topics in a namespace of their own."""
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.node import Node
    from rclpy.qos import DurabilityPolicy, QoSProfile

    from part_completion.ros.inputs import Inputs
    from part_completion.ros.interfaces import message_class

    robot = f"/robot_{next(ROBOTS)}"
    remaps = ["--ros-args", "-r", f"/tf:={robot}/tf", "-r", f"/tf_static:={robot}/tf_static"]
    node = Node("test", namespace=robot, cli_args=remaps, start_parameter_services=False, enable_rosout=False)
    executor, stream, heard = SingleThreadedExecutor(), FrameStream(settings), []
    executor.add_node(node)
    inputs = Inputs(node, settings, stream, lambda: heard.append(1))
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    publishers = {
        t: node.create_publisher(message_class(m.__msgtype__), robot + t, latched) for t, m in dict(messages).items()
    }
    inputs.follow_graph()
    for topic, message in messages:
        publishers[topic].publish(bytes(typestore().serialize_cdr(message, message.__msgtype__)))
    expected = sum(robot + topic in stream.topics or topic.startswith("/tf") for topic, _ in messages)
    deadline = time.monotonic() + 20
    while len(heard) < expected and time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.1)
    executor.shutdown()
    node.destroy_node()
    return stream.take(time.monotonic_ns() + 10**10), stream


@pytest.fixture(params=["bag", "live"])
def send(request, tmp_path):
    """Gives the frames that came of the messages, and the stream."""
    if request.param == "bag":
        return lambda messages, **settings: from_bag(messages, Settings(**settings), tmp_path)
    request.getfixturevalue("ros")
    return lambda messages, **settings: over_dds(messages, Settings(**settings))


def assert_is_the_wall(frame, metres=1e-3, shades=0, share=1.0, pose=T_WORLD_CAMERA):
    """Each measured point lies on the wall, and has the wall's colour there."""
    points = transform(inverse(pose), wire.points_of(frame))
    depth, colour = wire.wall((points / points[:, 2:])[None])
    assert len(points) >= share * METRES.size
    assert np.abs(points[:, 2] - depth).max() < metres
    if shades is not None:
        assert np.abs(frame.colour[frame.depth > 0].astype(int) - colour[0]).max() <= shades + 1


def with_alpha(pixels):
    return np.dstack([pixels, np.full(SHAPE, 9, np.uint8)])


WAYS = {
    "16UC1": {},
    "mono16": {"depth": image(MILLIMETRES, "mono16")},
    "32FC1": {"depth": image(METRES, "32FC1")},
    "padded rows": {"depth": image(MILLIMETRES, "16UC1", padding=3), "colour": image(RGB, "rgb8", padding=5)},
    "big-endian steps": {"depth": image(MILLIMETRES, "16UC1", big_endian=True)},
    "big-endian metres": {"depth": image(METRES, "32FC1", padding=4, big_endian=True)},
    "endian flag on bytes": {"colour": image(RGB, "rgb8", big_endian=True)},
    "bgr8": {"colour": image(RGB[..., ::-1], "bgr8")},
    "rgba8": {"colour": image(with_alpha(RGB), "rgba8")},
    "bgra8": {"colour": image(with_alpha(RGB[..., ::-1]), "bgra8")},
    "PNG colour": {
        "colour": (
            f"{COLOUR}/compressed",
            wire.compressed("rgb8; png compressed bgr8", wire.encoded(".png", RGB[..., ::-1])),
        )
    },
    "PNG depth": {
        "depth": (f"{DEPTH}/compressed", wire.compressed("16UC1; png compressed ", wire.encoded(".png", MILLIMETRES)))
    },
    **{
        f"compressedDepth {encoding} {codec}": {
            "depth": (f"{DEPTH}/compressedDepth", wire.compressed_depth(encoding, codec))
        }
        for encoding in ("16UC1", "32FC1")
        for codec in ("", "png", "rvl")
    },
    "CameraInfo with other stamps": {"depth_info": info(stamp=5), "colour_info": info(stamp=START * 11 // 10)},
    "colour 12 ms late": {"colour": image(RGB, "rgb8", stamp=START + 12 * MS)},
    "colour 12 ms early": {"colour": image(RGB, "rgb8", stamp=START - 12 * MS)},
    "no colour CameraInfo": {"colour_info": None},
    "leading slashes": {"tf": wire.tf("/world", f"/{OPTICAL}"), "depth": image(METRES, "32FC1", frame=f"/{OPTICAL}")},
    "static TF": {"tf": ("/tf_static", wire.tf(stamp=0))},
    "binning": {"depth_info": info(K * [[2], [2], [1]], (120, 160), binning=2)},
    "a region": {"depth_info": info(K + [[0, 0, 7], [0, 0, 9], [0, 0, 0]], (99, 99), binning=1, roi=(7, 9, 60, 80))},
    "a binned region": {
        "depth_info": info(
            K * [[2], [2], [1]] + [[0, 0, 30], [0, 0, 8], [0, 0, 0]], (200, 300), binning=2, roi=(30, 8, 120, 160)
        )
    },
    "rectified": {
        "depth": ("/camera/depth/image_rect", image(METRES, "32FC1")),
        "depth_info": info(K * [[1.2], [1.2], [1]], d=[0.3, 0, 0, 0, 0], p=K),
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_sending_gives_the_same_frame(send, way):
    [frame], stream = send(capture(**WAYS[way]))
    np.testing.assert_allclose(frame.depth, METRES, atol=6e-4)
    np.testing.assert_allclose(frame.intrinsics, K)
    np.testing.assert_allclose(frame.T_world_camera, T_WORLD_CAMERA, atol=1e-9)
    np.testing.assert_array_equal(frame.colour, RGB)
    assert (frame.stamp, frame.world, frame.camera, frame.posed) == (START, "world", OPTICAL, True)
    assert frame.depth.dtype == np.float32 and not stream.drops


def test_grey_jpeg_absent_or_broken_colour_leaves_the_geometry_alone(send):
    jpeg = wire.compressed("rgb8; jpeg compressed bgr8", wire.encoded(".jpg", RGB[..., ::-1]))
    colours = [image(RGB[..., 0], "mono8"), (f"{COLOUR}/compressed", jpeg), None, image(RGB, "nv77")]
    frames = [send(capture(colour=colour))[0][0] for colour in colours]
    for frame in frames:
        assert_is_the_wall(frame, shades=None)
    np.testing.assert_array_equal(frames[0].colour, RGB[..., [0, 0, 0]])
    np.testing.assert_allclose(frames[1].colour.astype(int), RGB, atol=6)
    assert frames[2].colour is None and frames[3].colour is None


@pytest.mark.parametrize(
    ("pixels", "encoding", "marks"),
    [(MILLIMETRES, "16UC1", [0, 65535]), (METRES, "32FC1", [0, np.nan, np.inf, -np.inf, -1.5])],
)
def test_invalid_depths_are_no_measurement(send, pixels, encoding, marks):
    pixels = pixels.copy()
    pixels[7, : len(marks)] = marks
    [frame], _ = send(capture(depth=image(pixels, encoding)))
    assert np.argwhere(frame.depth == 0).tolist() == [[7, column] for column in range(len(marks))]


@pytest.mark.parametrize("form", [*itertools.product(["16UC1", "32FC1"], ["png", "rvl"])])
def test_compressed_depth_keeps_its_holes(send, form):
    metres = np.where(np.random.default_rng(0).random(SHAPE) < 0.3, 0, METRES)
    [frame], _ = send(capture(depth=(f"{DEPTH}/compressedDepth", wire.compressed_depth(*form, metres))))
    np.testing.assert_allclose(frame.depth, metres, atol=6e-4)


JPEG_DEPTH = wire.compressed("16UC1; jpeg compressed ", wire.encoded(".jpg", RGB[..., 0]))
REFUSALS = {
    "all invalid": ({"depth": image(METRES * np.nan, "32FC1")}, "no data", ["no pixel"]),
    "millimetres as floats": ({"depth": image(METRES * 1000, "32FC1")}, "implausible", ["median depth is 15"]),
    "metres as steps": ({"depth": image(MILLIMETRES // 1000, "16UC1")}, "implausible", ["0.001 m", "depth_scale"]),
    "JPEG depth": ({"depth": (f"{DEPTH}/compressed", JPEG_DEPTH)}, "encoding", ["JPEG", "compressedDepth"]),
    "colour as depth": ({"depth": image(RGB, "rgb8")}, "encoding", ["'rgb8'"]),
    "another size": ({"depth_info": info(shape=(480, 640))}, "calibration", ["80x60", "640x480"]),
    "zero focal length": ({"depth_info": info(K * 0)}, "calibration", ["80x60", "focal lengths 0, 0"]),
    "unknown distortion": ({"depth_info": info(model="omni", d=[0.1])}, "calibration", ["'omni'"]),
    "no CameraInfo": ({"depth_info": None}, "calibration", [wire.DEPTH_INFO, "`intrinsics`"]),
    "stamps minutes from TF": ({"tf": wire.tf(stamp=START - 180_000 * MS)}, "tf", ["180.000 s after", "clocks"]),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_a_bad_frame_is_dropped_and_counted_with_its_cause(send, fault):
    changes, cause, words = REFUSALS[fault]
    frames, stream = send(capture(**changes))
    assert frames == [] and stream.drops == {cause: 1}
    assert all(word in stream.problem for word in words), stream.problem


def test_a_missing_link_names_both_frames_and_nothing_stands_in(send):
    frames, stream = send(capture(), target_frame="map")
    assert frames == [] and f"no TF joins 'map' and '{OPTICAL}'" in stream.problem


def test_with_no_tf_the_cameras_frame_serves(send):
    [frame], _ = send(capture(tf=None))
    assert (frame.world, frame.posed) == (OPTICAL, False)
    np.testing.assert_array_equal(frame.T_world_camera, np.eye(4))


def test_a_fixed_and_a_wrist_camera_are_each_posed_at_their_own_stamps(send):
    messages = [("/tf_static", wire.tf("world", "fixed"))]
    for name in ("fixed", "wrist"):
        messages += [
            (f"/{name}/depth/camera_info", info()),
            (f"/{name}/depth/image", image(METRES, "32FC1", frame=name)),
        ]
    messages += [("/tf", wire.tf("world", "wrist", rigid(None, (ms / 1e4, 0, 0)), START + ms * MS)) for ms in (-10, 30)]
    frames, _ = send(messages, camera="fixed/depth/image,wrist/depth/image")
    assert [frame.camera for frame in frames] == ["fixed", "wrist"]
    np.testing.assert_allclose([frame.T_world_camera for frame in frames], [T_WORLD_CAMERA, np.eye(4)], atol=1e-9)


def test_settings_stand_in_for_calibration_and_units(send):
    messages = capture(depth_info=None, depth=image(np.rint(METRES * 1e4).astype(np.uint16), "16UC1"))
    [frame], _ = send(messages, intrinsics="70 72 41 28.5", depth_scale=1e-4)
    assert_is_the_wall(frame, metres=1e-4)


def test_a_link_frame_on_images_is_overridden_and_never_guessed(send):
    links = [("/tf_static", wire.tf("link", OPTICAL, T_LINK_OPTICAL))]
    stamped = {"depth": image(METRES, "32FC1", frame="link"), "colour": image(RGB, "rgb8", frame="link")}
    messages = links + capture(tf=wire.tf("world", "link", T_WORLD_CAMERA @ inverse(T_LINK_OPTICAL)), **stamped)
    assert_is_the_wall(send(messages, optical_frame=OPTICAL)[0][0])
    np.testing.assert_allclose(send(messages)[0][0].T_world_camera @ T_LINK_OPTICAL, T_WORLD_CAMERA, atol=1e-9)


def test_unaligned_colour_goes_through_its_own_intrinsics_and_tf(send):
    k, shape = np.array([[110.0, 0, 80], [0, 110, 60], [0, 0, 1]]), (120, 160)
    pose = rigid(cv2.Rodrigues(np.array([0.02, -0.04, 0.05]))[0], [0.08, 0, 0.01])
    colour = image(wire.wall(pixel_rays(k, shape), pose)[1], "rgb8", frame="rgb")
    link = "/tf_static", wire.tf(OPTICAL, "rgb", pose)
    [frame], _ = send([link, *capture(colour=colour, colour_info=info(k, shape, frame="rgb"))])
    assert_is_the_wall(frame, shades=1)


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", [0.25, -0.1, 0.01, -0.01, 0.02]),
        ("rational_polynomial", [0.5, -0.2, 0.002, 0.001, 0.1, 0.2, -0.1, 0.05]),
        ("equidistant", [0.05, 0.02, -0.01, 0.004]),
    ],
)
def test_raw_images_are_undistorted_with_maps_made_once(send, model, d):
    pixels = np.dstack(np.meshgrid(*map(np.arange, SHAPE[::-1]))).reshape(-1, 1, 2).astype(float)
    slopes = (cv2.fisheye if model == "equidistant" else cv2).undistortPoints(pixels, K, np.array(d))
    depth, colour = wire.wall(np.dstack([slopes.reshape(*SHAPE, 2), np.ones(SHAPE)]))
    assert np.abs(depth - METRES).max() > 0.03
    lens = info(model=model, d=d, p=K * [[2], [2], [1]])
    calibration._maps.cache_clear()
    [frame], _ = send(
        capture(depth=image(depth, "32FC1"), colour=image(colour, "rgb8"), depth_info=lens, colour_info=lens)
    )
    assert_is_the_wall(frame, metres=0.015, shades=2, share=0.8)  # half a pixel of this coarse image
    assert calibration._maps.cache_info().misses == 1


HOLES = np.random.default_rng(1).random(SHAPE) < 0.2
SHUFFLED = np.random.default_rng(2).permutation(np.flatnonzero(~HOLES))


@pytest.mark.parametrize("axes", ["optical", "link"])
@pytest.mark.parametrize("organised", [True, False])
@pytest.mark.parametrize("layout", [{}, {"point_step": 19, "padding": 5}, {"point_step": 32, "kind": ">f8"}])
def test_a_cloud_stands_in_for_images(send, axes, organised, layout):
    T_cloud_camera = T_LINK_OPTICAL if axes == "link" else np.eye(4)
    points, colours = np.where(HOLES[..., None], np.nan, transform(T_cloud_camera, POINTS)), RGB
    if not organised:
        points, colours = (each.reshape(-1, 3)[None, SHUFFLED] for each in (points, colours))
    link = wire.tf(pose=T_WORLD_CAMERA @ inverse(T_cloud_camera))
    [frame], _ = send([("/tf", link), ("/camera/points", wire.cloud(points, colours, **layout))])
    np.testing.assert_allclose(frame.depth, np.where(HOLES, 0, METRES), atol=1e-4)
    np.testing.assert_allclose(frame.intrinsics, K, atol=1e-2)
    assert_is_the_wall(frame, share=0.75)


def test_a_cloud_on_no_grid_is_projected_and_one_seen_from_elsewhere_is_refused(send):
    rays = np.dstack([np.random.default_rng(0).uniform(-0.4, 0.4, (1, 20000, 2)), np.ones((1, 20000))])
    depth, colours = wire.wall(rays)
    points = rays * depth[..., None]
    [frame], _ = send([("/tf", wire.tf()), ("/points", wire.cloud(points, colours))])
    assert_is_the_wall(frame, metres=0.005, shades=1)
    frames, stream = send([("/points", wire.cloud(points - [0, 0, 1.5], colours))])
    assert frames == [] and "camera's frame" in stream.problem


INFOS = {
    "realsense": ["/camera/camera/depth/camera_info", "/camera/camera/color/camera_info"],
    "orbbec": ["/camera/depth/camera_info", "/camera/color/camera_info"],
    "zed": ["/zed/zed_node/depth/camera_info", "/zed/zed_node/rgb/color/rect/camera_info"],
    "oak": ["/oak/stereo/camera_info", "/oak/rgb/camera_info"],
    "azure_kinect": ["/depth_to_rgb/camera_info", "/rgb/camera_info"],
    "gazebo": ["/rgbd_camera/camera_info"],
    "isaac_sim": ["/camera_info"],
    "zivid": ["/depth/camera_info", "/color/camera_info"],
}
IMAGES = {
    "realsense": ["/camera/camera/depth/image_rect_raw", "/camera/camera/color/image_raw"],
    "orbbec": ["/camera/depth/image_raw", "/camera/color/image_raw"],
    "zed": ["/zed/zed_node/depth/depth_registered", "/zed/zed_node/rgb/color/rect/image"],
    "oak": ["/oak/stereo/image_raw", "/oak/rgb/image_raw"],
    "azure_kinect": ["/depth_to_rgb/image_raw", "/rgb/image_raw"],
    "gazebo": ["/rgbd_camera/depth_image", "/rgbd_camera/image"],
    "isaac_sim": ["/depth", "/rgb"],
    "zivid": ["/depth/image", "/color/image_color"],
}


@pytest.mark.parametrize("preset", PRESETS)
def test_each_driver_is_read_by_its_preset_and_by_auto(send, preset):
    images = zip(IMAGES[preset], [image(METRES, "32FC1"), image(with_alpha(RGB), "rgba8")], strict=True)
    messages = [("/tf", wire.tf()), *((topic, info()) for topic in INFOS[preset]), *images]
    for camera in (preset, "auto"):
        [frame], stream = send(messages, camera=camera)
        assert_is_the_wall(frame)
        assert len(stream.topics) == len(messages) - 1
