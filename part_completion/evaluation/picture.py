"""One picture of a result: the scan, the named parts, and the missing parts in place."""

from __future__ import annotations

from dataclasses import dataclass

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
_PALETTE += [(160, 200, 60), (232, 124, 200), (190, 140, 96)]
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
    pitch: float

    def canvas(self, replaced: Array | None = None) -> Canvas:
        """A canvas with the scan on it; or, around points that the caller will draw, with a pale scan."""
        canvas, scan = Canvas(self.size, self.T_world_camera, self.subject), self.scan
        if replaced is None:
            canvas.discs(scan.points, scan.normals, scan.colours, self.radii, self.opacity)
        else:
            rest = np.isinf(cKDTree(replaced).query(scan.points, distance_upper_bound=3 * self.pitch)[0])
            canvas.discs(
                scan.points[rest], scan.normals[rest], np.array(_BUILT), self.radii[rest], self.opacity[rest] / 2
            )
        return canvas

    def draw(self, canvas: Canvas, points: Array, colours: Array) -> None:
        kept = one_per_cell(points, self.pitch)
        points, colours = points[kept], np.broadcast_to(colours, points.shape)[kept]
        if len(points):
            canvas.discs(points, estimate_normals(points, 20), colours, _radii(points, self.pitch))


def draw_result(scene: Scene, result: Result, size: int = 600) -> Array:
    """uint8 RGB: square panels of `size` pixels, side by side."""
    if len(scene.surface) < 3:
        return np.full((size, size, 3), PAPER, np.uint8)
    stage = _stage(scene, result, size)
    scan, views = stage.canvas(), len(scene.sightings.keyframes)
    scan.deepen()
    panels = [scan.finish("Scan", f"{views} view{'s' * (views != 1)}, fused" if views else "A point cloud")]
    if result.objects or result.assembly is None:
        panels.append(_named_parts(stage, result.objects))
    if result.assembly is not None:
        panels.append(_missing_parts(stage, result.assembly))
    return np.hstack(panels)


def _stage(scene: Scene, result: Result, size: int) -> _Stage:
    subject = _subject(scene, result)
    centre = (subject.min(axis=0) + subject.max(axis=0)) / 2
    radius = max(float(np.linalg.norm(subject - centre, axis=1).max()), 0.01)
    T_world_level = rigid(upright(detect(scene).up), centre)
    yaw = _yaw(scene, result, inverse(T_world_level))
    T_world_camera = T_world_level @ orbit([0, 0, 0], 4 * radius, yaw, np.radians(24))

    pitch, reach = 2 * radius / _DETAIL, 1.35 * radius
    scan = scene.finely(centre + reach * np.array([[-1], [1]]), pitch) if pitch < scene.voxel else scene.surface
    scan = scan[one_per_cell(scan.points, pitch / 2)]
    level = transform(inverse(T_world_level), scan.points)
    inner = np.linalg.norm(transform(inverse(T_world_level), subject)[:, :2], axis=1).max()
    opacity = np.minimum((1 - (np.linalg.norm(level[:, :2], axis=1) - inner) / (0.45 * radius)).clip(0, 1), 1)
    shown = (opacity > 0) & (np.abs(level[:, 2]) < reach)
    scan = scan[shown]
    return _Stage(size, T_world_camera, subject, scan, _radii(scan.points, pitch), opacity[shown], pitch)


def _subject(scene: Scene, result: Result) -> Array:
    """The points that must be in the picture."""
    if (assembly := result.assembly) and len(assembly.points):
        loose = [part.box.T_world_box[None, :3, 3] for part in assembly.loose]
        return np.vstack([assembly.points, *(part.points for part in assembly.missing), *loose])
    named = [whole for whole in result.objects if whole.category != "other"] or result.objects
    return np.vstack([whole.points for whole in named]) if named else scene.surface.points


def _yaw(scene: Scene, result: Result, T_level_world: Array) -> float:
    """From the side that lacks a part, if there is one; else a little to the side of the camera's views."""
    if result.assembly and result.assembly.missing:
        gap = transform(T_level_world, result.assembly.missing[0].points)[:, :2]
        if np.linalg.norm(gap.mean(axis=0)) > gap.std(axis=0).max():
            return float(np.arctan2(*gap.mean(axis=0)[::-1])) + 0.3
    eyes = [each.frame.T_world_camera[:3, 3] for each in scene.sightings.keyframes]
    x, y, _ = transform(T_level_world, np.mean(eyes, axis=0)) if eyes else (1.0, 0.3, 0.0)
    return float(np.arctan2(y, x)) + 0.35


def _radii(points: Array, pitch: float) -> Array:
    """Discs just large enough to close the gaps between neighbours; a stray point gets no larger one."""
    if len(points) < 6:
        return np.full(len(points), pitch)
    gaps = cKDTree(points).query(points, [6])[0][:, 0]
    return np.minimum(0.95 * gaps, np.quantile(gaps, 0.9) * 1.3)


def _named_parts(stage: _Stage, objects: tuple[SceneObject, ...]) -> Array:
    canvas = stage.canvas(np.vstack([np.empty((0, 3)), *(whole.points for whole in objects)]))
    labels = list(dict.fromkeys(part.label for whole in objects if whole.category != "other" for part in whole.parts))
    colours: dict[str, Colour] = {label: _PALETTE[i % len(_PALETTE)] for i, label in enumerate(labels)}
    named = [whole for whole in objects if whole.category != "other"]
    for whole in objects:
        tints = []
        for part in whole.parts:
            colour = np.array(colours.get(part.label, _BUILT))
            tints.append(np.where(part.observed[:, None], colour, 0.5 * colour + 127))
        stage.draw(canvas, whole.points, np.vstack(tints))
    canvas.deepen()
    for whole in named if len(named) > 1 else ():
        top = whole.points[np.argmax(whole.points @ whole.T_world_object[:3, 2])]
        canvas.label(top, f"{whole.category} {whole.score:.2f}", INK)
    parts = [part for whole in named for part in whole.parts if len(part.points)]
    if len(named) > 1 or len(parts) > 8:  # one of each kind
        parts = list({part.label: part for part in sorted(parts, key=lambda part: len(part.points))}.values())
    for part in parts:
        canvas.label(_middle(part.points), part.name if len(named) == 1 else part.label, colours[part.label])
    found = ", ".join(whole.category for whole in named) or "No known object"
    return canvas.finish("Named parts", f"{found}. Pale: completed, never seen" if named else found)


def _missing_parts(stage: _Stage, assembly: AssemblyResult) -> Array:
    canvas = stage.canvas(assembly.points)
    stage.draw(canvas, assembly.points, np.array(_BUILT))
    canvas.deepen()
    meshes = {part.name: Mesh(part.vertices, part.faces) for part in assembly.missing}
    for part in assembly.missing:
        colour = _SURE if part.sure else _UNSURE
        canvas.ghost(meshes[part.name].moved(part.T_world_part), colour)
        canvas.label(_middle(part.points), f"assembly/{part.name}" if part.sure else f"{part.name}?", colour)
    for loose in assembly.loose:
        canvas.ghost(meshes[loose.name].moved(loose.T_world_part), _LOOSE)
        canvas.label(loose.box.T_world_box[:3, 3], f"loose/{loose.name}", _LOOSE)
    for part in assembly.missing:
        if part.sure:
            canvas.axes(part.T_world_part, _DETAIL * stage.pitch / 14)
    return canvas.finish("Missing parts", f"{assembly.state}: {assembly.reason}")


def _middle(points: Array) -> Array:
    return points[np.argmin(np.linalg.norm(points - points.mean(axis=0), axis=1))]
