"""Holds us against the packages that we do without at run time, wherever they can be imported."""

import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import wire
from rooms import chair
from scipy.spatial.transform import Rotation
from wire import METRES, MILLIMETRES, RGB, START, image

from benchmarks.speed.pytorch3d_peer import ask_pytorch3d
from part_completion.evaluation.shapes import chamfer
from part_completion.geometry.poses import inverse, orbit, rigid, transform
from part_completion.geometry.raster import pinhole, pixel_rays, render_mesh
from part_completion.messages.clouds import decode_cloud
from part_completion.messages.images import decode_colour, decode_depth
from part_completion.messages.outgoing import Outgoing
from part_completion.messages.outgoing.builder import Builder
from part_completion.messages.transforms import TransformBuffer
from part_completion.results import Box, ObjectPart, Result, SceneObject

NOISE = np.random.default_rng(0).integers(256, size=(*wire.SHAPE, 4), dtype=np.uint8)
CHANNELS = {"rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4, "mono8": 1, "yuv422": 2}
CHANNELS |= {f"bayer_{pattern}8": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}


@pytest.fixture
def bridge():
    # Its compiled half is what fails beside numpy 2.
    pytest.importorskip("cv_bridge.boost.cv_bridge_boost", exc_type=ImportError)
    return pytest.importorskip("cv_bridge").CvBridge()


@pytest.mark.parametrize("encoding", CHANNELS)
def test_colour_is_what_cv_bridge_decodes(bridge, encoding):
    message = image(NOISE[..., : CHANNELS[encoding]], encoding)
    np.testing.assert_array_equal(decode_colour(message), bridge.imgmsg_to_cv2(message, "rgb8"))


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize(("pixels", "encoding", "unit"), [(MILLIMETRES, "16UC1", 0.001), (METRES, "32FC1", 1)])
def test_depth_is_what_cv_bridge_decodes(bridge, pixels, encoding, unit, big_endian):
    message = image(pixels, encoding, big_endian=big_endian)
    np.testing.assert_allclose(decode_depth(message, 0.001), unit * bridge.imgmsg_to_cv2(message), rtol=1e-6)


def test_sensor_msgs_py_reads_our_cloud_and_we_read_its(ros):
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from part_completion.ros.interfaces import message_class

    points, box = (pixel_rays(wire.K, wire.SHAPE) * METRES[..., None]).reshape(-1, 3), Box(np.eye(4), np.ones(3))
    seat = ObjectPart("seat", "seat", 1.0, box, points, points[:, 0] > 0, RGB.reshape(-1, 3))
    result = Result("world", START, (SceneObject(7, "chair", 1.0, np.eye(4), box, (seat, replace(seat)), START),))
    message = Outgoing(message_class).message("completed_cloud", result)
    _, read = np.split(point_cloud2.read_points(message), 2)
    np.testing.assert_array_equal(np.column_stack([read[axis] for axis in "xyz"]), points)
    np.testing.assert_array_equal(read["rgb"].view("<u4"), seat.colours @ [1 << 16, 1 << 8, 1])
    assert (read["object"] == 7).all() and (read["part"] == 1).all() and (read["observed"] == seat.observed).all()
    np.testing.assert_array_equal(decode_cloud(point_cloud2.create_cloud_xyz32(message.header, points))[0][0], points)


@pytest.mark.parametrize("seed", range(5))
def test_quaternions_and_their_interpolation_are_tf_transformations(seed):
    oracle = pytest.importorskip("tf_transformations")
    turns = Rotation.from_quat(np.random.default_rng(seed).normal(size=(2, 4))).as_matrix()
    build, buffer, sent = Builder(lambda _: SimpleNamespace, "", 0), TransformBuffer(), []
    for step, pose in enumerate(rigid(turns)):
        link = replace(build, stamp=START + 100 * step).transform("world", "tool", pose)
        sent.append([getattr(link.transform.rotation, axis) for axis in "xyzw"])
        np.testing.assert_allclose(oracle.quaternion_matrix(sent[-1]), pose, atol=1e-9)
        buffer.add(SimpleNamespace(transforms=[link]), static=False)
    between = oracle.quaternion_matrix(oracle.quaternion_slerp(*sent, 0.3))
    np.testing.assert_allclose(buffer.lookup("world", "tool", START + 30), between, atol=1e-9)


def test_silhouettes_depths_and_chamfer_distances_are_pytorch3ds():
    python = os.environ.get("PYTORCH3D_PYTHON") or (find_spec("pytorch3d") and sys.executable)
    if not python:
        pytest.skip("pytorch3d cannot be imported, and PYTORCH3D_PYTHON is not set")
    mesh, pose, lens = chair(), orbit((0, 0, 0.45), 2.0, 0.7, 0.4), pinhole(224, 224, 300.0)
    clouds = np.random.default_rng(0).random((2, 500, 3))
    theirs = ask_pytorch3d(python, [transform(inverse(pose), mesh.vertices)[mesh.faces]], 300.0, clouds)
    depth, their_depth = render_mesh(mesh, pose, lens, (224, 224))[0], theirs["depths"][0]
    assert (depth > 0).sum() > 3000 and np.count_nonzero((depth > 0) != (their_depth > 0)) <= 3
    assert np.quantile(np.abs(depth - their_depth)[depth > 0], 0.995) < 1e-4
    assert chamfer(*clouds) == pytest.approx(theirs["chamfer"], rel=1e-5)
