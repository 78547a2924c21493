"""Training samples: a product with parts left out, as the network sees it, and the answer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from part_completion.assembly.kit import KitPart
from part_completion.assembly.network.inputs import (
    CELLS,
    OBSERVATION,
    SHAPE_POINTS,
    Withheld,
    difference_layers,
    facing_turn,
    observe,
    stance_shapes,
)
from part_completion.assembly.picture.candidates import Candidate
from part_completion.assembly.picture.difference import Difference
from part_completion.assembly.picture.drawing import Drawing
from part_completion.assembly.picture.known import Known
from part_completion.assembly.picture.reference import Reference
from part_completion.assembly.picture.splatting import splat
from part_completion.assembly.picture.views import PIXEL_STEPS, View
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, orbit
from part_completion.geometry.raster import pinhole
from part_completion.results import Array
from part_completion.training.assembly.pictures import photograph
from part_completion.training.assembly.products import Pieces, Source, removal_order, unit_sized

MAX_MISSING, STANCES = 3, 112
_A_PRODUCT, _REMOVABLE = 6, 7  # samples of each product, and the parts that they may leave out
_MISSING_SHARES = 0.05, 0.6, 0.18, 0.17  # of 0 to 3 parts
_DENSE = 50_000
SAMPLE = np.dtype(
    [
        *OBSERVATION.descr,
        ("angles", np.float32, (2,)),  # the true yaw and pitch
        ("shapes", np.float16, (STANCES, 2 + SHAPE_POINTS, 3)),
        ("offered", np.bool_, (STANCES,)),
        ("right", np.bool_, (MAX_MISSING, STANCES)),  # the stances that have each missing part's shape
        ("places", np.float32, (MAX_MISSING, 2 + SHAPE_POINTS, 3)),  # each missing part's bounds and points
        ("occupied", np.uint8, (MAX_MISSING, CELLS**3)),  # by each, as packed bits
    ]
)


def draw_samples(source: Source, count: int, rng: np.random.Generator) -> Array:
    strangers: deque[Candidate] = deque(maxlen=300)
    samples: list[Array] = []
    while len(samples) < count:
        samples += _samples_of(unit_sized(source(rng)), strangers, rng)
    return np.stack(samples[:count])


def mirrored(sample: Array) -> Array:
    """With x and y exchanged, which keeps the camera between them."""
    sample, order = np.stack([sample])[0], [1, 0, 2]
    for name in ("picture", "difference", "mirrors"):
        sample[name] = sample[name][..., ::-1]
    for name in ("grid", "shapes", "places"):
        sample[name] = sample[name][..., order]
    sample["points"] = sample["points"][:, [*order, 4, 3, 5]]
    sample["camera"] = sample["camera"][:, [*order, 3]] * [[-1], [1], [1]]
    sample["angles"][0] = np.pi / 2 - sample["angles"][0]
    sample["occupied"] = sample["occupied"].reshape(MAX_MISSING, 2 * CELLS, 2 * CELLS, -1).swapaxes(1, 2).reshape(3, -1)
    return sample


def _samples_of(pieces: Pieces, strangers: deque[Candidate], rng: np.random.Generator) -> Iterator[Array]:
    whole = Mesh.joined(pieces)
    points, faces = whole.sample(_DENSE, rng)
    owners = np.repeat(np.arange(len(pieces)), [len(piece.faces) for piece in pieces])[faces]
    surface = np.hstack([points, whole.normals[faces]]).astype(np.float32)
    chosen = removal_order(pieces, rng)[:_REMOVABLE]
    own = {index: Candidate.of(KitPart("", "", pieces[index]), 1.0) for index in chosen}
    for _ in range(_A_PRODUCT):
        order = rng.permutation(chosen)
        missing = order[: min(rng.choice(4, p=_MISSING_SHARES), len(pieces) - 2)]
        others = _confusable(strangers, own[order[0]], rng)
        offered = [own[index] for index in order[: len(missing) + 3]] + others
        kept = surface[~np.isin(owners, missing)]
        if len(kept) > _DENSE / 20:
            yield _sample(pieces, kept, offered, [surface[owners == index, :3] for index in missing], rng)
    strangers.extend(own.values())


def _confusable(strangers: deque[Candidate], part: Candidate, rng: np.random.Generator) -> list[Candidate]:
    """Seven of them, of which three are about the size of `part`: any others are soon learnt."""
    sizes = np.log(np.sort([each.half for each in (part, *strangers)], axis=1) + 0.02)
    nearest = np.abs(sizes[1:] - sizes[0]).sum(axis=1).argsort()
    return [strangers[index] for index in (*rng.permutation(nearest[:10])[:3], *rng.permutation(nearest[10:])[:4])]


def _sample(
    pieces: Pieces, kept: Array, offered: list[Candidate], missing: list[Array], rng: np.random.Generator
) -> Array:
    """`offered` begins with the missing parts. All is scaled so that what is built is 1 long, as a scan is."""
    low, high = kept[:3000, :3].min(axis=0), kept[:3000, :3].max(axis=0)
    origin, size = (low + high) / 2, (high - low).max()
    kept = np.hstack([(kept[:, :3] - origin) / size, kept[:, 3:]])
    view, *picture = photograph([Mesh((p.vertices - origin) / size, p.faces) for p in pieces], rng, rng.random() < 0.6)
    reference, filmed = Reference.of(*picture), rng.random() < 0.35
    fitted = View(0, view.numbers + PIXEL_STEPS * rng.normal(size=7) * rng.choice([0.1, 0.4, 1.0]), view.centre)
    drawing = Drawing.of(Known(kept[:, :3].copy(), kept[:, 3:], kept[:0, :3]), fitted)
    difference = Difference.of(reference, drawing, drawing.light(reference, fitted), rng.uniform(0.07, 0.2))
    withheld: Withheld = rng.choice(["", "picture", "difference"], p=[0.86, 0.07, 0.07])
    middle = -origin / size * (rng.random(3) < 0.85)
    seen = observe(reference, fitted, _filmed(kept, rng) if filmed else kept, middle, withheld)
    seen["difference"] = difference_layers(difference, fitted, withheld)

    sample, turn = np.zeros((), SAMPLE), facing_turn(fitted)
    for name in OBSERVATION.names or ():
        sample[name] = seen[name]
    sample["angles"] = fitted.numbers[0] % (np.pi / 2), fitted.numbers[1]
    shapes = stance_shapes([replace(each, points=each.points[:400] / size) for each in offered], turn)[:STANCES]
    sample["shapes"][: len(shapes)], sample["offered"][: len(shapes)] = shapes, True
    starts = np.cumsum([0] + [len(each.stances) for each in offered])
    for index, (candidate, dense) in enumerate(zip(offered, missing, strict=False)):
        lying = candidate.points[:400] @ (turn @ candidate.T_part_box[:3, :3]).T / size
        centre = turn @ (candidate.T_part_box[:3, 3] - origin) / size
        sample["places"][index] = centre + np.vstack([lying.min(axis=0), lying.max(axis=0), lying[:SHAPE_POINTS]])
        sample["right"][index, : len(shapes)] = _alike(shapes, lying, slice(starts[index], starts[index + 1]))
        points = np.vstack([(dense - origin) / size @ turn.T, lying + centre])
        cells = np.floor((points - seen["grid"][0]) / np.ptp(seen["grid"], axis=0) * 2 * CELLS).astype(int)
        occupied = np.zeros((2 * CELLS,) * 3, bool)
        occupied[tuple(cells[((cells >= 0) & (cells < 2 * CELLS)).all(axis=1)].T)] = True
        sample["occupied"][index] = np.packbits(occupied)
    return sample


def _alike(shapes: Array, lying: Array, own: slice) -> Array:
    """The part's own nearest stance, and any as like it, such as its twin's."""
    points = shapes[:, 2:18].reshape(-1, 3)
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ lying.T + (lying**2).sum(axis=1)
    gaps = np.sqrt(squares.min(axis=1).clip(0)).reshape(len(shapes), -1).mean(axis=1)
    gaps += np.abs(shapes[:, :2] - [lying.min(axis=0), lying.max(axis=0)]).max(axis=(1, 2))
    return gaps <= 1.15 * gaps[own].min(initial=9) + 0.003 if own.start < len(shapes) else gaps < 0


def _filmed(surface: Array, rng: np.random.Generator) -> Array:
    """What a few cameras, above or below it, would see of it."""
    yaws, pitch = rng.uniform(0, 7) + np.linspace(0, rng.uniform(1.5, 5.5), 4), rng.choice([0.6, 0.6, 0.3, -0.6])
    cameras = pinhole(96, 96, 170) @ inverse(np.array([orbit(np.zeros(3), 3, yaw, pitch) for yaw in yaws]))[:, :3]
    shown = np.unique(splat(surface[:, :3].copy(), cameras, 96, "cpu"))[1:]
    return surface[shown] + rng.normal(size=(len(shown), 6)) * np.repeat([0.002, 0.1], 3)
