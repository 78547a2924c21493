"""Training samples for semantic completion: a scan and the truth, on one grid."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from part_completion.geometry import voxels
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, rigid
from part_completion.geometry.voxels import SHAPE, SIDE, Grid
from part_completion.results import Array, InputError
from part_completion.semantic.observation import observe
from part_completion.semantic.taxonomy import CATEGORIES, OTHER, PART_TYPES, part_types
from part_completion.synthetic.furniture import generate
from part_completion.synthetic.product import Part, Product, Workshop
from part_completion.training.scans import Scan, guess_axes, scan, vary

EMPTY = 255  # in `types`
CELLS = 512
SAMPLE = np.dtype(
    [
        ("seen", np.uint8, SHAPE),  # codes
        ("types", np.uint8, SHAPE),  # indices of PART_TYPES
        ("cells", np.uint8, (CELLS, 3)),  # voxels of the true surface, with the codes and types of their octants
        ("octant_codes", np.uint8, (CELLS, 2, 2, 2)),
        ("octant_types", np.uint8, (CELLS, 2, 2, 2)),
        ("category", np.int64),
        ("yaw", np.float32),  # of the product's front, in the grid
        ("pitch", np.float32),
    ]
)
Source = Callable[[np.random.Generator], Product]
_SHARES = {"chair": 0.25, "table": 0.2, "cabinet": 0.13, "bookshelf": 0.13, "bed": 0.085, "bin": 0.09, OTHER: 0.115}
_GIVEN_BOX = 0.3  # share of the grids that are put around a rough box of the whole, and not around what was seen
_MIN_POINTS, _ATTEMPTS = 150, 50


def generated(rng: np.random.Generator) -> Product:
    """Our own furniture. A few chairs and tables lie toppled, as `other`, so that the network can tell up."""
    shop = Workshop(rng)
    product = vary(generate(str(rng.choice(list(_SHARES), p=list(_SHARES.values()))), rng), shop)
    # On its side, a desk is no different from a cabinet's case.
    if product.category not in ("chair", "table") or product.family == "desk" or not shop.chance(0.05):
        return product
    over = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    mesh = product.mesh.moved(
        rigid(np.linalg.matrix_power(over, shop.count(1, 3)) @ about_z(shop.count(0, 3) * np.pi / 2))
    )
    return Product(OTHER, (Part(OTHER, mesh.moved(rigid(None, (0, 0, -mesh.vertices[:, 2].min())))),))


def draw_sample(source: Source, rng: np.random.Generator) -> Array:
    shop = Workshop(rng)
    for _ in range(_ATTEMPTS):
        product = source(rng)
        seen = scan(product, shop)
        if len(seen.points) >= _MIN_POINTS:
            extent = seen.points
            if product.category != OTHER and shop.chance(_GIVEN_BOX):
                corners = product.mesh.vertices
                extent = np.vstack(
                    [extent, corners * rng.normal(0.98, 0.06, 3) + rng.normal(0, 0.02, 3) * corners.std()]
                )
            grid = Grid.around(extent, guess_axes(shop, seen.base is not None), seen.base)
            return sample_of(product, seen, grid, rng)
    raise InputError("the training objects are too thin or too small to scan: are they in metres?")


def sample_of(product: Product, seen: Scan, grid: Grid, rng: np.random.Generator) -> Array:
    sample = np.zeros((), SAMPLE)
    sample["seen"] = observe(seen.points, grid, seen.sightings, seen.base)
    sample["types"] = voxelize_product(product, grid)[1]
    sample["cells"], sample["octant_codes"], sample["octant_types"] = _octants(product, grid, rng)
    sample["category"], sample["pitch"] = CATEGORIES.index(product.category), grid.pitch
    sample["yaw"] = np.arctan2(grid.T_world_grid[0, 1], grid.T_world_grid[0, 0])
    return sample


def _octants(product: Product, grid: Grid, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Random voxels of the surface, and what is in their octants. Small parts get more than their share."""
    codes, types = voxelize_product(product, grid, 2 * SIDE)
    filled = np.flatnonzero(types != EMPTY)
    x, y, z = np.unravel_index(filled, types.shape)
    kinds, weights = types.ravel()[filled], np.full(SHAPE, 1e-12)
    np.maximum.at(weights.ravel(), (x // 2 * SIDE + y // 2) * SIDE + z // 2, np.bincount(kinds)[kinds] ** -0.4)
    cells = np.unravel_index(rng.choice(SIDE**3, CELLS, p=weights.ravel() / weights.sum()), SHAPE)
    codes, types = (each.reshape((SIDE, 2) * 3).transpose(0, 2, 4, 1, 3, 5)[cells] for each in (codes, types))
    return np.column_stack(cells), codes, types


def voxelize_product(product: Product, grid: Grid, side: int = SIDE) -> tuple[Array, Array]:
    """The grids of codes and of part types. A voxel that parts share goes to the largest."""
    parts, indices = sorted(product.parts, key=lambda part: part.mesh.areas.sum()), part_types(product.category)
    codes, faces = voxels.voxelize_mesh(Mesh.joined([part.mesh for part in parts]), grid, side)
    hit = np.flatnonzero(faces >= 0)
    owners = np.repeat(np.arange(len(parts)), [len(part.mesh.faces) for part in parts])[faces.flat[hit]]
    limits, upper = zip(*(part.above or (np.inf, part.label) for part in parts), strict=True)
    choices = np.array([[indices[part.label] for part in parts], [indices[label] for label in upper]])
    centres = (np.column_stack(np.unravel_index(hit, faces.shape)) + 0.5) * (SIDE / side)
    is_above = grid.to_world(centres)[:, 2] > np.array(limits)[owners]
    types = np.full(faces.shape, EMPTY, np.uint8)
    types.flat[hit] = choices[is_above.astype(int), owners]
    return codes, types


def turned(sample: Array, quarters: int, mirror: bool = False) -> Array:
    """The sample mirrored in y, and then turned about z."""
    result, (codes, types) = np.array(sample).copy(), _renamings(quarters % 4, mirror)
    for field, renaming in ("seen", codes), ("types", types), ("octant_codes", codes), ("octant_types", types):
        grids = sample[field][..., ::-1, :] if mirror else sample[field]
        result[field] = renaming.take(np.rot90(grids, quarters, (-3, -2)))
    middle = (SIDE - 1) / 2
    result["cells"] = ((sample["cells"] - middle) @ _turn(quarters % 4, mirror).T + middle).round()
    result["yaw"] = (-sample["yaw"] if mirror else sample["yaw"]) + quarters * np.pi / 2
    return result


@cache
def _turn(quarters: int, mirror: bool) -> Array:
    return about_z(quarters * np.pi / 2) * (1, -1 if mirror else 1, 1)


@cache
def _renamings(quarters: int, mirror: bool) -> tuple[Array, Array]:
    offsets = voxels.OFFSETS @ _turn(quarters, mirror).T
    codes, types = voxels.offset_codes(offsets), np.arange(EMPTY + 1, dtype=np.uint8)
    codes[: voxels.SURFACE] = voxels.UNKNOWN, voxels.FREE
    if mirror:
        arms = [PART_TYPES.index(("chair", side + "_arm")) for side in ("left", "right")]
        types[arms] = arms[::-1]
    return codes, types
