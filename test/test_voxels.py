import numpy as np
import pytest

from part_completion.geometry import voxels
from part_completion.geometry.poses import about_z
from part_completion.geometry.voxels import Grid
from part_completion.synthetic.furniture import generate


def test_a_grid_holds_its_object_and_reaches_the_support():
    points = np.random.default_rng(0).uniform((5, 1, 0.4), (5.3, 1.5, 0.95), (500, 3))
    grid = Grid.around(points, about_z(0.3), base=0.0, fill=0.95)
    assert grid.pitch == pytest.approx(1 / 32, rel=0.01)
    assert voxels.inside(grid.from_world(np.vstack([points, (5.15, 1.25, 0)]))).all()
    np.testing.assert_allclose(grid.to_world(grid.from_world(points)), points)


def test_a_code_tells_where_in_its_voxel_a_point_lies():
    points = voxels.CENTRES[::37] + np.random.default_rng(0).uniform(-0.5, 0.5, voxels.CENTRES[::37].shape)
    codes = voxels.voxelize_points(np.vstack([points, (-1, 5, 5), (5, 5, 32)])).ravel()
    hit = codes >= voxels.SURFACE
    np.testing.assert_allclose(voxels.CENTRES[hit] + voxels.OFFSETS[codes[hit]], points, atol=1 / 12)


@pytest.mark.parametrize("category", ["chair", "bookshelf", "bin"])
def test_a_mesh_fills_the_voxels_that_points_on_it_do(category):
    rng = np.random.default_rng(1)
    mesh = generate(category, rng).mesh
    grid = Grid.around(mesh.vertices, about_z(0.2))
    exact = voxels.voxelize_mesh(mesh, grid)[0] > 0
    sampled = voxels.voxelize_points(grid.from_world(mesh.sample(100_000, rng)[0])) > 0
    assert (exact & sampled).sum() / (exact | sampled).sum() > 0.9
