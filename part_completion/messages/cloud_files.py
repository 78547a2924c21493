"""Point-cloud files."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from part_completion.geometry.clouds import MAX_EXTENT
from part_completion.messages.clouds import view_of
from part_completion.messages.fields import BadFrame
from part_completion.results import Array, Frame, InputError

SUFFIXES = (".ply", ".pcd", ".xyz", ".xyzn", ".xyzrgb", ".pts")
MAX_POINTS = 20_000_000
_VERTEX = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3)])


class Cloud(NamedTuple):
    points: Array  # (N, 3) metres
    colours: Array | None  # (N, 3) uint8


def read_cloud(path: Path) -> Cloud | Frame:
    """An organised PCD still tells where its camera was, and so comes back as that camera's Frame."""
    header = _header(path)
    declared = re.search(r"^(?:POINTS|element vertex) (\d+)", header, re.MULTILINE)
    count = int(declared[1]) if declared else path.stat().st_size // 50
    if count > MAX_POINTS:
        raise InputError(f"{path} has about {count:,} points, past the limit of {MAX_POINTS:,}: thin it")
    if path.suffix.lower() == ".ply":
        points, colours = _read_ply(path)
    else:
        import open3d as o3d

        with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
            cloud = o3d.io.read_point_cloud(path, format=path.suffix.lower()[1:])
        points = np.array(cloud.points)
        colours = np.rint(255 * np.asarray(cloud.colors)).astype(np.uint8) if cloud.has_colors() else None
    valid = np.isfinite(points).all(axis=1)
    if valid.sum() < 3:
        raise InputError(f"{path} is not a readable point cloud, or holds no points")
    if (extent := np.ptp(points[valid], axis=0).max()) > MAX_EXTENT:
        raise InputError(f"{path} spans {extent:.4g} m, past the limit of {MAX_EXTENT:g}: is it in metres?")
    rows = re.search(r"^HEIGHT (\d+)", header, re.MULTILINE)
    if rows and int(rows[1]) > 1 and len(points) % int(rows[1]) == 0:
        shape = int(rows[1]), -1, 3
        with suppress(BadFrame):  # moved out of its camera's frame, it is a cloud like any other
            return replace(
                view_of(points.reshape(shape), None if colours is None else colours.reshape(shape)), posed=False
            )
    return Cloud(points[valid], None if colours is None else colours[valid])


def _header(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(4096).decode("latin-1")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read_ply(path: Path) -> Cloud:
    """Not by Open3D, which answers a file that is cut short with points that it never read."""
    from trimesh.exchange.ply import load_ply

    try:
        with path.open("rb") as file:
            found = load_ply(file, skip_materials=True)
        colours = found.get("vertex_colors")
        return Cloud(np.asarray(found["vertices"], float), None if colours is None else colours[:, :3].astype(np.uint8))
    except Exception as error:  # its parser raises whatever the bad bytes lead to
        raise InputError(f"{path} is not a readable PLY file: {error}") from None


def write_cloud(path: Path, points: Array, colours: Array) -> None:
    """As binary PLY."""
    vertices = np.empty(len(points), _VERTEX)
    vertices["xyz"], vertices["rgb"] = points, colours
    fields = [*(f"float {axis}" for axis in "xyz"), *(f"uchar {band}" for band in ("red", "green", "blue"))]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [*(f"property {field}" for field in fields), "end_header\n"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join(header).encode() + vertices.tobytes())
