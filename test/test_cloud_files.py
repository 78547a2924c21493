import numpy as np
import pytest
import wire

from part_completion.geometry.raster import pixel_rays
from part_completion.messages.bags import read_frames
from part_completion.messages.cloud_files import read_cloud, write_cloud
from part_completion.results import InputError

POINTS = (pixel_rays(wire.K, wire.SHAPE) * wire.METRES[..., None]).reshape(-1, 3)


def pcd(points, height=1, count=None):
    count = count or len(points)
    lines = ["VERSION 0.7", "FIELDS x y z", "SIZE 4 4 4", "TYPE F F F", "COUNT 1 1 1", f"WIDTH {count // height}"]
    lines += [f"HEIGHT {height}", f"POINTS {count}", "DATA binary\n"]
    return "\n".join(lines).encode() + points.astype("<f4").tobytes()


def test_a_written_cloud_is_read_back_without_its_invalid_points(tmp_path):
    points, colours = np.vstack([POINTS, [np.nan] * 3]), np.vstack([wire.RGB.reshape(-1, 3), [0, 0, 0]])
    write_cloud(tmp_path / "scan.PLY", points, colours)
    cloud = read_cloud(tmp_path / "scan.PLY")
    assert np.array_equal(cloud.points, POINTS) and np.array_equal(cloud.colours, colours[:-1])


def test_an_organised_pcd_is_a_view_only_while_it_is_in_its_cameras_frame(tmp_path):
    for name, content in {
        "view": pcd(POINTS, 60),
        "moved": pcd(POINTS - [0, 0, 1.5], 60),
        "loose": pcd(POINTS),
    }.items():
        (tmp_path / f"{name}.pcd").write_bytes(content)
    np.testing.assert_allclose(read_cloud(tmp_path / "view.pcd").depth, wire.METRES, atol=1e-5)
    np.testing.assert_allclose(read_cloud(tmp_path / "moved.pcd").points, POINTS - [0, 0, 1.5], atol=1e-6)
    np.testing.assert_allclose(read_cloud(tmp_path / "loose.pcd").points, POINTS)


def test_a_real_pcd_gives_the_frame_that_its_bag_does(shared):
    frame = read_cloud(shared / "data/recordings/office_chair.pcd")
    [recorded] = read_frames(shared / "data/recordings/office_chair")
    np.testing.assert_allclose(frame.depth, recorded.depth, atol=1e-3)
    np.testing.assert_allclose(frame.intrinsics, recorded.intrinsics, atol=0.01)


PLY = b"ply\nformat binary_little_endian 1.0\nelement vertex %d\nproperty float x\nproperty float y\nproperty float z\n"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("empty.ply", b"", "not a readable"),
        ("cut.ply", PLY % 100 + b"end_header\n" + bytes(50), "not a readable"),
        ("cut.pcd", pcd(POINTS[:10], count=100), "not a readable"),
        ("words.xyz", b"no numbers here\n", "not a readable"),
        ("huge.ply", PLY % 10**10 + b"end_header\n", "past the limit"),
        ("huge.pcd", pcd(POINTS, count=10**9), "past the limit"),
        ("millimetres.pcd", pcd(POINTS * 1000), "is it in metres"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_cloud_is_refused_by_name(tmp_path, capfd, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read_cloud(tmp_path / name)
    assert capfd.readouterr() == ("", "")
