"""A case as a few thousand points, for the report's 3D view."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence

import numpy as np

from part_completion.evaluation.answers import Json
from part_completion.evaluation.assembly_scores import Match
from part_completion.evaluation.truth import Truth
from part_completion.geometry.mesh import Mesh
from part_completion.results import Array, Result
from part_completion.scene.map import Scene

_POINTS = 5000  # a layer
_STEPS = 32767


def view_of(scene: Scene, result: Result, truth: Truth, matches: Sequence[Match]) -> Json:
    """Layers of little-endian int16 triples, in base 64, that fill the range of the type."""
    rng = np.random.default_rng(0)
    missing, loose = (result.assembly.missing, result.assembly.loose) if result.assembly else ((), ())
    meshes = {part.name: Mesh(part.vertices, part.faces) for part in missing}
    layers = {
        "truth": [
            *(match.shape.dense for match in matches),
            *(part.mesh.sample(_POINTS, rng)[0] for part in truth.loose),
            *(true.points for true in truth.objects),
        ],
        "answer": [
            *(meshes[part.name].moved(part.T_world_part).sample(4 * _POINTS, rng)[0] for part in missing),
            *(meshes[part.name].moved(part.T_world_part).sample(_POINTS, rng)[0] for part in loose),
            *(whole.points for whole in result.objects),
        ],
        "scan": [result.assembly.points] if result.assembly else [],
    }
    clouds = {name: np.vstack([np.empty((0, 3)), *pieces]) for name, pieces in layers.items()}
    subject = np.vstack([*clouds.values(), *(mesh.vertices for mesh in truth.built)])
    subject = subject if len(subject) else np.vstack([scene.surface.points, np.zeros(3)])
    low, high = subject.min(axis=0), subject.max(axis=0)
    centre, radius = (low + high) / 2, max(float(np.linalg.norm(high - low)) / 2, 1e-3)
    if len(clouds["scan"]) == 0:
        clouds["scan"] = scene.surface.points[np.linalg.norm(scene.surface.points - centre, axis=1) < radius]

    def packed(points: Array) -> str:
        chosen = rng.permutation(points)[:_POINTS]
        return b64encode(np.rint((chosen - centre) / radius * _STEPS).astype("<i2").tobytes()).decode()

    return {name: packed(points) for name, points in clouds.items()}
