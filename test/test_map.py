import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from rooms import chair, fused, new_map, placed, shot, stream, sweep, within
from scipy.spatial.transform import Rotation

from part_completion.geometry.poses import orbit, rigid
from part_completion.geometry.raster import pinhole
from part_completion.results import Box, InputError
from part_completion.scene import fusion
from part_completion.scene.map import MAX_EXTENT
from part_completion.scene.sightings import FREE, MAX_KEYFRAMES, OCCUPIED, UNKNOWN
from part_completion.synthetic.sensor import film
from part_completion.synthetic.shapes import box, cylinder

CUBE = box((-0.15, -0.15, 0), (0.15, 0.15, 0.3))
ON_CUBE, IN_CUBE, IN_AIR = (0.15, 0, 0.15), (0, 0, 0.1), (0.5, 0, 0.35)
VIEW = orbit((0, 0, 0.15), 1.2, 0, 0.5)
PATCH = np.s_[110:150, 140:180]  # of the cube's front


def state(scene, point):
    return scene.sightings.states(np.array([point], float), 0.01)[0]


def still(meshes, count):
    return [shot(meshes, VIEW, seed) for seed in range(count)]


def raised(scene):
    return scene.surface.points[scene.surface.points[:, 2] > 0.08]


def patched(frame, value):
    depth = frame.depth.copy()
    depth[PATCH] = value
    return replace(frame, depth=depth)


def test_space_is_occupied_free_or_unknown():
    scene = fused(still([CUBE], 1))
    assert [state(scene, each) for each in (ON_CUBE, IN_AIR, IN_CUBE, (5, 0, 1))] == [OCCUPIED, FREE, UNKNOWN, UNKNOWN]


def test_frames_average_noise_away_and_normals_face_the_camera():
    def front(count):
        surface = fused(still([CUBE], count)).surface
        return surface[within(surface.points, (0.1, -0.12, 0.03), (0.2, 0.12, 0.27))]

    once, often = front(1), front(12)
    assert np.std(often.points[:, 0]) < 0.7 * np.std(once.points[:, 0])
    assert abs(often.points[:, 0].mean() - 0.15) < 3e-4
    assert often.normals[:, 0].mean() > 0.97


def test_finely_keeps_both_faces_of_a_thin_board():
    board = box((-0.002, -0.1, 0), (0.002, 0.1, 0.2))
    scene = fused(sweep([board], (0, 0, 0.1), 0.5, yaws=(-0.3, 0.3, 2.8, 3.4), pitch=0.3))
    surface = scene.finely(np.array([[-0.05, -0.08, 0.02], [0.05, 0.08, 0.18]]), 0.004)
    for side in (-1, 1):
        face = surface.points[side * surface.normals[:, 0] > 0.5]
        assert len(face) > 0.5 * (0.16 / 0.004) ** 2
        assert np.median(face[:, 0]) == pytest.approx(side * 0.002, abs=5e-4)
    assert len(scene.finely(np.array([[9.0, 9, 9], [10, 10, 10]]), 0.004)) == 0


def test_an_arm_leaves_no_trace():
    arm, scene_map = cylinder((0.5, 0, 0.2), (0.5, 0, 1), 0.04), new_map()
    room = [CUBE, box((-1.1, -2, 0), (-1, 2, 2))]
    during = stream(scene_map, still(room, 2) + still([*room, arm], 8))
    assert (raised(during)[:, 0] > 0.4).sum() > 100
    assert state(during, ON_CUBE) != FREE
    after = stream(scene_map, still(room, 8))
    assert (raised(after)[:, 0] > 0.25).sum() == 0
    assert state(after, (0.54, 0, 0.35)) == FREE


def test_a_settled_stream_is_fused_less_often_and_still_shows_the_smallest_change():
    peg, scene_map = box((0.3, -0.01, 0), (0.32, 0.01, 0.05)), new_map()

    def on_peg(scene):
        return within(scene.surface.points, (0.29, -0.02, 0.02), (0.33, 0.02, 0.06)).sum()

    stream(scene_map, still([CUBE], 10))
    newest = {stream(scene_map, [frame]).surface.stamps.max() for frame in still([CUBE], 12)}
    assert 3 <= len(newest) <= 4
    assert on_peg(stream(scene_map, still([CUBE, peg], 5))) > 0
    assert on_peg(stream(scene_map, still([CUBE], 30))) == 0


def test_a_moved_object_leaves_no_ghost():
    scene_map = new_map()
    stream(scene_map, sweep([CUBE], (0, 0, 0.15), 1.2))
    scene = stream(scene_map, still([placed(CUBE, y=0.4)], 8))
    assert raised(scene)[:, 1].min() > 0.2
    assert state(scene, ON_CUBE) == FREE
    assert len(scene.finely(np.array([[-0.2, -0.2, 0.05], [0.2, 0.2, 0.4]]), 0.008)) < 5


def test_a_triggered_camera_needs_two_captures_to_show_that_a_thing_has_gone():
    scene_map, seconds = new_map(), 3_000_000_000
    stream(scene_map, still([CUBE], 3), seconds)
    assert state(stream(scene_map, still([], 1), seconds), ON_CUBE) == UNKNOWN
    assert state(stream(scene_map, still([], 1), seconds), ON_CUBE) == FREE


@pytest.mark.parametrize("value", [0, np.nan, -np.nan, np.inf, -np.inf, -1, 65535])
def test_a_patch_with_no_return_is_unknown(value):
    scene = fused([patched(frame, value) for frame in still([CUBE], 2)])
    assert state(scene, ON_CUBE) == UNKNOWN
    assert np.isfinite(scene.surface.points).all()


def test_a_patch_that_reads_too_deep_in_some_frames_is_never_free():
    scene_map, (good,) = new_map(), still([CUBE], 1)
    for deep in (0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 0):
        assert state(stream(scene_map, [patched(good, 3.0) if deep else good]), ON_CUBE) != FREE


def test_flying_pixels_are_not_fused():
    frame = shot([box((-0.01, -0.15, 0.4), (0, 0.15, 0.7))], orbit((0, 0, 0.55), 1.0, 0, 0.6), noise=0)
    depth, rng = frame.depth.copy(), np.random.default_rng(0)
    rows, columns = np.nonzero(np.abs(np.diff(depth, axis=1)) > 0.3)
    share = rng.uniform(0.15, 0.85, len(rows))
    depth[rows, columns] = share * depth[rows, columns] + (1 - share) * depth[rows, columns + 1]
    points = raised(fused([replace(frame, depth=depth)]))
    assert len(rows) > 100 and len(points) > 100
    assert within(points, (-0.02, -0.17, 0.38), (0.01, 0.17, 0.72)).all()


def test_what_is_in_an_excluded_box_only_hides_things():
    held = box((0.45, -0.05, 0.3), (0.55, 0.05, 0.4))
    gripper = Box(rigid(translation=(0.5, 0, 0.35)), np.full(3, 0.11))
    scene = fused([replace(frame, excluded=(gripper,)) for frame in still([CUBE, held], 2)])
    assert raised(scene)[:, 0].max() < 0.4
    assert state(scene, (0.55, 0, 0.35)) == state(scene, ON_CUBE) == UNKNOWN
    assert state(scene, (-0.1, 0, 0.3)) == OCCUPIED


def test_views_from_a_badly_calibrated_camera_are_reported():
    frames = sweep([chair()], (0, 0, 0.45), 1.3, yaws=np.linspace(-1, 1, 6))
    good = fused(frames)
    assert good.disagreement < 0.002 and good.doubt == ""
    error = rigid(Rotation.from_euler("y", 1, degrees=True).as_matrix(), (0.01, 0, 0))
    bad = fused([replace(frame, T_world_camera=frame.T_world_camera @ error) for frame in frames])
    assert bad.disagreement > 0.01 and "hand-eye" in bad.doubt


def test_an_object_moved_once_is_no_disagreement():
    yaws = np.linspace(-1.5, 1.5, 10)
    before = sweep([chair()], (0, 0, 0.45), 1.3, yaws=yaws)
    assert fused(before + sweep([placed(chair(), x=0.3, yaw=0.4)], (0, 0, 0.45), 1.3, yaws=yaws)).doubt == ""


@pytest.mark.parametrize("jump", [(0.2, 0, 0), (0, 0.2, 0), (0, 0, 0.2)])
def test_a_jump_of_the_fixed_frame_restarts_the_map(jump):
    scene_map, frames = new_map(), still([CUBE], 3)
    before = stream(scene_map, frames[:2])
    after = stream(scene_map, [replace(frames[2], T_world_camera=rigid(translation=jump) @ VIEW)])
    assert after.epoch == before.epoch + 1 and len(after.sightings.keyframes) == 1


def test_circling_something_round_is_no_jump():
    lamp = [cylinder((0, 0, 0), (0, 0, 0.6), 0.2)]
    assert fused(sweep(lamp, yaws=np.linspace(0, 5, 6))).epoch == 0


@pytest.mark.parametrize(
    "change", [{"stamp": 0}, {"world": "odom"}, {"T_world_camera": rigid(translation=(2 * MAX_EXTENT, 0, 0)) @ VIEW}]
)
def test_a_frame_that_cannot_belong_restarts_the_map(change):
    scene_map, (frame,) = new_map(), still([], 1)
    scene_map.add(replace(frame, stamp=5))
    scene_map.add(replace(frame, **{"stamp": 6, **change}))
    assert scene_map.epoch == 1


def test_a_camera_with_no_pose_restarts_the_map_when_it_moves():
    def unposed(frame):
        return replace(frame, T_world_camera=np.eye(4), posed=False)

    scene_map = new_map()
    assert stream(scene_map, map(unposed, still([CUBE], 3))).epoch == 0
    assert stream(scene_map, [unposed(shot([CUBE], orbit((0, 0, 0.15), 1.5, 0.5, 0.4)))]).epoch == 1


def test_two_cameras_with_interleaved_stamps_share_one_map():
    scene_map = new_map()
    front, back = sweep([CUBE], (0, 0, 0.15), 1.2, yaws=(0, np.pi))
    for tick in range(100, 1000, 100):
        scene_map.add(replace(front, camera="fixed", stamp=tick))
        scene_map.add(replace(back, camera="wrist", stamp=tick - 60))
    scene = scene_map.snapshot()
    assert (scene.epoch, scene.stamp) == (0, 900)
    assert state(scene, ON_CUBE) == state(scene, (-0.15, 0, 0.15)) == OCCUPIED


def test_a_slow_sweep_keeps_its_early_views():
    (frame,) = still([], 1)
    scene = fused([replace(frame, T_world_camera=orbit((0, 0, 0.15), 1.2, yaw, 0.5)) for yaw in np.arange(120) / 250])
    eyes = np.array([each.frame.T_world_camera[:3, 3] for each in scene.sightings.keyframes])
    assert len(eyes) <= MAX_KEYFRAMES and np.arctan2(eyes[0, 1], eyes[0, 0]) < 0.05


def test_memory_stays_flat_while_the_camera_travels(monkeypatch):
    monkeypatch.setattr(fusion, "MAX_SURFELS", 40_000)
    scene_map, (frame,), sizes = new_map(), still([], 1), []
    fused([frame])  # compiling allocates
    tracemalloc.start()
    for step in range(150):
        scene_map.add(replace(frame, T_world_camera=rigid(translation=(0, step / 4, 0)) @ VIEW, stamp=step))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    points = scene_map.snapshot().surface.points
    assert sizes[-1] < 1.05 * sizes[60]
    assert len(points) <= 40_000 and points[:, 1].min() > 20


def test_a_far_origin_costs_no_precision_and_the_same_frames_give_the_same_map():
    frames, far = still([CUBE], 3), np.array([5e5, 4e6, 0])
    points = fused(frames).surface.points
    assert np.array_equal(points, fused(frames).surface.points)
    moved = fused([replace(frame, T_world_camera=rigid(translation=far) @ VIEW) for frame in frames]).surface.points
    np.testing.assert_allclose((moved - far).mean(axis=0), points.mean(axis=0), atol=1e-3)


def test_a_snapshot_outlives_later_frames_and_the_callers_buffer():
    scene_map, (frame,) = new_map(), still([CUBE], 1)
    scene = stream(scene_map, [frame])
    points = scene.surface.points.copy()
    frame.depth[:] = 5
    stream(scene_map, still([], 6))
    assert np.array_equal(scene.surface.points, points) and state(scene, ON_CUBE) == OCCUPIED


@pytest.mark.parametrize(
    "change",
    [
        {"depth": np.ones(5)},
        {"colour": np.zeros((2, 2, 3))},
        {"intrinsics": np.zeros((3, 3))},
        {"T_world_camera": np.full((4, 4), np.nan)},
    ],
)
def test_a_malformed_frame_is_refused_and_changes_nothing(change):
    scene_map, (frame,) = new_map(), still([CUBE], 1)
    scene_map.add(frame)
    with pytest.raises(InputError):
        scene_map.add(replace(frame, **change))
    assert state(scene_map.snapshot(), ON_CUBE) == OCCUPIED


def test_a_very_large_frame_is_thinned_and_stays_in_place():
    lens = {"intrinsics": pinhole(2400, 1800, 2100.0), "shape": (1800, 2400), "noise": 0}
    scene = fused([film([CUBE], VIEW, np.random.default_rng(0), **lens)])
    assert scene.sightings.keyframes[0].frame.colour.shape == (900, 1200, 3)
    front = scene.surface.points[within(scene.surface.points, (0.1, -0.13, 0.02), (0.2, 0.13, 0.28))]
    assert len(front) > 200 and np.abs(front[:, 0] - 0.15).max() < 1e-4


def test_a_cloud_in_millimetres_is_refused():
    with pytest.raises(InputError, match="metres"):
        new_map().set_cloud(1000 * CUBE.vertices, None)
