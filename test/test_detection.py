from dataclasses import replace

import numpy as np
import pytest
from rooms import chair, fused, new_map, placed, shot, stream, sweep, table, within
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import orbit, rigid, transform
from part_completion.messages.bags import read_frames
from part_completion.scene.detection import detect
from part_completion.scene.tracks import Tracks
from part_completion.synthetic.shapes import box, cylinder

ROUND = np.linspace(0, 5.5, 6)
UPSIDE_DOWN = rigid(np.diag([1.0, -1, -1]), (0, 0, 0.75))


def matched(layout, meshes, reach=0.03, purity=0.9):
    """The cluster of each mesh. There must be no others, and each must lie on its own mesh."""
    assert len(layout.clusters) == len(meshes)
    trees = [cKDTree(mesh.sample(8000, np.random.default_rng(0))[0]) for mesh in meshes]
    shares = np.array([[(t.query(c.surface.points)[0] < reach).mean() for c in layout.clusters] for t in trees])
    assert sorted(shares.argmax(axis=1)) == list(range(len(meshes))) and shares.max(axis=1).min() > purity
    return [layout.clusters[i] for i in shares.argmax(axis=1)]


def of_cloud(points):
    scene_map = new_map()
    scene_map.set_cloud(points, None)
    return scene_map.snapshot()


@pytest.mark.parametrize("scale", [0.1, 0.4, 1, 1.7])
def test_a_product_of_any_size_is_one_cluster_on_the_floor(scale):
    product = table(1.2 * scale, 0.8 * scale, 0.75 * scale)
    layout = detect(fused(sweep([product], (0, 0, 0.35 * scale), max(0.35, 2 * scale), ROUND)))
    (cluster,) = matched(layout, [product], 0.03 * scale)
    assert layout.up[2] > 0.9999 and abs(layout.base) < 0.002 and cluster.base == layout.base
    assert cluster.surface.points[:, 2].min() < 0.15 * scale


@pytest.mark.parametrize("lift", [0, 0.4])
def test_an_upside_down_table_stays_whole_on_the_floor_or_above_it(lift):
    product = placed(table().moved(UPSIDE_DOWN), z=lift)
    matched(detect(fused(sweep([product], (0, 0, 0.5), 2.2, ROUND))), [product])


def test_small_flat_parts_on_the_floor_are_found():
    parts = [box((-0.12, -0.1, 0), (-0.02, 0.1, 0.005)), box((0.02, -0.03, 0), (0.08, 0.03, 0.008))]
    matched(detect(fused(sweep(parts, (0, 0, 0), 0.5, pitch=1.0))), parts, 0.006)


def test_colour_finds_a_sheet_too_thin_for_depth_alone():
    sheet = [box((-0.3, -0.3, 0), (0.3, 0.3, 0.005))]
    frames = sweep(sheet, (0, 0, 0), 1.6, pitch=1.0)
    (cluster,) = matched(detect(fused(frames)), sheet)
    assert np.ptp(cluster.surface.points[:, :2], axis=0).min() > 0.55
    assert sum(len(each.surface) for each in detect(fused([replace(f, colour=None) for f in frames])).clusters) < 200


def test_furniture_is_parted_from_the_wall_that_it_stands_against():
    walls = [box((-1.1, -1.1, 0), (-1, 3, 2.5)), box((-1.1, -1.1, 0), (3, -1, 2.5))]
    things = [box((-1, 0, 0), (-0.6, 0.8, 1.1)), placed(chair(), 0.2, -0.78, yaw=np.pi / 2)]
    matched(detect(fused(sweep(things + walls, (-0.4, -0.2, 0.5), 2.5, (0.5, 0.8, 1.1), 0.4))), things, 0.04)


def test_a_cupboard_that_runs_out_of_the_picture_is_no_wall():
    cupboard = [box((-0.3, -0.5, 0), (0.3, 0.5, 2))]
    (cluster,) = matched(detect(fused(sweep(cupboard, (0, 0, 0.4), 2.2, (-0.3, 0.3), 0.4))), cupboard)
    assert np.ptp(cluster.surface.points[:, 1]) > 0.9


@pytest.mark.parametrize("coloured", [True, False])
def test_a_table_is_parted_from_its_chairs_and_what_lies_on_it(coloured):
    chairs = [placed(chair(), x, -0.23, yaw=np.pi / 2) for x in (-0.27, 0.27)] + [
        placed(chair(), 0, 0.23, yaw=-np.pi / 2)
    ]
    things = [table(1.4), *chairs, box((0.25, -0.1, 0.75), (0.5, 0.1, 0.85))]
    frames = sweep(things, (0, 0, 0.5), 2.0, ROUND, 0.5)
    clusters = matched(detect(fused([f if coloured else replace(f, colour=None) for f in frames])), things)
    assert [round(each.base, 2) for each in clusters] == [0, 0, 0, 0, 0.75]
    assert all(each.surface.points[:, 2].min() < 0.1 for each in clusters[:4])


def test_what_a_passing_arm_leaves_out_of_later_views_is_no_object():
    frames = sweep([chair()], (0, 0, 0.4), 2.0, (0, 0.6, 1.2, 1.8), 0.7)
    frames[1] = shot([chair(), cylinder((0.6, 0.4, 0.8), (0.6, 0.4, 2), 0.05)], frames[1].T_world_camera)
    matched(detect(fused(frames)), [chair()])


def test_a_cut_out_table_has_no_support():
    pedestal = [box((-0.4, -0.4, 0.7), (0.4, 0.4, 0.73)), cylinder((0, 0, 0), (0, 0, 0.7), 0.04)]
    product = Mesh.joined([*pedestal, cylinder((0, 0, 0), (0, 0, 0.02), 0.3)])
    scene = fused(sweep([product], (0, 0, 0.4), 2.0, (0.4,), floor=False))
    (cluster,) = matched(detect(scene), [product])
    assert cluster.base is None and cluster.up[2] == 1 and len(cluster.surface) > 0.98 * len(scene.surface)


@pytest.mark.parametrize("posed", [True, False])
def test_up_comes_from_the_floor_when_the_fixed_frame_is_not_level(posed):
    pose = orbit((0, 0, 0.4), 2.0, 0.5, 0.4) @ rigid(Rotation.from_euler("z", 0.4).as_matrix())
    layout = detect(fused([replace(shot([chair()], pose), T_world_camera=np.eye(4), posed=posed)]))
    assert layout.up @ pose[2, :3] > 0.9999
    matched(layout, [chair().moved(np.linalg.inv(pose))])


@pytest.mark.parametrize("product", [table(), table(2.1, 1.6).moved(UPSIDE_DOWN), box((0, 0, 0), (2, 1.6, 0.03))])
def test_a_bare_cloud_of_a_product_stays_whole(product):
    scene = of_cloud(product.sample(8192, np.random.default_rng(0))[0])
    (cluster,) = detect(scene).clusters
    assert cluster.base is None and len(cluster.surface) == len(scene.surface)


def test_a_cloud_of_a_room_has_its_floor_removed():
    things = [placed(chair(), -0.8), placed(table(), 0.6)]
    room = Mesh.joined([*things, box((-2, -2, -0.001), (2, 2, 0))])
    matched(detect(of_cloud(room.sample(90_000, np.random.default_rng(0))[0])), things)


def test_nothing_is_found_in_nothing():
    (frame,) = sweep([], yaws=(0,))
    for scene in (new_map().snapshot(), fused([frame]), fused([replace(frame, depth=0 * frame.depth)])):
        assert detect(scene).clusters == ()


def test_ids_stay_with_their_objects_and_are_never_reused():
    scene_map, tracks, view = new_map(), Tracks(max_age=60), orbit((0, 0, 0.3), 2.5, 0, 0.7)
    crate = box((-0.2, 0.5, 0), (0.2, 0.9, 0.3))

    def ids_by_y(meshes):
        scene = stream(scene_map, [shot(meshes, view, seed) for seed in range(7)])
        followed = tracks.follow(scene, detect(scene).clusters)
        return [each.id for each in sorted(followed, key=lambda each: each.cluster.surface.points[:, 1].mean())]

    seat, box_id = ids_by_y([placed(chair(), y=-0.7), crate])
    assert ids_by_y([placed(chair(), y=-0.1), crate]) == [seat, box_id]
    assert ids_by_y([crate]) == [box_id]
    assert ids_by_y([placed(table(0.5, 0.5), y=-0.7), crate]) == [3, box_id]


def test_a_track_out_of_sight_keeps_its_stamp_until_it_is_too_old():
    scene_map, tracks = new_map(), Tracks(max_age=10)
    seen = stream(scene_map, sweep([chair()], yaws=(0,))).stamp
    for seconds, stamps in ((5, [seen]), (6, [])):
        scene = stream(scene_map, sweep([], (6, 0, 0), yaws=(np.pi,)), seconds * 10**9)
        assert [each.stamp for each in tracks.follow(scene, detect(scene).clusters)] == stamps


# Model-labelled pixels of the first frame: on the object, and on its neighbours.
@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("office_chair", [(190, 250), (170, 345), (165, 400)], [(350, 380), (60, 320), (560, 370)]),
        ("rocking_chair", [(290, 80), (400, 110), (330, 180)], [(380, 170), (585, 150), (40, 255)]),
        ("cardboard_box", [(170, 140), (330, 300)], [(450, 60)]),
        ("living_room", [(165, 180), (170, 230)], [(230, 290), (520, 300)]),
        ("living_room", [(520, 300), (580, 420)], [(430, 330), (290, 330), (560, 200)]),
    ],
)
def test_real_objects_are_whole_and_apart_from_their_neighbours(shared, name, on, off):
    frames = list(read_frames(shared / "data" / "recordings" / name))
    first, clusters = frames[0], detect(fused(frames)).clusters

    def clusters_at(u, v):
        assert first.depth[v, u] > 0
        point = transform(first.T_world_camera, np.linalg.solve(first.intrinsics, [u, v, 1]) * first.depth[v, u])
        reach = 0.02 * first.depth[v, u]
        return {i for i, c in enumerate(clusters) if within(c.surface.points, point - reach, point + reach).any()}

    (whole,) = set.intersection(*(clusters_at(*pixel) for pixel in on))
    assert all(whole not in clusters_at(*pixel) for pixel in off)


def test_real_cut_outs_are_one_cluster_with_no_support(shared):
    bags = sorted((shared / "data" / "scans" / "cases").glob("*/bag"))
    assert bags
    for bag in bags:
        (cluster,) = detect(fused(read_frames(bag))).clusters
        assert cluster.base is None
