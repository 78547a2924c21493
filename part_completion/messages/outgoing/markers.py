"""What RViz draws: boxes, labels, and the missing parts as translucent meshes."""

from __future__ import annotations

from itertools import count, product
from typing import Any

import numpy as np

from part_completion.geometry.clouds import cell_keys
from part_completion.geometry.poses import rigid
from part_completion.messages.outgoing.builder import Builder
from part_completion.results import Array, Box, MissingPart, Result

SURE, _UNSURE, _LOOSE = (0.1, 0.8, 0.3), (0.6, 0.6, 0.6), (1.0, 0.6, 0.1)
_OBJECT, _PART = (1.0, 1.0, 1.0), (0.3, 0.6, 1.0)
_LINE_LIST, _TEXT, _TRIANGLE_LIST, _DELETE_ALL = 5, 9, 11, 3
_MAX_FACES = 2000  # each costs three Python objects
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = _CORNERS[[end for a in range(8) for bit in (1, 2, 4) if not a & bit for end in (a, a | bit)]]


def markers(build: Builder, result: Result) -> Any:
    drawn, ids = [build("visualization_msgs/Marker", header=build.header(), action=_DELETE_ALL)], count()

    def draw(group: str, kind: int, pose: Array, scale: float, colour: tuple[float, ...], **fields: Any) -> None:
        rgba = build("std_msgs/ColorRGBA", **dict(zip("rgba", (*colour, 1.0), strict=False)))
        look = {"pose": build.pose(pose), "scale": build.xyz("Vector3", [scale] * 3), "color": rgba}
        drawn.append(
            build(
                "visualization_msgs/Marker", header=build.header(), ns=group, id=next(ids), type=kind, **look, **fields
            )
        )

    def points(places: Array) -> list[Any]:
        return [build.xyz("Point", place) for place in places.tolist()]

    def outline(group: str, box: Box, colour: tuple[float, ...]) -> None:
        draw(group, _LINE_LIST, box.T_world_box, 0.003, colour, points=points(_EDGES * box.size))

    def label(group: str, box: Box, colour: tuple[float, ...], text: str) -> None:
        height = float(np.clip(box.size.max() / 10, 0.01, 0.06))
        draw(f"{group}/labels", _TEXT, rigid(None, box.T_world_box[:3, 3]), height, colour, text=text)

    for whole in result.objects:
        outline("objects", whole.box, _OBJECT)
        label("objects", whole.box, _OBJECT, f"{whole.name}:{whole.category}")
        for part in whole.parts:
            outline("parts", part.box, _PART)
            label("parts", part.box, _PART, part.name)
    for missing in result.assembly.missing if result.assembly else ():
        group, colour = ("missing", SURE) if missing.sure else ("unsure", _UNSURE)
        draw(group, _TRIANGLE_LIST, missing.T_world_part, 1.0, (*colour, 0.55), points=points(_triangles(missing)))
        label(group, missing.box, colour, missing.name)
    for loose in result.assembly.loose if result.assembly else ():
        outline("loose", loose.box, _LOOSE)
        label("loose", loose.box, _LOOSE, loose.name)
    return build("visualization_msgs/MarkerArray", markers=drawn)


def _triangles(part: MissingPart) -> Array:
    """(3 F, 3) corners. A fine mesh is coarsened, by merging the vertices in ever larger cells."""
    faces, pitch = part.faces, np.ptp(part.vertices, axis=0).max() / 128
    while len(faces) > _MAX_FACES:
        _, first, cell = np.unique(cell_keys(part.vertices, pitch), return_index=True, return_inverse=True)
        faces = first[cell][faces]
        faces = faces[np.unique(np.sort(faces), axis=0, return_index=True)[1]]
        faces, pitch = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], pitch * 1.5
    return part.vertices[faces.ravel()]
