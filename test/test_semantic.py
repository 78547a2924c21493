from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.spatial import cKDTree

from part_completion import InputError, Pipeline, Settings
from part_completion.geometry import voxels
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, orbit, rigid, transform
from part_completion.geometry.voxels import Grid
from part_completion.scene.sightings import FREE
from part_completion.semantic.instances import Names
from part_completion.semantic.mirror import MirrorFinder
from part_completion.semantic.observation import observe
from part_completion.semantic.taxonomy import CATEGORIES
from part_completion.semantic.weights import SHIPPED, load_network, save_network
from part_completion.synthetic import shapes
from part_completion.synthetic.furniture import generate
from part_completion.synthetic.sensor import film

FEET = [(x, y) for x in (0.19, -0.19) for y in (0.2, -0.2)]
CHAIR = {
    "seat": shapes.box((-0.21, -0.22, 0.41), (0.21, 0.22, 0.46)),
    "back": shapes.box((-0.21, -0.22, 0.46), (-0.18, 0.22, 0.9)),
    "leg": Mesh.joined([shapes.slab(shapes.outline((0.04, 0.04)), 0, 0.41, foot) for foot in FEET]),
}
WHOLE = Mesh.joined(list(CHAIR.values()))
T_WORLD_CHAIR = rigid(about_z(0.4), (0.3, -0.2, 0))


def views(meshes, yaws, distance=2.2, start=0):
    rng = np.random.default_rng(start)
    poses = [orbit((0.3, -0.2, 0.4), distance, yaw, 0.45) for yaw in yaws]
    return [film(meshes, pose, rng, stamp=(start + i) * 10**9) for i, pose in enumerate(poses)]


def seeing(frames):
    pipeline = Pipeline(Settings(device="cpu"))
    for frame in frames:
        pipeline.add(frame)
    return pipeline


def share_near(points, others, reach=0.03):
    return (cKDTree(others).query(points)[0] < reach).mean()


@pytest.fixture(scope="module")
def from_behind():
    pipeline = seeing(views([WHOLE.moved(T_WORLD_CHAIR)], (3.7, 3.9)))
    (chair,) = pipeline.complete().objects
    return pipeline, chair


def test_a_chair_is_named_posed_and_split_into_its_parts(from_behind):
    _, chair = from_behind
    assert chair.category == "chair" and chair.score > 0.8
    np.testing.assert_allclose(chair.T_world_object, T_WORLD_CHAIR, atol=0.025)
    assert [part.name for part in chair.parts] == ["back", "leg_1", "leg_2", "leg_3", "leg_4", "seat"]
    for part in chair.parts:
        truth = CHAIR[part.label].moved(T_WORLD_CHAIR).sample(20000, np.random.default_rng(0))[0]
        assert share_near(part.points, truth) > 0.85, part.name


def test_the_unseen_sides_are_completed_and_never_in_free_space(from_behind):
    pipeline, chair = from_behind
    observed = np.concatenate([part.observed for part in chair.parts])
    truth = WHOLE.moved(T_WORLD_CHAIR).sample(5000, np.random.default_rng(0))[0]
    unseen = truth[cKDTree(chair.points[observed]).query(truth)[0] > 0.05]
    assert len(unseen) > 200 and share_near(unseen, chair.points) > 0.8
    scene = pipeline.snapshot()
    assert share_near(chair.points[observed], scene.surface.points, 1e-9) == 1
    assert not (scene.sightings.states(chair.points[~observed], 0.0) == FREE).any()


def test_an_unchanged_object_is_not_completed_again(from_behind):
    pipeline, chair = from_behind
    (again,) = pipeline.complete().objects
    assert again.T_world_object is chair.T_world_object
    np.testing.assert_array_equal(again.points, chair.points)


def test_names_and_the_front_hold_while_the_camera_circles_a_table():
    legs = [shapes.slab(shapes.outline((0.05, 0.05)), 0, 0.7, (1.6 * x, 2.5 * y)) for x, y in FEET]
    table = Mesh.joined([shapes.box((-0.36, -0.56, 0.7), (0.36, 0.56, 0.74)), *legs]).moved(T_WORLD_CHAIR)
    pipeline, places, poses = seeing([]), {}, []
    for frame in views([table], np.linspace(0, 4, 6), 2.6):
        pipeline.add(frame)
        (found,) = pipeline.complete().objects
        assert (found.id, found.category) == (1, "table")
        completed = np.vstack([part.points[~part.observed] for part in found.parts])
        assert not (pipeline.snapshot().sightings.states(completed, 0.0) == FREE).any()
        poses.append(found.T_world_object)
        for part in found.parts:
            places.setdefault(part.name, []).append(part.box.T_world_box[:3, 3])
    assert np.ptp(poses, axis=0).max() < 0.05
    for name in "top", "leg_1", "leg_2", "leg_3", "leg_4":
        assert len(places[name]) == 6 and np.ptp(places[name], axis=0).max() < 0.1, name


def test_a_number_stays_with_its_place():
    names, corners = Names(), np.array([(*foot, 0) for foot in FEET]) * 2
    first = names.give(["leg"] * 3, corners[:3])
    assert names.give(["leg", "seat", "leg"], corners[[3, 0, 1]] + 0.02) == ["leg_4", "seat", first[1]]
    assert names.give(["leg"], corners[:1]) == first[:1]


@pytest.mark.parametrize("category", ["table", "cabinet", "bookshelf", "bed", "bin"])
def test_each_category_is_recognised(category):
    mesh = generate(category, np.random.default_rng(2)).mesh.moved(T_WORLD_CHAIR)
    frames = views([mesh], (0.6, 1.0), 1 + np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
    found = max(seeing(frames).complete().objects, key=lambda each: len(each.points))
    assert found.category == category and found.score > 0.5


def test_a_bins_hidden_bottom_is_a_part_though_it_is_thinner_than_a_voxel():
    mesh = shapes.vessel(shapes.outline((0.3, 0.3), shapes.ROUND), 0, 0.55, 1.25, 0.006).moved(T_WORLD_CHAIR)
    (found,) = seeing(views([mesh], (0.6, 1.0), 1.6)).complete().objects
    (bottom,) = (part for part in found.parts if part.label == "bottom")
    assert not bottom.observed[np.linalg.norm(bottom.points[:, :2] - T_WORLD_CHAIR[:2, 3], axis=1) < 0.1].any()
    np.testing.assert_allclose(bottom.box.size[:2], 0.3, atol=0.05)
    assert bottom.points[:, 2].max() < 0.04


def test_the_network_is_shown_the_free_space_that_the_map_knows(from_behind):
    scene = from_behind[0].snapshot()
    for centre in (0.3, -0.2, 0.4), scene.sightings.keyframes[0].frame.T_world_camera[:3, 3]:
        grid = Grid(rigid(about_z(1.0), centre), 0.05)
        shown = observe(np.empty((0, 3)), grid, scene.sightings, None).ravel() == voxels.FREE
        known = scene.sightings.states(grid.to_world(voxels.CENTRES), 0.0) == FREE
        assert 0.02 < known.mean() < 0.98 and (shown != known).mean() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_a_mirror_plane_is_found_from_a_rough_guess(seed):
    rng = np.random.default_rng(seed)
    yaw, centre = rng.uniform(-np.pi, np.pi), np.append(rng.uniform(15, 17, 2), 2)
    mesh = Mesh(WHOLE.vertices * 30, WHOLE.faces).moved(rigid(about_z(yaw), centre))
    points, faces = mesh.sample(6000, rng)
    chances = (voxels.voxelize_points(points) > 0).astype(np.float32)
    mirror = MirrorFinder(points, mesh.normals[faces], chances).fit(yaw + np.pi / 2 + 0.03)
    assert abs(mirror.normal @ about_z(yaw)[:, 0]) < 0.01 and abs(mirror.normal @ centre - mirror.offset) < 0.1


def test_what_is_not_furniture_keeps_its_seen_points_and_gets_no_parts():
    carton = shapes.box((-0.25, -0.2, 0), (0.25, 0.2, 0.15)).moved(T_WORLD_CHAIR)
    (found,) = seeing(views([carton], (1.0,), 1.6)).complete().objects
    assert found.category == "other" and found.score < 0.5
    assert [part.name for part in found.parts] == ["other"] and found.parts[0].observed.all()


def test_a_scrap_in_the_air_is_not_completed_into_furniture():
    scrap = shapes.box((-0.02, -0.12, 0.75), (0.02, 0.12, 0.9)).moved(T_WORLD_CHAIR)
    (found,) = seeing(views([scrap], (0.5,))).complete().objects
    assert found.category == "other" and found.parts[0].observed.all()


def test_the_weights_setting_chooses_the_network(tmp_path):
    network = load_network(SHIPPED)
    network.heads.bias.data[CATEGORIES.index("bed")] += 100
    save_network(network, tmp_path / "beds.safetensors")
    pipeline = Pipeline(Settings(device="cpu", weights=str(tmp_path / "beds.safetensors")))
    pipeline.add(*views([WHOLE.moved(T_WORLD_CHAIR)], (0.5,)))
    assert pipeline.complete().objects[0].category == "bed"


def test_a_cloud_with_y_up_is_stood_upright():
    T_cloud_chair = rigid([[0, 1, 0], [0, 0, 1], [1, 0, 0]], (1, 2, 3))
    pipeline = seeing([])
    pipeline.set_cloud(transform(T_cloud_chair, WHOLE.sample(20000, np.random.default_rng(0))[0]))
    (chair,) = pipeline.complete().objects
    assert chair.category == "chair"
    np.testing.assert_allclose(chair.T_world_object, T_cloud_chair, atol=0.03)


def test_a_cut_out_from_a_tilted_camera_with_no_pose_is_stood_upright():
    frame = film([WHOLE], orbit((0, 0, 0.4), 1.8, 0.6, 0.55), np.random.default_rng(0), floor=False)
    (chair,) = seeing([replace(frame, T_world_camera=np.eye(4), posed=False)]).complete().objects
    assert chair.category == "chair"
    np.testing.assert_allclose(frame.T_world_camera @ chair.T_world_object, np.eye(4), atol=0.06)


def test_unusable_weights_are_refused_by_name(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:9000])
    save_file({"x": np.zeros(1)}, tmp_path / "foreign")
    for name, cause in ("absent", "do not exist"), ("cut", "cannot be read"), ("foreign", "does not hold"):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            Pipeline(Settings(weights=str(tmp_path / name)))
