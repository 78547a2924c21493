"""One picture of a result: the scan, the named parts, and the missing parts in place."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from part_completion.evaluation.canvas import INK, PAPER, Canvas, Colour
from part_completion.geometry.clouds import Surface, estimate_normals, one_per_cell
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, orbit, rigid, transform, upright
from part_completion.results import Array, AssemblyResult, Result, SceneObject
from part_completion.scene.detection import detect
from part_completion.scene.map import Scene

_SURE, _UNSURE, _LOOSE, _BUILT = (255, 128, 24), (150, 154, 164), (40, 150, 255), (205, 210, 220)
_PALETTE = [(66, 135, 245), (250, 176, 40), (46, 190, 140), (235, 92, 110), (156, 110, 230), (50, 192, 220)]
_PALETTE += [
    (160, 200, 60),
    (232, 124, 200),
    (190, 140, 96),
    (24, 84, 150),
    (150, 50, 70),
    (20, 120, 90),
    (240, 110, 40),
]
_DETAIL = 220  # points along the subject's diagonal


@dataclass(frozen=True, eq=False)
class _Stage:
    """What every panel shares: the view, and the scan around the subject."""

    size: int
    T_world_camera: Array
    subject: Array
    scan: Surface
    radii: Array
    opacity: Array
    floor: Array  # which of the scan's points lie under the subject
    pitch: float

    def canvas(self, replaced: Array | None = None) -> Canvas:
        """A canvas with the scan on it; or, around points that the caller will draw, with a pale scan."""
        canvas, scan = Canvas(self.size, self.T_world_camera, self.subject), self.scan
        if replaced is None:
            canvas.discs(scan.points, scan.normals, scan.colours, self.radii, self.opacity)
        else:
            apart = np.isinf(cKDTree(replaced).query(scan.points, distance_upper_bound=3 * self.pitch)[0])
            rest = apart | self.floor
            canvas.discs(scan.points[rest], scan.normals[rest], np.array(_BUILT), self.radii[rest], self.opacity[rest])
        return canvas

    def draw(self, canvas: Canvas, points: Array, colours: Array) -> None:
        kept = one_per_cell(points, self.pitch)
        points, colours = points[kept], np.broadcast_to(colours, points.shape)[kept]
        if len(points):
            canvas.discs(points, estimate_normals(points, 20), colours, _radii(points, self.pitch))


def draw_result(scene: Scene, result: Result, size: int = 600, yaw: float | None = None) -> Array:
    """uint8 RGB: square panels of `size` pixels, side by side, seen from the heading `yaw` or from a telling one."""
    if len(scene.surface) < 3:
        return np.full((size, size, 3), PAPER, np.uint8)
    stage = _stage(scene, result, size, yaw)
    scan, views = stage.canvas(), len(scene.sightings.keyframes)
    scan.deepen()
    panels = [scan.finish("Scan", f"{views} view{'s' * (views != 1)}, fused" if views else "A point cloud")]
    if result.objects or result.assembly is None:
        panels.append(_named_parts(stage, result.objects))
    if result.assembly is not None:
        panels.append(_missing_parts(stage, result.assembly))
    return np.hstack(panels)


def _stage(scene: Scene, result: Result, size: int, yaw: float | None) -> _Stage:
    subject = _subject(scene, result)
    centre = (subject.min(axis=0) + subject.max(axis=0)) / 2
    radius = max(float(np.linalg.norm(subject - centre, axis=1).max()), 0.01)
    T_world_level = rigid(upright(detect(scene).up), centre)
    yaw = _yaw(scene, result, inverse(T_world_level)) if yaw is None else yaw
    T_world_camera = T_world_level @ orbit([0, 0, 0], 4 * radius, yaw, np.radians(24))

    pitch, reach = 2 * radius / _DETAIL, 1.35 * radius
    scan = scene.finely(centre + reach * np.array([[-1], [1]]), pitch) if pitch < scene.voxel else scene.surface
    scan = scan[one_per_cell(scan.points, pitch / 2)]
    level, own = (transform(inverse(T_world_level), points) for points in (scan.points, subject))
    beyond = np.linalg.norm(level[:, :2], axis=1) - 0.8 * np.linalg.norm(own[:, :2], axis=1).max()
    opacity = np.cos(np.pi / 2 * (beyond / (0.6 * radius)).clip(0, 1)) ** 2
    floor = level[:, 2] < own[:, 2].min() + pitch
    opacity[np.isfinite(cKDTree(own).query(level, distance_upper_bound=4 * pitch)[0]) & ~floor] = 1
    shown = (opacity > 0.01) & (np.abs(level[:, 2]) < reach)
    scan, radii = _tidied(scan[shown], pitch)
    opacity = np.where(floor, 0.6 * opacity, opacity)
    return _Stage(size, T_world_camera, subject, scan, radii, opacity[shown], floor[shown], pitch)


def _tidied(scan: Surface, pitch: float) -> tuple[Surface, Array]:
    """The scan with even, brightened colours, and the radii of its discs."""
    if len(scan) < 8:
        return scan, _radii(scan.points, pitch)
    colours = np.median(scan.colours[cKDTree(scan.points).query(scan.points, 7)[1]], axis=1)
    return replace(scan, colours=255 * (colours / 255) ** 0.65), _radii(scan.points, pitch)


def _subject(scene: Scene, result: Result) -> Array:
    """The points that must be in the picture."""
    if (assembly := result.assembly) and len(assembly.points):
        loose = [part.box.T_world_box[None, :3, 3] for part in assembly.loose]
        return np.vstack([assembly.points, *(part.points for part in assembly.missing), *loose])
    named = _named(result.objects) or result.objects
    return np.vstack([whole.points for whole in named]) if named else scene.surface.points


def _yaw(scene: Scene, result: Result, T_level_world: Array) -> float:
    """From the side that lacks a part, if there is one; else a little to the side of the camera's views."""
    if result.assembly and result.assembly.missing:
        gaps = [transform(T_level_world, part.points)[:, :2] for part in result.assembly.missing]
        gap = max(gaps, key=lambda each: float(np.linalg.norm(each.mean(axis=0))))
        if np.linalg.norm(gap.mean(axis=0)) > gap.std(axis=0).max():
            return float(np.arctan2(*gap.mean(axis=0)[::-1])) + 0.3
    eyes = [each.frame.T_world_camera[:3, 3] for each in scene.sightings.keyframes]
    x, y, _ = transform(T_level_world, np.mean(eyes, axis=0)) if eyes else (1.0, 0.3, 0.0)
    return float(np.arctan2(y, x)) + 0.35


def _radii(points: Array, pitch: float) -> Array:
    """Discs just large enough to close the gaps between neighbours; a stray point gets a speck."""
    if len(points) < 6:
        return np.full(len(points), pitch)
    gaps = cKDTree(points).query(points, [6])[0][:, 0]
    return np.where(gaps > 2 * np.quantile(gaps, 0.9), pitch / 4, np.minimum(0.95 * gaps, 1.3 * np.quantile(gaps, 0.9)))


def _named(objects: tuple[SceneObject, ...]) -> list[SceneObject]:
    return [whole for whole in objects if whole.category != "other" and whole.score >= 0.5]


def _named_parts(stage: _Stage, objects: tuple[SceneObject, ...]) -> Array:
    named = _named(objects)
    canvas = stage.canvas(np.vstack([np.empty((0, 3)), *(whole.points for whole in named)]))
    parts = [part for whole in named for part in whole.parts if len(part.points)]
    labels = dict.fromkeys(part.label for part in parts)
    colours: dict[str, Colour] = {label: _PALETTE[i % len(_PALETTE)] for i, label in enumerate(labels)}
    for whole in named:
        tints = [np.array(colours.get(part.label, _BUILT)) + np.zeros_like(part.points) for part in whole.parts]
        tint, seen = np.vstack(tints), np.concatenate([part.observed for part in whole.parts])
        stage.draw(canvas, whole.points, np.where(seen[:, None], tint, 0.55 * tint + 115))
    canvas.deepen()
    counts = Counter(whole.category for whole in named)
    found = ", ".join(f"{count} {category}" for category, count in counts.items())
    caption = f"{found}; pale surfaces were completed, not seen" if named else "No object scores 0.5 or more"
    if len(named) == 1 and len(parts) <= 10:
        for part in parts:
            canvas.label(part.points, part.name, colours[part.label])
        return canvas.finish("Named parts", caption)
    for whole in named:
        canvas.label(whole.points, f"{whole.category} {whole.score:.2f}", INK)
    return canvas.finish("Named parts", caption, colours)


def _missing_parts(stage: _Stage, assembly: AssemblyResult) -> Array:
    canvas = stage.canvas(assembly.points)
    stage.draw(canvas, assembly.points, np.array(_BUILT))
    canvas.deepen()
    meshes = {part.name: Mesh(part.vertices, part.faces) for part in assembly.missing}
    for part in assembly.missing:
        colour = _SURE if part.sure else _UNSURE
        canvas.ghost(meshes[part.name].moved(part.T_world_part), colour)
        canvas.label(part.points, f"assembly/{part.name}" if part.sure else f"{part.name}?", colour)
    for loose in assembly.loose:
        canvas.ghost(meshes[loose.name].moved(loose.T_world_part), _LOOSE)
        canvas.label(loose.box.T_world_box[None, :3, 3], f"loose/{loose.name}", _LOOSE)
    for part in assembly.missing:
        if part.sure:
            canvas.axes(part.T_world_part, _DETAIL * stage.pitch / 14)
    return canvas.finish("Missing parts", f"{assembly.state}: {assembly.reason}")
