"""Seeded properties of poses, clouds, planes and the rasteriser."""

import numpy as np
import open3d as o3d
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from part_completion.geometry.clouds import estimate_normals, one_per_cell
from part_completion.geometry.components import pieces_of
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.planes import find_planes
from part_completion.geometry.poses import (
    box_around,
    inverse,
    orbit,
    quaternion_of,
    rigid,
    rotation_of,
    transform,
    unit,
    upright,
)
from part_completion.geometry.raster import pinhole, pixel_rays, render_mesh


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def random_pose(rng):
    return rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.normal(size=3))


def test_a_pose_and_its_inverse_cancel(rng):
    poses, points = np.array([random_pose(rng) for _ in range(4)]), rng.normal(size=(9, 3))
    np.testing.assert_allclose(inverse(poses) @ poses, np.broadcast_to(np.eye(4), poses.shape), atol=1e-12)
    np.testing.assert_allclose(transform(inverse(poses[0]), transform(poses[0], points)), points, atol=1e-12)


def test_quaternions_are_scipys_even_at_half_turns():
    for turn in [*Rotation.from_quat(np.random.default_rng(0).normal(size=(50, 4))), *Rotation.create_group("O")]:
        np.testing.assert_allclose(rotation_of(*turn.as_quat()), turn.as_matrix(), atol=1e-12)
        assert abs(turn.as_quat() @ quaternion_of(turn.as_matrix())) == pytest.approx(1, abs=1e-12)


def test_upright_takes_z_to_any_up(rng):
    for up in (unit(rng.normal(size=3)), np.array([0, 0, -1.0])):
        np.testing.assert_allclose(upright(up)[:, 2], up, atol=1e-9)
        assert np.linalg.det(upright(up)) == pytest.approx(1)


def test_an_orbiting_camera_is_level_and_looks_at_its_target(rng):
    target = rng.normal(size=3)
    pose = orbit(target, 2.0, rng.uniform(-4, 4), rng.uniform(-1.5, 1.5))
    np.testing.assert_allclose(transform(inverse(pose), target), [0, 0, 2], atol=1e-12)
    assert pose[2, 0] == 0 and pose[2, 1] < 0 and np.linalg.det(pose) == pytest.approx(1)


def test_a_box_touches_its_points_on_every_side(rng):
    points = rng.normal(size=(50, 3))
    box = box_around(points, random_pose(rng)[:3, :3])
    local = transform(inverse(box.T_world_box), points)
    np.testing.assert_allclose([-local.min(axis=0), local.max(axis=0)], [box.size / 2] * 2, atol=1e-12)


def test_thinning_keeps_one_point_of_each_cell(rng):
    points = rng.normal(size=(2000, 3))
    cells = [tuple(cell) for cell in np.floor(points / 0.5)]
    assert sorted(cells[i] for i in one_per_cell(points, 0.5)) == sorted(set(cells))


def test_samples_spread_over_a_mesh_by_area(rng):
    mesh = Mesh(rng.normal(size=(12, 3)), np.arange(12).reshape(4, 3))
    points, faces = mesh.sample(4000, rng)
    np.testing.assert_allclose(np.bincount(faces, minlength=4) / 4000, mesh.areas / mesh.areas.sum(), atol=1e-3)
    assert np.abs(((points - mesh.vertices[3 * faces]) * mesh.normals[faces]).sum(axis=1)).max() < 1e-9


def test_pieces_are_the_components_of_the_graph_of_near_points(rng):
    points, reach = rng.normal(size=(600, 3)), rng.uniform(0.1, 0.45, 600)
    count, labels = connected_components(cdist(points, points) < np.minimum.outer(reach, reach))
    pieces = pieces_of(points, reach)
    assert {frozenset(each) for each in pieces} == {frozenset(np.flatnonzero(labels == i)) for i in range(count)}
    assert len(pieces[0]) == np.bincount(labels).max()


def test_normals_are_those_of_least_squares_planes_and_points_in_a_line_have_one_too(rng):
    points = transform(random_pose(rng), rng.normal(size=(400, 3)) * [1, 1, 0.01])
    near = points[cdist(points, points).argsort(axis=1)[:, :12]]
    expected = np.linalg.svd(near - near.mean(axis=1, keepdims=True))[2][:, 2]
    assert np.abs((estimate_normals(points) * expected).sum(axis=1)).min() > 0.9999
    for degenerate in (np.outer(np.arange(20.0), way := unit(rng.normal(size=3))), np.ones((5, 3))):
        assert np.linalg.norm(estimate_normals(degenerate), axis=1) == pytest.approx(1)
    assert np.abs(estimate_normals(np.outer(np.arange(20.0), way)) @ way).max() < 1e-3


def test_a_plane_is_found_among_outliers(rng):
    pose = random_pose(rng)
    flat = transform(pose, rng.normal(size=(1000, 3)) * [1, 1, 0.002])
    points = rng.permutation(np.vstack([flat, rng.normal(size=(300, 3))]))
    normals = estimate_normals(points)
    normals *= np.sign(normals @ pose[:3, 2])[:, None]
    (plane,) = find_planes(points, normals, np.full(len(points), 0.006), count=3, least=100)
    assert plane.normal @ pose[:3, 2] > 0.99999 and abs(plane.heights(flat).mean()) < 5e-4


def test_the_rasteriser_agrees_with_a_ray_caster_even_on_faces_that_pass_behind_the_camera(rng):
    mesh, pose, k = Mesh(rng.normal(size=(60, 3)), np.arange(60).reshape(20, 3)), random_pose(rng), pinhole(90, 70, 50)
    pose[:3, 3] /= 4
    caster, rays = o3d.t.geometry.RaycastingScene(), pixel_rays(k, (70, 90)) @ pose[:3, :3].T
    caster.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    hits = caster.cast_rays(np.dstack([np.broadcast_to(pose[:3, 3], rays.shape), rays]).astype(np.float32))
    depth, face = render_mesh(mesh, pose, k, (70, 90))
    assert depth.any()
    assert (np.abs(depth - np.nan_to_num(hits["t_hit"].numpy(), posinf=0)) < 1e-3).mean() > 0.999
    assert (face == hits["primitive_ids"].numpy().astype(np.int32)).mean() > 0.999
