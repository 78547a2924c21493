import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import wire
import yaml
from wire import DEPTH, DEPTH_INFO, METRES, MILLIMETRES, MS, START, T_WORLD_CAMERA, image, info, write_bag

from part_completion.geometry.poses import about_z, rigid
from part_completion.messages.bags import BagFrames, read_frames
from part_completion.results import InputError
from part_completion.scene.map import SceneMap
from part_completion.settings import Settings


def sweep(first=0, last=6, pixels=MILLIMETRES):
    """Frame i reads i mm deeper."""
    for index in range(first, last):
        stamp = START + 100 * MS * index
        yield DEPTH_INFO, info(shape=pixels.shape), stamp
        yield "/tf", wire.tf(stamp=stamp), stamp
        yield DEPTH, image(pixels + index, "16UC1", stamp=stamp), stamp


def assert_is_the_sweep(frames, count=6):
    assert [frame.stamp for frame in frames] == [START + 100 * MS * index for index in range(count)]
    for index, frame in enumerate(frames):
        np.testing.assert_allclose(frame.depth, METRES + index / 1000, atol=6e-4)
        np.testing.assert_allclose(frame.intrinsics, wire.K)
        np.testing.assert_allclose(frame.T_world_camera, T_WORLD_CAMERA, atol=1e-9)


def data_file(bag):
    return bag if bag.is_file() else next(path for path in bag.iterdir() if path.suffix != ".yaml")


FORMS = [("ros2", "MCAP", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")]
FORMS += [("ros2", "SQLITE3", mode) for mode in (None, "FILE", "MESSAGE")]
FORMS += [("ros1.bag", None, mode) for mode in (None, "BZ2", "LZ4")]


@pytest.mark.parametrize(("name", "storage", "compression"), FORMS)
def test_every_form_of_bag_gives_the_same_frames(tmp_path, name, storage, compression):
    assert_is_the_sweep(list(read_frames(write_bag(tmp_path / name, sweep(), storage, compression))))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bare_file_under_an_awkward_name(tmp_path, storage):
    file = data_file(write_bag(tmp_path / "bag", sweep(), storage))
    assert_is_the_sweep(list(read_frames(file.rename(tmp_path / f"run #2 (50%)?{file.suffix}"))))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_bag_with_and_without_its_metadata(tmp_path, storage):
    bag, files = tmp_path / "bag", []
    bag.mkdir()
    for index in range(12):
        piece = write_bag(tmp_path / f"bag_{index}", sweep(index, index + 1), storage)
        files.append(data_file(piece).name)
        shutil.copy(data_file(piece), bag)
    metadata = yaml.safe_load((piece / "metadata.yaml").read_text())
    assert_is_the_sweep(list(read_frames(bag)), 12)
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = files
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert_is_the_sweep(list(read_frames(bag)), 12)


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [("ros2", "MCAP", None), ("ros2", "MCAP", "STORAGE"), ("ros2", "SQLITE3", None)]
    + [("ros1.bag", None, mode) for mode in (None, "LZ4")],
)
def test_a_bag_cut_off_by_a_power_loss_is_read_up_to_there(tmp_path, name, storage, compression):
    bag = write_bag(tmp_path / name, sweep(0, 250), storage, compression)  # more than two chunks
    file, said = data_file(bag), []
    file.write_bytes(cut := file.read_bytes()[: file.stat().st_size * 7 // 10])
    if bag.is_dir():
        (bag / "metadata.yaml").unlink()
    else:
        bag = file = bag.rename(tmp_path / "ros1.bag.active")
    frames = list(BagFrames(bag, Settings(), said.append))
    assert 100 <= len(frames) < 250 and "not closed properly" in said[0] and file.read_bytes() == cut
    assert_is_the_sweep(frames, len(frames))


def test_messages_that_sqlite_had_only_logged_when_the_power_went_are_read(tmp_path):
    file, crashed = data_file(write_bag(tmp_path / "bag", sweep(), "SQLITE3")), tmp_path / "crashed"
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 6").fetchall()
        database.execute("DELETE FROM messages WHERE id > 6")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        shutil.copytree(file.parent, crashed, ignore=shutil.ignore_patterns("*.yaml"))
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert_is_the_sweep(list(read_frames(crashed)))
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("absent", None, "does not exist"),
        ("empty.mcap", b"", "not a readable bag"),
        ("text.bag", b"version https://git-lfs.github.com/spec/v1", "not a readable bag"),
        ("noise.db3", bytes(range(256)) * 20, "not a readable bag"),
        ("notes.txt", b"hello", "not a readable bag"),
    ],
)
def test_what_is_no_bag_is_refused_by_name(tmp_path, name, content, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        list(read_frames(tmp_path / name))


def test_memory_does_not_grow_with_a_bags_length(tmp_path):
    def peak(count):
        bag = write_bag(tmp_path / f"bag_{count}", sweep(0, count, np.tile(MILLIMETRES, (4, 4))))
        tracemalloc.start()
        assert sum(1 for _ in read_frames(bag)) == count
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(200) < 1.3 * peak(40)


def test_a_robots_own_tf_is_taken_and_not_its_neighbours(tmp_path):
    robots = {"/a": rigid(None, [1, 0, 0]), "/b": rigid(None, [2, 0, 0])}
    messages = [(name + t, m) for name, pose in robots.items() for t, m in wire.capture(tf=wire.tf(pose=pose))]
    bag = write_bag(tmp_path / "bag", messages)
    for name, pose in robots.items():
        [frame] = read_frames(bag, Settings(camera=name + DEPTH))
        np.testing.assert_allclose(frame.T_world_camera, pose)


def test_a_fixed_and_a_wrist_camera_fill_one_map(tmp_path):
    poses = {"fixed": T_WORLD_CAMERA, "wrist": rigid(about_z(np.pi)) @ T_WORLD_CAMERA}
    messages = [("/tf_static", wire.tf("world", "fixed", poses["fixed"]))]
    for time in range(START, START + 300 * MS, 100 * MS):
        messages.append(("/tf", wire.tf("world", "wrist", poses["wrist"], time - 150 * MS), time))
        for name, delay in (("fixed", 0), ("wrist", 150 * MS)):
            messages.append((f"/{name}/depth/camera_info", info(), time))
            messages.append((f"/{name}/depth/image", image(METRES, "32FC1", stamp=time - delay, frame=name), time))
    settings, scene_map = Settings(camera="/fixed/depth/image,/wrist/depth/image"), SceneMap(0.03, 6.0, "cpu")
    frames = list(read_frames(write_bag(tmp_path / "bag", messages), settings))
    for frame in frames:
        np.testing.assert_allclose(frame.T_world_camera, poses[frame.camera], atol=1e-9)
        scene_map.add(frame)
    points = scene_map.snapshot().surface.points
    assert len(frames) == 6 and scene_map.epoch == 0
    for name in poses:
        middle = wire.points_of(next(frame for frame in frames if frame.camera == name)).mean(axis=0)
        assert np.linalg.norm(points - middle, axis=1).min() < 0.05


@pytest.mark.parametrize(
    ("name", "count", "world", "coloured"),
    [
        ("office_chair", 1, "camera_link", False),
        ("living_room", 5, "world", True),
        ("rocking_chair", 1, "camera_link", True),
        ("cardboard_box", 1, "camera_link", True),
        ("realsense_sdk.bag", 2, "realsense", True),
    ],
)
def test_real_recordings_are_read(shared, name, count, world, coloured):
    frames = list(read_frames(shared / "data/recordings" / name))
    assert (len(frames), frames[0].world, frames[0].colour is not None) == (count, world, coloured)
    assert 0.3 < np.median(frames[0].depth[frames[0].depth > 0]) < 4


def test_three_real_transports_lack_calibration_and_agree_once_it_is_given(shared):
    bags = [shared / f"data/recordings/spot_{name}.bag" for name in ("raw", "compressed", "compressed_depth")]
    depths = [next(read_frames(bag, Settings(intrinsics="217 217 212 120"))).depth for bag in bags]
    for bag, depth in zip(bags, depths, strict=True):
        assert depth.shape == (240, 424) and np.array_equal(depth, depths[0])
        with pytest.raises(InputError, match="no CameraInfo.*`intrinsics`"):
            list(read_frames(bag))
