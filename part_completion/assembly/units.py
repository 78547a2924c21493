"""Which units a kit's files may be in, when they state none."""

from __future__ import annotations

import numpy as np

from part_completion.assembly.fitting.subjects import span
from part_completion.assembly.kit import METRES_PER, Kit
from part_completion.geometry.poses import transform
from part_completion.scene.detection import Layout

ASK_FOR_UNITS = "set `units` in kit.yaml"
_SIZES = 0.02, 6.0  # metres across a product
_LARGEST_PART = 0.35, 1.8  # of what is built, in a picture kit


def size_hint(diameter: float, stated: bool) -> str:
    """What to add to the reason why a kit matches nothing."""
    if not _SIZES[0] < diameter < _SIZES[1]:
        return f"; it is {diameter:.3g} m across, so check `units` in kit.yaml"
    return "" if stated else f"; if it is in other units, {ASK_FOR_UNITS}"


def likely_units(kit: Kit, layout: Layout) -> list[str]:
    """A CAD kit is then tried in each. A picture has no scale, so that its kit needs a single one."""
    if kit.units is not None:
        return [kit.units]
    if kit.reference is None:
        size = span(np.vstack([transform(np.asarray(p.T_assembly_part), p.mesh.vertices) for p in kit.parts]))
        return [units for units, metres in METRES_PER.items() if _SIZES[0] < size * metres < _SIZES[1]]
    largest = max(span(part.mesh.vertices) for part in kit.parts)
    share = largest / span(layout.clusters[0].surface.points)
    return [units for units, metres in METRES_PER.items() if _LARGEST_PART[0] < share * metres < _LARGEST_PART[1]]
