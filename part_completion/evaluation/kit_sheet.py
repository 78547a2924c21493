"""How a kit was understood, in words and in a picture."""

from __future__ import annotations

import colorsys
from functools import cache

import numpy as np

from part_completion.assembly.kit import Kit
from part_completion.assembly.kit_meshes import STEP_SUFFIXES
from part_completion.assembly.product import Product, Shape
from part_completion.evaluation.canvas import Canvas, Colour
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, orbit, rigid
from part_completion.geometry.symmetry import ROUND
from part_completion.results import Array

_SIDE = 720
_LISTED = 6  # contacts of a part


class KitSheet:
    def __init__(self, kit: Kit) -> None:
        self._kit, self._shape = kit, cache(lambda mesh: Shape(mesh, "cpu"))
        self._order, self._product = list(range(len(kit.parts))), None
        if kit.reference is None:
            self._product = Product(kit.parts, kit.order, kit.units or "m", "cpu")
            self._order = self._product.planner.order(np.zeros(len(kit.parts), bool), np.ones(len(kit.parts), bool))

    def text(self) -> str:
        kit, product = self._kit, self._product
        units = f"read in {kit.units}" if kit.units else "no units stated: sizes are the files' own numbers"
        units = "in the file's own units" if kit.parts[0].file.lower().endswith(STEP_SUFFIXES) else units
        if product is None:
            title = f"{kit.name}: a picture kit of {len(kit.parts)} candidates; {units}"
            title += "" if kit.missing is None else f"; {kit.missing} missing"
        else:
            title = f"{kit.name}: a CAD kit of {len(kit.parts)} parts, {self._size(2 * product.model.half)}; {units}"
        size = "size in mm" if kit.units else "size"
        rows = [["step" if product else "count", "part", size, "symmetry", "touches" if product else "file"]]
        rows += [self._row(step, index) for step, index in enumerate(self._order, 1)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([title, "", *lines, *self._warnings()])

    def picture(self) -> Array:
        """The product, or its picture; and beside it the parts, pulled apart or laid out."""
        kit = self._kit
        if kit.reference is None:
            whole = [part.mesh.moved(np.asarray(part.T_assembly_part)) for part in kit.parts]
            centres = np.array([(mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2 for mesh in whole])
            shifts = 1.1 * (centres - centres.mean(axis=0))
            apart = [mesh.moved(rigid(None, shift)) for mesh, shift in zip(whole, shifts, strict=True)]
            return np.hstack([self._drawn(whole, kit.name, False), self._drawn(apart, "In order of assembly", True)])
        boxes = [self._shape(part.mesh).box for part in kit.parts]
        pitch, columns = 1.1 * max(box.size.max() for box in boxes), int(np.ceil(np.sqrt(len(boxes))))
        spots = [rigid(None, (pitch * (i // columns), pitch * (i % columns), 0)) for i in range(len(boxes))]
        laid = [p.mesh.moved(spot @ inverse(b.T_world_box)) for p, b, spot in zip(kit.parts, boxes, spots, strict=True)]
        return self._drawn(laid, f"{kit.name}: candidates", True)

    def _row(self, step: int, index: int) -> list[str]:
        part, product = self._kit.parts[index], self._product
        shape = self._shape(part.mesh)
        turns = len(shape.symmetries if part.symmetry is None else part.symmetry)
        symmetry = "round" if turns >= ROUND else "none" if turns == 1 else f"{turns} turns"
        last = part.file if product is None else self._named(np.flatnonzero(product.planner.contacts[index]))
        return [str(step if product else part.count), part.name, self._size(shape.box.size), symmetry, last]

    def _warnings(self) -> list[str]:
        if self._product is None:
            return []
        shut_out = self._product.planner.shut_out(self._order)
        return ["", f"No straight way in at their step: {self._named(shut_out)}"] if shut_out else []

    def _named(self, parts: Array | list[int]) -> str:
        names = ", ".join(self._kit.parts[part].name for part in parts[:_LISTED])
        return names + f" and {len(parts) - _LISTED} more" * (len(parts) > _LISTED)

    def _size(self, size: Array) -> str:
        return " x ".join(f"{side:.4g}" for side in np.round(np.sort(size)[::-1] * (1000 if self._kit.units else 1), 3))

    def _drawn(self, meshes: list[Mesh], title: str, labelled: bool) -> Array:
        whole = Mesh.joined(meshes)
        low, high = whole.vertices.min(axis=0), whole.vertices.max(axis=0)
        canvas = Canvas(
            _SIDE, orbit((low + high) / 2, 2.5 * float(np.linalg.norm(high - low)), 0.6, 0.5), whole.vertices
        )
        colours = [_colour(index) for index in range(len(meshes))]
        canvas.solid(whole, np.repeat(colours, [len(mesh.faces) for mesh in meshes], axis=0))
        canvas.deepen()
        for step, index in enumerate(self._order if labelled else (), 1):
            name, points = self._kit.parts[index].name[:24], meshes[index].sample(200, np.random.default_rng(0))[0]
            canvas.label(points, f"{step}  {name}" if self._product else name, colours[index])
        return canvas.finish(title, "z is up")


def _colour(index: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(0.08 + 0.382 * index, 0.5, 235)
    return int(red), int(green), int(blue)
