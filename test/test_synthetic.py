import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from part_completion.geometry.poses import orbit, transform
from part_completion.geometry.raster import pixel_rays
from part_completion.semantic.taxonomy import CATEGORIES, part_types
from part_completion.synthetic import shapes
from part_completion.synthetic.furniture import FAMILIES, HELD_OUT, generate
from part_completion.synthetic.sensor import film

EVERY_FAMILY = [(category, family) for category in HELD_OUT for family in (*FAMILIES[category], HELD_OUT[category])]


@pytest.mark.parametrize(("category", "family"), EVERY_FAMILY, ids=[family.__name__ for _, family in EVERY_FAMILY])
def test_a_product_is_labelled_stands_on_the_floor_and_hangs_together(category, family):
    for seed in range(12):
        product = generate(category, np.random.default_rng(seed), family)
        assert {part.label for part in product.parts} <= set(part_types(category))
        assert product.mesh.vertices[:, 2].min() == pytest.approx(0)
        assert 0.18 < np.ptp(product.mesh.vertices, axis=0).max() < 2.6
        low, high = (np.array([end(part.mesh.vertices, axis=0) for part in product.parts]) for end in (np.min, np.max))
        gaps = np.maximum(low[:, None] - high, low - high[:, None]).max(axis=2)
        assert connected_components(gaps < 0.005)[0] == 1, seed


def test_every_category_is_generated_and_held_out_families_never_are():
    assert tuple(FAMILIES) == CATEGORIES
    assert not any(family in FAMILIES[category] for category, family in HELD_OUT.items())


@pytest.mark.parametrize(
    ("mesh", "volume"),
    [
        (shapes.box((1, 2, 3), (0, 0, 0)), 6),
        (shapes.cylinder((0, 0, 0), (1, 2, 2), 0.5), 3 * np.pi / 4),
        (shapes.sweep([(0, 0, 0), (0, 0, 2)], shapes.outline((0.1, 0.3))), 0.06),
        (shapes.vessel(shapes.outline((1, 1)), 0, 1, 1, 0.1), 1 - 0.8 * 0.8 * 0.9),
    ],
)
def test_shapes_are_closed_and_face_outwards(mesh, volume):
    assert np.linalg.det((mesh.vertices + 5)[mesh.faces]).sum() / 6 == pytest.approx(volume, rel=0.02)


def test_the_sensor_is_exact_without_noise_and_errs_more_with_range():
    rng, errors = np.random.default_rng(0), {}
    for distance, noise in (1, 0), (1, 1), (3, 1):
        frame = film(
            [shapes.box((-1, -9, -9), (0, 9, 9))], orbit((0, 0, 0), distance, 0.1, 0), rng, floor=False, noise=noise
        )
        rays = pixel_rays(frame.intrinsics, frame.depth.shape)
        errors[distance, noise] = transform(frame.T_world_camera, (rays * frame.depth[..., None])[frame.depth > 0])[
            :, 0
        ].std()
    assert errors[1, 0] < 1e-5 and 0.001 < errors[1, 1] < 0.004 and 0.008 < errors[3, 1] < 0.02
