"""The completed objects and the missing parts, as point clouds."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from part_completion.messages.outgoing.builder import Builder, octets
from part_completion.messages.outgoing.frames import sure_parts
from part_completion.messages.outgoing.markers import SURE
from part_completion.results import Array, Result

# PCL and RViz expect `rgb` to be called a float, and to hold the bytes blue, green, red.
_POINT = np.dtype(
    [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<f4"), ("object", "<u4"), ("part", "<u2"), ("observed", "u1")],
    align=True,
)
_DATATYPES = {"uint8": 2, "uint16": 4, "uint32": 6, "float32": 7}


def completed(build: Builder, result: Result) -> Any:
    pieces = [
        _points(part.points, part.colours, whole.id, index, part.observed)
        for whole in result.objects
        for index, part in enumerate(whole.parts)
    ]
    return _cloud(build, pieces)


def missing(build: Builder, result: Result) -> Any:
    colour = np.multiply(SURE, 255)
    return _cloud(
        build, [_points(part.points, colour, 0, index, False) for index, part in enumerate(sure_parts(result))]
    )


def _points(places: Array, colours: Array, whole: int, part: int, observed: ArrayLike) -> Array:
    points = np.zeros(len(places), _POINT)
    points["x"], points["y"], points["z"] = places.T
    points["rgb"].view("<u4")[:] = colours.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    points["object"], points["part"], points["observed"] = whole, part, observed
    return points


def _cloud(build: Builder, pieces: list[Array]) -> Any:
    # As bytes, because joining records would drop their padding.
    data = np.concatenate([np.empty(0, np.uint8), *(piece.view(np.uint8) for piece in pieces)])
    fields = [
        build("sensor_msgs/PointField", name=name, offset=offset, datatype=_DATATYPES[kind.name], count=1)
        for name, (kind, offset, *_) in (_POINT.fields or {}).items()
    ]
    shape = {"height": 1, "width": len(data) // _POINT.itemsize, "point_step": _POINT.itemsize, "row_step": len(data)}
    return build(
        "sensor_msgs/PointCloud2", header=build.header(), fields=fields, data=octets(data), is_dense=True, **shape
    )
