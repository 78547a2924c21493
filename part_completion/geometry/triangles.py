"""Rays against triangles, and distances to them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numba
import numpy as np

from part_completion.geometry.kernel import Device, Kernel, inlined, resident
from part_completion.geometry.mesh import Mesh
from part_completion.results import Array

_LEAF = 4
_SKIP, _FIRST, _LAST = 0, 1, 2  # a node's links: the node after its subtree, and a leaf's span of triangles


class Triangles:
    """A bounding-box tree for each of several meshes. `among` is a mask over them; None is all. Faces are two-sided."""

    def __init__(self, meshes: Sequence[Mesh], device: Device = "cpu") -> None:
        whole, counts = Mesh.joined(meshes), [len(mesh.faces) for mesh in meshes]
        corners = np.asarray(whole.vertices[whole.faces], np.float64)
        order, boxes, links, self._roots = _build(corners, np.cumsum([0, *counts]))
        corners = corners[order]
        corners[:, 1:] -= corners[:, :1]
        self.normals = whole.normals[order]  # (F, 3) by the face numbers that queries return
        self.owners = np.repeat(np.arange(len(meshes)), counts)  # (F,) the mesh of each
        self._device, self._tree = device, tuple(resident(device, each) for each in (corners, boxes, links))

    def cast(
        self, origins: Array, directions: Array, limits: Array | float = 1e9, among: Array | None = None
    ) -> tuple[Array, Array]:
        """(N,) how many directions away each ray's first hit is, and its face; the limit and -1 if there is none."""
        reach, faces = np.full(len(origins), limits, np.float64), np.full(len(origins), -1)
        rays = _plain(origins), _plain(directions)
        _cast(self._device, len(reach), *self._tree, self._chosen(among), *rays, out=(reach, faces))
        return reach, faces

    def cast_each(self, origins: Array, directions: Array, among: Array | None = None) -> Array:
        """(N, meshes chosen) whether each ray hits each mesh, whatever else is in its way."""
        roots = self._chosen(among)
        hits = np.zeros((len(origins), len(roots)), np.bool_)
        _cast_each(self._device, len(hits), *self._tree, roots, _plain(origins), _plain(directions), out=(hits,))
        return hits

    def nearest(self, points: Array, limit: float, among: Array | None = None) -> tuple[Array, Array, Array]:
        """The distance to the nearest point within `limit`, that point, and its face; else infinity and -1."""
        found, faces = np.zeros((len(points), 4)), np.full(len(points), -1)
        inputs = self._chosen(among), _plain(points), float(limit)
        _nearest(self._device, len(points), *self._tree, *inputs, out=(found, faces))
        return np.where(faces < 0, np.inf, found[:, 3]), found[:, :3], faces

    def _chosen(self, among: Array | None) -> Array:
        return self._roots if among is None else self._roots[among]


def _plain(vectors: Array) -> Array:
    return np.require(vectors, np.float64, ["C", "W"])


@numba.njit(nogil=True, cache=True)
def _build(corners: Array, starts: Array) -> tuple[Array, Array, Array, Array]:
    """Nodes in depth-first order, so that a walk needs no stack. It is sequential, so it is no `Kernel`."""
    centres, order = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3, np.arange(len(corners))
    boxes, links = np.empty((2 * len(corners), 6)), np.zeros((2 * len(corners), 3), np.int32)
    roots, count, spread = np.empty(len(starts) - 1, np.int64), 0, np.empty((2, 3))
    for mesh in range(len(roots)):
        roots[mesh], pending = count, [(starts[mesh], starts[mesh + 1])]
        while pending:
            first, last = pending.pop()
            count += 1
            if last - first <= _LEAF:
                links[count - 1, _FIRST], links[count - 1, _LAST] = first, last
                continue
            spread[0], spread[1] = np.inf, -np.inf
            for i in range(first, last):
                for axis in range(3):
                    spread[0, axis] = min(spread[0, axis], centres[order[i], axis])
                    spread[1, axis] = max(spread[1, axis], centres[order[i], axis])
            longest, middle = 0, first
            for axis in (1, 2):
                if spread[1, axis] - spread[0, axis] > spread[1, longest] - spread[0, longest]:
                    longest = axis
            for i in range(first, last):
                if 2 * centres[order[i], longest] < spread[0, longest] + spread[1, longest]:
                    order[i], order[middle] = order[middle], order[i]
                    middle += 1
            middle = middle if first < middle < last else (first + last) // 2
            pending.append((middle, last))
            pending.append((first, middle))
    for node in range(count - 1, -1, -1):
        leaf = links[node, _LAST] > 0
        right = node if leaf else links[node + 1, _SKIP]
        links[node, _SKIP] = node + 1 if leaf else links[right, _SKIP]
        for axis in range(3):
            low, high = np.inf, -np.inf
            if not leaf:
                low = min(boxes[node + 1, axis], boxes[right, axis])
                high = max(boxes[node + 1, 3 + axis], boxes[right, 3 + axis])
            for i in range(links[node, _FIRST], links[node, _LAST]):
                for corner in range(3):
                    low = min(low, corners[order[i], corner, axis] - 1e-9)
                    high = max(high, corners[order[i], corner, axis] + 1e-9)
            boxes[node, axis], boxes[node, 3 + axis] = low, high
    return order, boxes[:count].copy(), links[:count].copy(), roots


@inlined
def _trace(
    faces: Array, boxes: Array, links: Array, root: int, origins: Array, directions: Array, i: int, reach: float
) -> tuple[float, int]:
    """The first hit of ray `i` in one tree, short of `reach`. A face is a corner and two edges."""
    ox, oy, oz = origins[i, 0], origins[i, 1], origins[i, 2]
    dx, dy, dz = directions[i, 0], directions[i, 1], directions[i, 2]
    ix, iy, iz = 1 / (dx + 1e-20), 1 / (dy + 1e-20), 1 / (dz + 1e-20)
    node, end, hit = root, links[root, _SKIP], -1
    while node < end:
        x0, x1 = (boxes[node, 0] - ox) * ix, (boxes[node, 3] - ox) * ix
        y0, y1 = (boxes[node, 1] - oy) * iy, (boxes[node, 4] - oy) * iy
        z0, z1 = (boxes[node, 2] - oz) * iz, (boxes[node, 5] - oz) * iz
        if max(min(x0, x1), min(y0, y1), min(z0, z1), 0.0) > min(max(x0, x1), max(y0, y1), max(z0, z1), reach):
            node = links[node, _SKIP]
            continue
        for f in range(links[node, _FIRST], links[node, _LAST]):
            ax, ay, az = faces[f, 1, 0], faces[f, 1, 1], faces[f, 1, 2]
            bx, by, bz = faces[f, 2, 0], faces[f, 2, 1], faces[f, 2, 2]
            px, py, pz = dy * bz - dz * by, dz * bx - dx * bz, dx * by - dy * bx
            volume = ax * px + ay * py + az * pz
            if abs(volume) < 1e-18:
                continue
            sx, sy, sz = ox - faces[f, 0, 0], oy - faces[f, 0, 1], oz - faces[f, 0, 2]
            qx, qy, qz = sy * az - sz * ay, sz * ax - sx * az, sx * ay - sy * ax
            u, v = (sx * px + sy * py + sz * pz) / volume, (dx * qx + dy * qy + dz * qz) / volume
            t = (bx * qx + by * qy + bz * qz) / volume
            if min(u, v, 1 - u - v) >= -1e-9 and 0 < t < reach:
                reach, hit = t, f
        node += 1
    return reach, hit


@Kernel.light(1000)
def _cast(
    i: int,
    faces: Array,
    boxes: Array,
    links: Array,
    roots: Array,
    origins: Array,
    rays: Array,
    reach: Array,
    hit: Array,
) -> None:
    for k in range(roots.shape[0]):
        reach[i], face = _trace(faces, boxes, links, roots[k], origins, rays, i, reach[i])
        if face >= 0:
            hit[i] = face


@Kernel.light(1000)
def _cast_each(
    i: int, faces: Array, boxes: Array, links: Array, roots: Array, origins: Array, rays: Array, hits: Array
) -> None:
    for k in range(roots.shape[0]):
        hits[i, k] = _trace(faces, boxes, links, roots[k], origins, rays, i, 1e9)[1] >= 0


@inlined
def _closest(aa: float, ab: float, bb: float, sa: float, sb: float) -> tuple[float, float]:
    """Where u a + v b in a triangle is closest to s, from the dot products of its edges a, b and s."""
    area = max(aa * bb - ab * ab, 1e-40)
    u, v = (sa * bb - sb * ab) / area, (sb * aa - sa * ab) / area
    if u >= 0 and v >= 0 and u + v <= 1:
        return u, v
    on_a, on_b = min(max(sa / (aa + 1e-40), 0.0), 1.0), min(max(sb / (bb + 1e-40), 0.0), 1.0)
    v = min(max((sb - sa + aa - ab) / (aa - 2 * ab + bb + 1e-40), 0.0), 1.0)
    u = 1 - v
    to_a, to_b = on_a * (on_a * aa - 2 * sa), on_b * (on_b * bb - 2 * sb)
    if u * u * aa + 2 * u * v * ab + v * v * bb - 2 * (u * sa + v * sb) < min(to_a, to_b):
        return u, v
    return (on_a, 0.0) if to_a < to_b else (0.0, on_b)


@Kernel.light(400)
def _nearest(
    i: int,
    faces: Array,
    boxes: Array,
    links: Array,
    roots: Array,
    points: Array,
    limit: float,
    found: Array,
    hit: Array,
) -> None:
    x, y, z, best = points[i, 0], points[i, 1], points[i, 2], limit * limit
    for k in range(roots.shape[0]):
        node, end = roots[k], links[roots[k], _SKIP]
        while node < end:
            gx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
            gy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
            gz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
            if gx * gx + gy * gy + gz * gz >= best:
                node = links[node, _SKIP]
                continue
            for f in range(links[node, _FIRST], links[node, _LAST]):
                ax, ay, az = faces[f, 1, 0], faces[f, 1, 1], faces[f, 1, 2]
                bx, by, bz = faces[f, 2, 0], faces[f, 2, 1], faces[f, 2, 2]
                sx, sy, sz = x - faces[f, 0, 0], y - faces[f, 0, 1], z - faces[f, 0, 2]
                aa, ab, bb = ax * ax + ay * ay + az * az, ax * bx + ay * by + az * bz, bx * bx + by * by + bz * bz
                u, v = _closest(aa, ab, bb, sx * ax + sy * ay + sz * az, sx * bx + sy * by + sz * bz)
                gx, gy, gz = u * ax + v * bx - sx, u * ay + v * by - sy, u * az + v * bz - sz
                if gx * gx + gy * gy + gz * gz < best:
                    best, hit[i] = gx * gx + gy * gy + gz * gz, f
                    found[i, 0], found[i, 1], found[i, 2] = x + gx, y + gy, z + gz
            node += 1
    found[i, 3] = math.sqrt(best)
