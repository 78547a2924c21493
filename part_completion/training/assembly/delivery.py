"""A product as it comes out of its box: the generator's pieces are finer than those that an assembler is given."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from part_completion.geometry.mesh import Mesh
from part_completion.results import Array
from part_completion.synthetic.product import Product
from part_completion.synthetic.shapes import box, outline, vessel

_ROD = 0.13  # of the product's length: the most that a frame's member is wide
_OUTER = 0.3  # of the product's width: how far in from its side a frame may reach


def as_delivered(product: Product, rng: np.random.Generator) -> list[Mesh]:
    """Some of it comes ready joined: a whole back, a base, or the frames at two opposite sides."""
    joined = [label for label in sorted({part.label for part in product.parts}) if rng.random() < 0.15]
    wholes = [Mesh.joined([part.mesh for part in product.parts if part.label == label]) for label in joined]
    pieces = wholes + [part.mesh for part in product.parts if part.label not in joined]
    if rng.random() < 0.65:
        pieces = _framed(pieces, int(rng.integers(2)))
    if product.category != "cabinet" and rng.random() < 0.3:
        restyled = _slatted if product.category == "chair" or rng.random() < 0.6 else _as_tray
        detail = rng.uniform()
        pieces = [restyled(*_bounds(piece), detail) if _is_level_board(piece) else piece for piece in pieces]
    return pieces


def stretched(pieces: list[Mesh], rng: np.random.Generator) -> list[Mesh]:
    """Taller or squatter; round things stay round."""
    scale = 1, 1, np.exp(rng.normal(0.08, 0.2))
    return [Mesh(piece.vertices * scale, piece.faces) for piece in pieces]


def untidy(pieces: list[Mesh], rng: np.random.Generator) -> list[Mesh]:
    """As real models are: often tapered or raked, and with small gaps and overlaps. Twins stay twins."""
    low, high = _bounds(Mesh.joined(pieces))
    size, play = (high - low).max(), rng.choice([0, 0.004, 0.012])
    taper, rake = rng.normal(0, 0.15, 2) * (rng.random(2) < 0.25), rng.normal(0, 0.12) * (rng.random() < 0.2)
    growths: dict[tuple[float, ...], Array] = {}
    changed = []
    for piece in pieces:
        first, last = _bounds(piece)
        sides, order = last - first, (last - first).round(3).argsort()
        growth = growths.setdefault(tuple(sides[order].round(3)), rng.normal(0, play * size, 3))[order.argsort()]
        points = piece.vertices + (piece.vertices - (first + last) / 2) * np.clip(growth / (sides + 1e-6), -0.1, 0.1)
        heights = (points[:, 2:] - (low[2] + high[2]) / 2) / size
        points[:, :2] += heights * (taper * (points[:, :2] - (low + high)[:2] / 2) + [0, rake * size])
        changed.append(Mesh(points, piece.faces))
    return changed


def touching(pieces: list[Mesh]) -> Array:
    """(P, P) whether their boxes meet."""
    low, high = np.array([_bounds(piece) for piece in pieces]).swapaxes(0, 1)
    size = (high.max(axis=0) - low.min(axis=0)).max()
    return (np.maximum(low[:, None] - high, low - high[:, None]) < 0.005 * size).all(axis=2)


def _framed(pieces: list[Mesh], axis: int) -> list[Mesh]:
    """With the rods that touch each other, at either end of `axis`, made one piece."""
    low, high = np.array([_bounds(piece) for piece in pieces]).swapaxes(0, 1)
    first, last = low.min(axis=0), high.max(axis=0)
    size, reach = (last - first).max(), _OUTER * (last - first)[axis]
    slim = np.array([piece.areas.sum() for piece in pieces]) < 2.5 * _ROD * size * (high - low).max(axis=1)
    side = slim * ((low[:, axis] > last[axis] - reach) * 1 - (high[:, axis] < first[axis] + reach))
    count, groups = connected_components(touching(pieces) & (side[:, None] * side == 1), directed=False)
    return [Mesh.joined([pieces[index] for index in np.flatnonzero(groups == group)]) for group in range(count)]


def _bounds(piece: Mesh) -> tuple[Array, Array]:
    return piece.vertices.min(axis=0), piece.vertices.max(axis=0)


def _is_level_board(piece: Mesh) -> bool:
    x, y, z = np.ptp(piece.vertices, axis=0)
    return bool(z < 0.2 * min(x, y) and piece.areas[np.abs(piece.normals[:, 2]) > 0.99].sum() > 1.9 * x * y)


def _slatted(low: Array, high: Array, detail: float) -> Mesh:
    """Slats along y, between two battens."""
    count, batten = 4 + int(6 * detail), 0.08 * (high - low)[:2].min()
    width = (high[0] - low[0]) / count * (0.85 - 0.4 * detail)
    slats = [
        box((x, low[1] + batten, (low[2] + high[2]) / 2), (x + width, high[1] - batten, high[2]))
        for x in np.linspace(low[0], high[0] - width, count)
    ]
    return Mesh.joined(
        [*slats, box(low, (high[0], low[1] + batten, high[2])), box((low[0], high[1] - batten, low[2]), high)]
    )


def _as_tray(low: Array, high: Array, detail: float) -> Mesh:
    size = high - low
    tray = vessel(outline(size[:2]), low[2], high[2] + (0.04 + 0.16 * detail) * size[:2].min(), 1, 0.4 * size[2])
    return Mesh(tray.vertices + np.append((low + high)[:2] / 2, 0), tray.faces)
