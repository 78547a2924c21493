"""The build as a GIF: the simulated cell, with what a listener last received laid over it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from part_completion.demo.cell import Cell
from part_completion.evaluation.canvas import INK, PAPER, Colour
from part_completion.files import written
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import orbit
from part_completion.geometry.raster import pinhole
from part_completion.results import Array
from part_completion.synthetic.sensor import film
from part_completion.synthetic.shapes import box

_WIDTH, _HEIGHT, _OVERSAMPLING = 640, 440, 2
_VIEW = orbit((0, 0.42, 0.4), 3.0, 0.3, 0.42)
_MAT = box((-0.6, -0.55, -0.01), (0.6, 1.45, 0))
_WOOD, _MAT_GREY, _NEXT, _LATER, _PICK = (
    (222, 184, 135),
    (228, 231, 237),
    (255, 128, 24),
    (255, 205, 160),
    (40, 150, 255),
)


class Animation:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._stills: list[tuple[Image.Image, int]] = []

    def add(self, caption: str, missing: Sequence[tuple[str, Array]], step: dict[str, tuple[str, Array]]) -> None:
        """`missing` and `step` hold kit parts' names and poses, as they were received."""
        solid = [(_MAT, _MAT_GREY), *((mesh, _WOOD) for mesh in self._cell.placed_meshes().values())]
        first = step["place"][0] if step else None
        ghosts = [(self._ghost(name, pose), _NEXT if name == first else _LATER) for name, pose in missing]
        if "pick" in step and caption.startswith("next_step"):
            ghosts.append((self._ghost(*step["pick"]), _PICK))
        image = Image.fromarray((0.35 * _draw(solid) + 0.65 * _draw(solid + ghosts)).astype(np.uint8))
        image = image.reduce(_OVERSAMPLING)
        pen = ImageDraw.Draw(image)
        pen.text((16, 10), caption, INK, ImageFont.load_default(22))
        pen.text((16, _HEIGHT - 26), "orange: missing_parts    blue: pick", (104, 112, 128), ImageFont.load_default(14))
        self._stills.append((image, 90 if caption.startswith("carrying") else 1100))

    def save(self, path: Path) -> None:
        images, milliseconds = zip(*self._stills, strict=True)
        with written(path) as draft:
            images[0].save(draft, save_all=True, append_images=images[1:], duration=list(milliseconds), loop=0)

    def _ghost(self, name: str, pose: Array) -> Mesh:
        """A little swollen, to show on a part that lies in the same place."""
        mesh = self._cell.meshes[name]
        return Mesh(mesh.vertices + 0.003 * np.sign(mesh.vertices), mesh.faces).moved(pose)


def _draw(things: Sequence[tuple[Mesh, Colour]]) -> Array:
    meshes, colours = zip(*things, strict=True)
    width, height = _WIDTH * _OVERSAMPLING, _HEIGHT * _OVERSAMPLING
    camera = pinhole(width, height, 1.2 * width)
    rng = np.random.default_rng(0)
    view = film(meshes, _VIEW, rng, intrinsics=camera, shape=(height, width), floor=False, colours=colours, noise=0)
    return np.where(view.depth[..., None] > 0, np.asarray(view.colour), np.array(PAPER, np.uint8))
