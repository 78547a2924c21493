"""A small renderer for pictures of results: discs for points, translucent meshes, and labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, tangents, transform, unit
from part_completion.geometry.raster import pinhole, render_mesh
from part_completion.results import Array

Colour = tuple[int, int, int]
PAPER, INK = (247, 248, 250), (38, 44, 56)
_OVERSAMPLING = 2
_HEXAGON = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(6) * np.pi / 3])
_FAN = np.array([[0, 1, 2], [0, 2, 3], [0, 3, 4], [0, 4, 5]])


class Canvas:
    """A square view from `T_world_camera`, zoomed so that `subject`'s points fill it."""

    def __init__(self, size: int, T_world_camera: Array, subject: Array) -> None:
        self._size, self._side, self._pose = size, size * _OVERSAMPLING, T_world_camera
        local = transform(inverse(T_world_camera), subject)
        slopes = local[:, :2] / local[:, 2:]
        low, high = slopes.min(axis=0), slopes.max(axis=0)
        focal = 0.76 * self._side / max((high - low).max(), 1e-6)
        self._intrinsics = pinhole(self._side, self._side, focal)
        self._intrinsics[:2, 2] += [0, 0.02 * self._side] - focal * (low + high) / 2
        self._light = T_world_camera[:3, :3] @ unit([-0.35, -0.75, -0.55])
        self._depth = np.full((self._side, self._side), np.inf, np.float32)
        self._pixels = np.full((self._side, self._side, 3), PAPER, np.float32)
        self._outline = self._project(subject)
        self._labels: list[tuple[Array, str, Colour]] = []

    def discs(self, points: Array, normals: Array, colours: Array, radii: Array, opacity: Array | float = 1.0) -> None:
        """Draw a surface. What is less than opaque fades into the paper."""
        corners = _HEXAGON @ tangents(normals) * radii[:, None, None]
        faces = _FAN + 6 * np.arange(len(points))[:, None, None]
        shaded = PAPER + (colours * self._shade(points, normals) - PAPER) * np.reshape(opacity, (-1, 1))
        mesh = Mesh((points[:, None] + corners).reshape(-1, 3), faces.reshape(-1, 3))
        self._paint(mesh, np.repeat(shaded, len(_FAN), axis=0))

    def solid(self, mesh: Mesh, colours: Array) -> None:
        """Draw a mesh, with a colour for each face."""
        self._paint(mesh, colours * self._shade(mesh.vertices[mesh.faces[:, 0]], mesh.normals))

    def _paint(self, mesh: Mesh, shaded: Array) -> None:
        depth, face = self._render(mesh)
        nearer = depth < self._depth
        self._pixels[nearer], self._depth[nearer] = shaded[face[nearer]], depth[nearer]

    def deepen(self) -> None:
        """Darken what lies just behind something nearer, which makes shapes of one colour stand apart."""
        hit = np.isfinite(self._depth)
        depth = np.where(hit, self._depth, 0)
        around, weight = (cv2.GaussianBlur(each, (0, 0), self._side / 200) for each in (depth, hit.astype(np.float32)))
        behind = (depth - around / np.maximum(weight, 1e-3))[hit] / depth[hit]
        inked = ((PAPER - self._pixels[hit]).max(axis=1) / 40).clip(0, 1)  # so that a faded edge stays faded
        self._pixels[hit] *= 1 - (0.22 * inked * np.tanh(60 * np.maximum(behind - 0.002, 0)))[:, None]

    def ghost(self, mesh: Mesh, colour: Colour) -> None:
        """Draw a translucent mesh with an outline. It shows faintly through what hides it."""
        depth, face = self._render(mesh)
        hit = face >= 0
        shaded = (colour * self._shade(mesh.vertices[mesh.faces[:, 0]], mesh.normals))[face[hit]]
        opacity = np.where(depth[hit] < self._depth[hit] * 1.003, 0.85, 0.3)[:, None]
        self._pixels[hit] += opacity * (shaded - self._pixels[hit])
        outline = cv2.morphologyEx(hit.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        self._pixels[outline > 0] = np.multiply(colour, 0.7)

    def axes(self, pose: Array, length: float) -> None:
        """A frame as RViz draws it: x red, y green, z blue."""
        origin, *tips = np.rint(self._project(transform(pose, length * np.eye(4, 3, -1)))).astype(int).tolist()
        for tip, colour in zip(tips, [(222, 48, 48), (36, 168, 72), (40, 96, 232)], strict=True):
            cv2.line(self._pixels, origin, tip, colour, 3 * _OVERSAMPLING)

    def label(self, points: Array, text: str, colour: Colour) -> None:
        """Name what `points` lie on, at the middle of those that are in sight."""
        pixels, depths = self._project(points), transform(inverse(self._pose), points)[:, 2]
        u, v = pixels.astype(int).clip(0, self._side - 1).T
        seen = depths < 1.005 * self._depth[v, u]
        pixels = pixels[seen] if seen.any() else pixels
        middle = pixels[np.argmin(np.linalg.norm(pixels - pixels.mean(axis=0), axis=1))]
        self._labels.append((middle, text, colour))

    def finish(self, title: str, caption: str, legend: Mapping[str, Colour] | None = None) -> Array:
        """(size, size, 3) uint8 RGB."""
        image = Image.fromarray(self._pixels.clip(0, 255).astype(np.uint8))
        pen, em = ImageDraw.Draw(image), self._side // 36
        pen.rectangle((0, 0, self._side, 3.4 * em), fill=PAPER)
        pen.text((em, 0.6 * em), title, INK, ImageFont.load_default(1.25 * em))
        font = ImageFont.load_default(0.8 * em)
        while pen.textlength(caption, font) > self._side - 2 * em:
            caption = caption[:-4] + "..."
        pen.text((em, 2.15 * em), caption, (104, 112, 128), font)
        self._draw_labels(pen, em)
        self._draw_legend(pen, em, legend or {})
        return np.asarray(image.resize((self._size, self._size), Image.Resampling.LANCZOS))

    def _draw_labels(self, pen: ImageDraw.ImageDraw, em: int) -> None:
        """Each beside the subject, on its nearer side; one that finds no room is left out."""
        font, taken = ImageFont.load_default(0.85 * em), [(0.0, 0.0, float(self._side), 3.4 * em)]
        placed = []
        for (u, v), text, colour in self._labels:
            width, height = pen.textlength(text, font) + em, 1.4 * em
            row = np.append(self._outline[np.abs(self._outline[:, 1] - v + em) < 2 * em, 0], u)
            outward = row.max() + 1.2 * em if row.max() - u < u - row.min() else row.min() - 1.2 * em - width
            left = float(np.clip(outward, 0.3 * em, max(self._side - width - 0.3 * em, 0.3 * em)))
            tops = (v + (step - 1) * 1.15 * height for step in (0, 1, -1, 2, -2, 3, -3))
            box = next((b for top in tops if _is_clear(b := (left, top, left + width, top + height), taken)), None)
            if box is not None:
                taken.append(box)
                placed.append((box, text, colour))
                pen.line((u, v, float(np.clip(u, box[0], box[2])), box[1] + height / 2), INK, _OVERSAMPLING)
                pen.ellipse((u - em / 7, v - em / 7, u + em / 7, v + em / 7), INK)
        for box, text, colour in placed:
            pen.rounded_rectangle(box, em / 3, "white", colour, 2 * _OVERSAMPLING)
            pen.text(((box[0] + box[2]) / 2, (box[1] + box[3]) / 2), text, INK, font, "mm")

    def _draw_legend(self, pen: ImageDraw.ImageDraw, em: int, legend: Mapping[str, Colour]) -> None:
        font, left, middle = ImageFont.load_default(0.75 * em), float(em), self._side - 1.0 * em
        for text, colour in legend.items():
            width = pen.textlength(text, font) + 1.8 * em
            if left + width > self._side:
                left, middle = em, middle - 1.1 * em
            pen.ellipse((left, middle - 0.35 * em, left + 0.7 * em, middle + 0.35 * em), colour)
            pen.text((left + em, middle), text, INK, font, "lm")
            left += width

    def _render(self, mesh: Mesh) -> tuple[Array, Array]:
        depth, face = render_mesh(mesh, self._pose, self._intrinsics, (self._side, self._side))
        return np.where(face >= 0, depth, np.inf), face

    def _shade(self, points: Array, normals: Array) -> Array:
        facing = np.sign(np.sum(normals * (self._pose[:3, 3] - points), axis=1))
        return (0.76 + 0.3 * facing * (normals @ self._light))[:, None]

    def _project(self, points: Array) -> Array:
        projected = transform(inverse(self._pose), points) @ self._intrinsics.T
        return (projected[:, :2] / np.maximum(projected[:, 2:], 1e-6)).clip(-self._side, 2 * self._side)


def _is_clear(box: Sequence[float], others: Sequence[Sequence[float]]) -> bool:
    return all(box[2] < o[0] or o[2] < box[0] or box[3] < o[1] or o[3] < box[1] for o in others)
