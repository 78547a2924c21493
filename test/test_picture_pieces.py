"""Seeded properties of what the picture search is built from."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture import pixels, reference
from part_completion.assembly.picture.candidates import Candidates
from part_completion.assembly.picture.nearness import Nearness
from part_completion.assembly.picture.splatting import splat
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, orbit, rigid, transform
from part_completion.geometry.raster import pinhole
from part_completion.synthetic.product import mirrored
from part_completion.synthetic.shapes import box

SIDE = 40


@pytest.mark.parametrize("seed", range(3))
def test_each_pixel_shows_its_nearest_point_and_none_from_outside_or_behind(seed):
    rng = np.random.default_rng(seed)
    points = np.vstack([box((-1, -1, -1), (1, 1, 1)).sample(40_000, rng)[0], 30 * rng.normal(size=(1, 3))])
    poses = np.array([orbit(np.zeros(3), far, *rng.uniform(-1, 1, 2)) for far in (0.3, 2, 4, 5, 9)])
    cameras = pinhole(SIDE, SIDE, 40) @ inverse(poses)[:, :3]
    for camera, shown in zip(cameras, splat(points.astype(np.float32), cameras, SIDE, "cpu"), strict=True):
        *scaled, depths = camera[:, :3] @ points.T + camera[:, 3:]
        pixels = np.array(scaled) / depths
        inside = (depths > 0) & ((pixels > 0) & (pixels < SIDE - 1)).all(axis=0)
        nearest = np.full((SIDE, SIDE), np.inf)
        np.minimum.at(nearest, tuple(np.rint(pixels[::-1, inside]).astype(int)), depths[inside])
        drawn = np.isfinite(nearest)
        assert inside[shown[shown >= 0]].all() and (shown[drawn] >= 0).all()
        assert (depths[shown[drawn]] < nearest[drawn] + 1e-4).mean() > 0.995
        assert np.median(np.abs(depths[shown[drawn]] - nearest[drawn])) < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_filters_are_those_of_opencv_within_the_rim(seed):
    rng = np.random.default_rng(seed)
    image, weights, box = rng.normal(size=(reference.SIDE,) * 2).astype(np.float32), rng.random(5), np.ones((3, 3))
    for found, expected in (
        (pixels.dilated("cpu", image.ravel()), cv2.dilate(image, box)),
        (pixels.eroded("cpu", image.ravel()), cv2.erode(image, box)),
        (pixels.blurred("cpu", image.ravel(), weights), cv2.sepFilter2D(image, -1, weights, weights)),
    ):
        np.testing.assert_allclose(pixels.as_image(found)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)


@pytest.mark.parametrize("count", [7, 100, 5000])
def test_picks_are_spread_evenly_over_what_is_covered_or_over_its_outline(count):
    images = np.array([cv2.blur(each, (9, 9)) for each in np.random.default_rng(count).normal(size=(3, SIDE, SIDE))])
    images[1] = 0
    for outline in (False, True):
        picks, totals = pixels.picked("cpu", images, count, outline=outline)
        for covered, own, total in zip((images > 0).view(np.uint8), picks, totals, strict=True):
            inner = cv2.erode(covered, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), borderValue=0)
            choices = np.flatnonzero(covered - inner * outline)
            assert total == len(choices) and np.isin(own, choices if total else 0).all()
            assert np.abs(choices.searchsorted(own) - np.arange(count) * total / count).max() <= total / count + 1


def test_nearness_under_a_pose_is_that_of_the_moved_points():
    rng = np.random.default_rng(0)
    points = box((-0.4, -0.3, -0.2), (0.4, 0.3, 0.2)).sample(20_000, rng)[0]
    poses = rigid(Rotation.from_rotvec([[0, 0, np.pi], [0, 0, 0.5]]).as_matrix(), (0.002, 0, 0))
    nearness = Nearness.of(points)
    half_turned, askew = nearness.under(poses, points[:500])
    assert (nearness.at(points) == 2).all() and nearness.at(np.array([[0.0, 0, 0], [9, 9, 9]])).tolist() == [0, 0]
    assert (half_turned > 0).all() and np.mean(askew == nearness.at(transform(poses[1], points[:500]))) > 0.99


def test_copies_are_one_kind_in_any_frame_but_a_mirror_image_or_a_longer_part_is_another():
    bracket = Mesh.joined(
        [box((0, 0, 0), (0.5, 0.04, 0.04)), box((0, 0, 0), (0.04, 0.3, 0.04)), box((0.46, 0, 0), (0.5, 0.04, 0.2))]
    )
    meshes = (
        bracket,
        mirrored(bracket),
        bracket,
        Mesh(bracket.vertices * (1.02, 1, 1), bracket.faces),
        mirrored(bracket),
    )
    turns = Rotation.from_quat(np.random.default_rng(0).normal(size=(len(meshes), 4))).as_matrix()
    parts = [KitPart("", "", mesh.moved(rigid(turn))) for mesh, turn in zip(meshes, turns, strict=True)]
    assert Candidates.of(parts, 1.0, "cpu").kinds.tolist() == [0, 1, 0, 3, 1]
