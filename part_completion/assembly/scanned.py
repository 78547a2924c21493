"""Makes a product of what a picture search found, so that it is followed as CAD is."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from part_completion.assembly.evidence import Evidence
from part_completion.assembly.fitting.refinement import Estimate
from part_completion.assembly.fitting.subjects import span
from part_completion.assembly.kit import Kit, KitPart
from part_completion.assembly.product import Product
from part_completion.assembly.recognition import Placement, Recognition
from part_completion.assembly.tracking import Body
from part_completion.assembly.views import Views
from part_completion.assembly.work import Work
from part_completion.geometry.clouds import Surface, one_per_cell
from part_completion.geometry.kernel import Device
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import inverse, tangents, transform
from part_completion.results import Array
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene

_FINENESS = 110  # patches along the scan
_ALIKE = 0.02  # of the product's size: places as near as this are one
_CORNERS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(3) * 2 * np.pi / 3])


def work_from(found: Recognition, earlier: Work | None, kit: Kit, scene: Scene, layout: Layout, device: Device) -> Work:
    """Names, the assembly's frame and the choice among equal completions stay as they were."""
    assert found.T_world_assembly is not None and found.built is not None
    places = [found.T_world_assembly @ each.T_assembly_part for each in found.missing]
    floor, T_world_assembly = Views.of(scene, layout).floor, found.T_world_assembly
    if earlier is not None and earlier.body.lost is None:
        if _still_holds(earlier, found, places):
            return earlier
        T_world_assembly = earlier.body.pose @ earlier.product.model.T_model_source
    back, names = inverse(T_world_assembly), _names(found.missing, places, earlier)
    parts = [KitPart("", "", _patches(found.built).moved(back), T_assembly_part=np.eye(4))]
    for each, name, place in zip(found.missing, names, places, strict=True):
        parts.append(replace(each.part, name=name, T_assembly_part=back @ place))
    order = [name for told in kit.order for name, e in zip(names, found.missing, strict=True) if e.part.name == told]
    product = Product(parts, order, kit.units or "m", device, scanned=True)

    model, pose = product.model, product.T_world_model(T_world_assembly)
    evidence = Evidence.none(model).asserted(model.only(0), ~model.only(0), scene.stamp)
    exact = Estimate(pose, np.diag([1, 1, 1, *[model.diameter**2 / 4] * 3]) / (model.tolerance / 3) ** 2)
    body = Body(model, exact, evidence, scene.stamp, earlier.body.valid_from if earlier else 0)
    vouched, points = np.array([False, *(each.sure for each in found.missing)]), found.built.points
    scores = np.array([1, *(each.score for each in found.missing)])
    work = Work(product, body, vouched, transform(inverse(pose), points), layout.up, floor, scene.stamp)
    return replace(work, doubt=found.doubt, scores=scores, loose_since=body.since)


def _patches(scan: Surface) -> Mesh:
    """A small triangle for each point."""
    size = span(scan.points)
    pitch = max(size / _FINENESS, size / np.sqrt(2 * len(scan)))
    scan = scan[one_per_cell(scan.points, pitch)]
    corners = scan.points[:, None] + pitch * _CORNERS @ tangents(scan.normals)
    return Mesh(corners.reshape(-1, 3), np.arange(3 * len(scan)).reshape(-1, 3))


def _still_holds(earlier: Work, found: Recognition, places: list[Array]) -> bool:
    """Whether the earlier answer was sure, and the new one is that, up to a symmetry of what is built."""
    product, missing = earlier.product, np.flatnonzero(earlier.body.evidence.missing).tolist()
    if earlier.doubt or not earlier.vouched[missing].all():
        return False
    if found.doubt:
        return True  # a hand or a tool in the scan is no reason to give up what tracking confirms
    if sorted(product.parts[part].file for part in missing) != sorted(each.part.file for each in found.missing):
        return False
    if not places:
        return True
    assert found.built is not None
    reach, rng = _ALIKE * product.model.diameter, np.random.default_rng(0)
    lacking = np.vstack([transform(product.T_model_parts[p], product.shape(p).points[:100]) for p in missing])
    wanted = [
        each.part.mesh.moved(place).sample(4000, rng)[0] for each, place in zip(found.missing, places, strict=True)
    ]
    pairs = (
        (lacking, cKDTree(np.vstack(wanted))),
        (earlier.points[:: len(earlier.points) // 200 + 1], cKDTree(found.built.points)),
    )
    alike = [part for part in missing if product.parts[part].file == found.missing[0].part.file]
    turned = [places[0] @ turn @ inverse(product.T_model_parts[p]) for p in alike for turn in product.symmetries(p)]
    return any(
        all((tree.query(transform(pose, points))[0] < reach).mean() > 0.85 for points, tree in pairs)
        for pose in (earlier.body.pose, *turned)
    )


def _names(missing: tuple[Placement, ...], places: list[Array], earlier: Work | None) -> list[str]:
    """A copy of a candidate keeps the number that its place had; a new place gets one that was not in use."""
    known: dict[str, tuple[str, Array]] = {}
    if earlier is not None:
        product = earlier.product
        for part, T_model_part in zip(product.parts[1:], product.T_model_parts[1:], strict=True):
            known[part.name] = part.file, transform(earlier.body.pose @ T_model_part, part.mesh.vertices).mean(axis=0)
    names: list[str] = []
    for each, place in zip(missing, places, strict=True):
        centre = transform(place, each.part.mesh.vertices).mean(axis=0)
        reach = 3 * _ALIKE * earlier.product.model.diameter if earlier else 0
        same = [n for n, (file, at) in known.items() if file == each.part.file and np.linalg.norm(at - centre) < reach]
        numbered = [f"{each.part.name}_{number + 1}" for number in range(each.part.count)]
        options = [each.part.name] if each.part.count == 1 else same + sorted(numbered, key=known.__contains__)
        names.append(next(name for name in options if name not in names))
    return names
