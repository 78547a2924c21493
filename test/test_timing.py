"""How frames meet their TF and their colour, over time."""

import numpy as np
import pytest
import wire
from wire import COLOUR, DEPTH, DEPTH_INFO, METRES, MS, OPTICAL, RGB, START, image, info

from part_completion.geometry.poses import about_z, rigid
from part_completion.messages.bags import read_frames
from part_completion.messages.discovery import IMAGE, Camera
from part_completion.messages.stream import MAX_QUEUED, FrameStream
from part_completion.messages.transforms import MAX_LINKS
from part_completion.scene.map import SceneMap
from part_completion.settings import Settings


class Robot:
    """Sends messages as the node receives them. Times are in ms; `now` is the receiver's clock."""

    def __init__(self, colour=False, **settings):
        self.said, self.now = [], 0
        self.stream = FrameStream(Settings(**settings), self.said.append)
        self.stream.connect([Camera(DEPTH, IMAGE, DEPTH_INFO, *((COLOUR, IMAGE) if colour else ()))])
        self.stream.receive(DEPTH_INFO, info(), 0)

    def depth(self, stamp, metres=METRES):
        self.stream.receive(DEPTH, image(metres, "32FC1", stamp=START + stamp * MS), self.now * MS)

    def colour(self, stamp, shade):
        self.stream.receive(COLOUR, image(RGB * 0 + shade, "rgb8", stamp=START + stamp * MS), self.now * MS)

    def tf(self, stamp, x=1.0, yaw=0.0, child=OPTICAL, static=False):
        self.stream.receive_tf(wire.tf("world", child, rigid(about_z(yaw), [x, 0, 0]), START + stamp * MS), static)

    def take(self, after=0, **options):
        self.now += after
        return self.stream.take(self.now * MS, **options)


def stamps(frames):
    return [(frame.stamp - START) // MS for frame in frames]


def test_an_image_waits_for_its_tf_and_is_posed_between_samples():
    robot = Robot()
    robot.tf(0, x=1.0, yaw=3.138)
    robot.depth(25)
    assert robot.take(after=100) == []
    robot.tf(100, x=1.01, yaw=3.154)  # across the quaternion's change of sign
    robot.tf(200, x=5.0)
    [frame] = robot.take()
    np.testing.assert_allclose(frame.T_world_camera, rigid(about_z(3.142), [1.0025, 0, 0]), atol=1e-9)


def test_the_wait_is_bounded_and_the_latest_pose_never_stands_in():
    robot = Robot()
    robot.tf(0)
    robot.depth(25)
    assert robot.take(after=499) == [] and not robot.stream.drops
    assert robot.take(after=1) == [] and robot.stream.drops == {"tf": 1}
    assert "0.025 s after the latest TF world -> camera_optical" in robot.said[0]


def test_a_move_during_a_long_gap_in_tf_is_not_interpolated():
    for x, expected in [(1.0, [1500]), (1.5, [])]:
        robot = Robot()
        robot.tf(0), robot.tf(3000, x=x), robot.depth(1500)
        assert stamps(robot.take(after=600)) == expected


@pytest.mark.parametrize("late", [[100], [100, 110, 120]])
def test_late_tf_from_a_second_publisher_costs_none_of_the_history(late):
    robot = Robot()
    for time in [*range(0, 500, 10), *late, 500]:
        robot.tf(time, x=1 + 0.05 * np.sin(time / 200))
    robot.depth(305)
    assert robot.take()[0].T_world_camera[0, 3] == pytest.approx(1 + 0.05 * np.sin(305 / 200), abs=1e-4)


def test_slow_tf_that_jumps_back_never_brings_the_last_pass_back():
    robot = Robot()
    for x in (1.0, 2.0):
        for time in range(0, 5000, 1000):
            robot.tf(time, x=x)
    robot.depth(2500)
    assert robot.take()[0].T_world_camera[0, 3] == 2


def test_a_drivers_own_fixed_links_on_tf_do_not_pass_for_a_tracked_camera():
    for step, posed in [(0, False), (0.001, True)]:
        robot = Robot()
        robot.tf(0, x=0.02), robot.tf(100, x=0.02 + step), robot.depth(50)
        assert robot.take()[0].posed == posed


def test_the_first_image_does_not_settle_for_half_a_tree():
    robot = Robot()
    robot.stream.receive_tf(wire.tf("link", OPTICAL, np.eye(4)), static=True)
    robot.depth(0)
    assert robot.take(after=50) == []
    robot.tf(0, child="link")
    assert [frame.world for frame in robot.take()] == ["world"]


def wrist(time):
    """Still, then 1 m/s from 300 to 600 ms, then still."""
    return 1 + float(np.clip(time - 300, 0, 300)) / 1000


def test_frames_from_a_fast_wrist_are_not_fused():
    robot, frames = Robot(), []
    for time in range(0, 1000, 10):
        robot.tf(time, x=wrist(time))
        if time % 100 == 50:
            robot.depth(time - 30)
        frames += robot.take(after=10)
    assert stamps(frames) == [20, 120, 220, 720, 820, 920] and robot.stream.drops == {"too fast": 4}
    assert [frame.T_world_camera[0, 3] for frame in frames] == pytest.approx([1, 1, 1, 1.3, 1.3, 1.3])


def test_time_offset_puts_the_image_where_it_was_taken():
    robot = Robot(time_offset=0.03, max_speed=2)
    for time in range(0, 500, 10):
        robot.tf(time, x=wrist(time))
    robot.depth(425 - 30)
    assert robot.take()[0].T_world_camera[0, 3] == pytest.approx(wrist(425))


def test_one_pose_for_each_image_is_trusted_at_any_speed():
    robot = Robot()
    for time in (0, 33, 66, 266):
        robot.tf(time, x=1 + time / 100), robot.depth(time)
    assert stamps(robot.take()) == [0, 33, 66, 266]


def test_a_triggered_camera_needs_no_second_frame_and_its_silence_is_no_fault():
    robot = Robot(colour=True)
    robot.tf(0, static=True)
    for time in (0, 8000, 60_000):
        robot.now = time
        robot.depth(time)
        robot.take(after=40)
        robot.colour(time, shade=time // 1000)
        [frame] = robot.take(after=500)
        assert stamps([frame]) == [time] and frame.colour[0, 0, 0] == time // 1000
    assert robot.take(after=600_000) == [] and robot.said == []


def test_each_image_gets_the_nearest_colour_and_does_not_wait_for_one_that_never_comes():
    robot = Robot(colour=True)
    for time in (0, 33, 66):
        robot.tf(time), robot.depth(time), robot.colour(time + 6, shade=time)
    assert [frame.colour[0, 0, 0] for frame in robot.take()] == [0, 33, 66]
    waited = []
    for time in range(1000, 6000, 1000):
        robot.tf(time), robot.depth(time)
        waited.append(robot.take() == [])
        robot.take(after=1000)
    assert waited == [True, True, True, False, False] and not robot.stream.drops


def test_when_time_jumps_back_tf_and_the_map_start_afresh():
    robot, scene_map = Robot(), SceneMap(0.015, 6.0, "cpu")
    for time in range(0, 4000, 100):
        robot.tf(time, x=1.0), robot.depth(time)
        scene_map.add(*robot.take(after=100))
    epoch = scene_map.epoch
    robot.depth(0), robot.depth(100)
    assert robot.take() == []  # the last pass's TF holds these stamps too
    robot.tf(0, x=2.0), robot.tf(100, x=2.0)
    frames = robot.take()
    assert stamps(frames) == [0, 100] and [frame.T_world_camera[0, 3] for frame in frames] == [2, 2]
    scene_map.add(frames[0])
    assert scene_map.epoch == epoch + 1 and "jumped back by 3.900 s" in robot.said[0]


def test_a_bag_that_loops_gives_every_frame_of_every_pass(tmp_path):
    times = [0, 200, 400] * 3
    messages = [(DEPTH_INFO, info())]
    for index, time in enumerate(times):
        stamp, recorded = START + time * MS, START + 200 * index * MS
        messages += [("/tf", wire.tf(stamp=stamp), recorded), (DEPTH, image(METRES, "32FC1", stamp=stamp), recorded)]
    assert stamps(read_frames(wire.write_bag(tmp_path / "bag", messages))) == times


@pytest.mark.parametrize("wrong", [-(10**9), 10**9])
def test_one_corrupt_stamp_is_dropped_and_restarts_nothing(wrong):
    robot, frames = Robot(target_frame="world"), []
    robot.tf(0, static=True)
    for time in (0, 33, wrong, 99):
        robot.depth(time)
        frames += robot.take(after=33)
    assert stamps(frames) == [0, 33, 99] and robot.stream.drops == {"header": 1}


def test_one_corrupt_frame_id_does_not_become_the_fixed_frame_but_a_lasting_change_does():
    robot, frames = Robot(), []
    for time, name in enumerate([OPTICAL, "garbage", OPTICAL, "new", "new"]):
        robot.tf(time)
        robot.stream.receive(DEPTH, image(METRES, "32FC1", stamp=START + time * MS, frame=name), robot.now * MS)
        frames += robot.take(after=300)
    assert [frame.world for frame in frames] == ["world", "world", "new", "new"]


def test_an_image_that_tf_will_never_reach_does_not_hold_up_the_next():
    robot = Robot()
    robot.depth(0), robot.tf(33), robot.depth(33)
    assert stamps(robot.take()) == [33] and robot.stream.drops == {"tf": 1}


def test_the_newest_frame_wins_and_memory_stays_bounded():
    robot = Robot()
    for time in range(500):
        robot.tf(time), robot.depth(time)
    assert stamps(robot.take(newest=True)) == [499] and robot.stream.drops == {"superseded": 499}
    for time in range(500, 1000):
        robot.tf(time), robot.depth(time)
    assert len(robot.take()) == MAX_QUEUED


def test_frames_that_come_and_go_do_not_fill_the_tf_buffer():
    robot = Robot()
    robot.tf(0, static=True)
    for index in range(MAX_LINKS + 20):
        robot.tf(index, child=f"tag_{index}")
    assert len(robot.stream.transforms.frames()) == MAX_LINKS and OPTICAL in robot.stream.transforms.frames()


def test_a_cause_is_reported_once_in_a_while_and_the_next_good_frame_passes():
    robot = Robot()
    for time in range(0, 7000, 100):
        robot.tf(time), robot.depth(time, METRES * 0)
        robot.take(after=100)
    assert robot.stream.drops == {"no data": 70} and len(robot.said) == 2
    robot.tf(7000), robot.depth(7000)
    assert len(robot.take()) == 1 and robot.stream.problem == ""


def test_a_transform_that_is_not_rigid_is_ignored():
    robot = Robot()
    robot.tf(0), robot.tf(0, x=np.nan), robot.depth(0)
    assert robot.take()[0].T_world_camera[0, 3] == 1 and "not a rigid transform" in robot.said[0]


def test_excluded_boxes_ride_on_their_frames_at_the_images_stamp():
    robot = Robot(exclude="tool0 0.1 0.2 0.3 0.05 0 0")
    robot.tf(0), robot.tf(100), robot.depth(50)
    assert robot.take() == []  # where the gripper is must be known too
    robot.tf(0, x=0.0, yaw=np.pi / 2, child="tool0"), robot.tf(100, x=0.4, yaw=np.pi / 2, child="tool0")
    [box] = robot.take()[0].excluded
    np.testing.assert_allclose(box.T_world_box, rigid(about_z(np.pi / 2), [0.2, 0.05, 0]), atol=1e-9)
    assert box.size.tolist() == [0.1, 0.2, 0.3]
