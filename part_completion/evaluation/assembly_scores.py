"""Holds an answer's missing and loose parts against the truth. docs/evaluation.md defines each figure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from part_completion.evaluation.shapes import Shape, chamfer, length
from part_completion.evaluation.truth import TruePart, Truth
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import transform
from part_completion.results import Array, AssemblyResult, MissingPart

Samples = dict[str, list[float]]  # by figure, one value for each thing that it is taken over
NOT_GIVEN = 10.0  # metres: the error of a part that has no answer
_PA_CHAMFER, _PLACED_SHARE, _PLACED_CAD, _FOUND = 0.01, 0.02, 0.005, 0.01


@dataclass(frozen=True, eq=False)
class Match:
    """A truly missing part, and the answer's part that stands for it."""

    true: TruePart
    shape: Shape  # of the equal completions, in the one nearest the answer
    guess: MissingPart | None
    error: float
    placed: bool


def score_assembly(answer: AssemblyResult | None, truth: Truth, cad: bool) -> tuple[Samples, list[Match]]:
    parts = answer.missing if answer else ()
    guesses = [Shape(Mesh(part.vertices, part.faces).moved(part.T_world_part)) for part in parts]
    samples, matches = _score_missing(answer, guesses, truth, cad) if truth.missing else ({}, [])
    right = [match.guess for match in matches if match.placed]
    samples["sure_precision"] = [100.0 * (part in right) for part in parts if part.sure]
    samples["solved"] = [100.0 * (answer is not None and len(right) == len(truth.missing) == len(parts))]

    meshes = {part.name: Mesh(part.vertices, part.faces) for part in parts}
    lying = [Shape(meshes[part.name].moved(part.T_world_part)) for part in (answer.loose if answer else ())]
    true_lying = [Shape(part.mesh) for part in truth.loose]
    found = _most_pairs([[guess.error(true) <= _FOUND for guess in lying] for true in true_lying])
    samples["found"], samples["found_precision"] = _share(found, len(true_lying)), _share(found, len(lying))
    samples["false_frames"] = [samples["sure_precision"].count(0.0) + len(lying) - found]
    return samples, matches


def _score_missing(
    answer: AssemblyResult | None, guesses: list[Shape], truth: Truth, cad: bool
) -> tuple[Samples, list[Match]]:
    size, unit, symmetries = _product(truth)
    if not truth.built and answer is not None:
        size = length(np.vstack([answer.points, *(part.mesh.vertices for part in truth.missing)]))
    wanted = [Shape(part.mesh) for part in truth.missing]

    def paired(pose: Array) -> tuple[float, Array, dict[int, int], Array]:
        costs = np.array([[chamfer(transform(pose, w.points), g.points) for g in guesses] for w in wanted]) / unit**2
        # Capped, so that a part that is wrong anyway cannot pull a right one from its partner.
        capped = np.minimum(costs, 5 * _PA_CHAMFER)
        rows, columns = linear_sum_assignment(capped + costs / 1000)
        return capped[rows, columns].sum(), pose, dict(zip(rows, columns, strict=True)), costs

    _, pose, partner, costs = min(map(paired, symmetries), key=lambda pairing: pairing[0])
    wanted = [Shape(shape.mesh.moved(pose)) for shape in wanted]
    samples: Samples = {"PA": [], "median_offset_mm": [], "median_degrees": []}
    matches = []
    for row, (true, shape) in enumerate(zip(truth.missing, wanted, strict=True)):
        if answer is None or row not in partner:
            matches.append(Match(true, shape, None, NOT_GIVEN, False))
            samples["PA"].append(0.0)
            continue
        guess, accurate = guesses[partner[row]], costs[row, partner[row]] < _PA_CHAMFER
        error = min(guess.error(shape), NOT_GIVEN)
        placed = error <= (_PLACED_CAD if cad else _PLACED_SHARE * size)
        matches.append(Match(true, shape, answer.missing[partner[row]], error, placed))
        samples["PA"].append(100.0 * accurate)
        if accurate and guess.resembles(shape):
            samples["median_offset_mm"].append(1000 * float(np.linalg.norm(guess.centre - shape.centre)))
            samples["median_degrees"].append(float(np.degrees(guess.turn_onto(shape))))
    samples["MA"] = _share(_most_pairs([[g.resembles(w) for g in guesses] for w in wanted]), len(wanted))
    samples["placed"] = [100.0 * match.placed for match in matches]
    samples["sure_recall"] = [100.0 * bool(match.placed and match.guess and match.guess.sure) for match in matches]
    samples["median_mm"] = [1000 * match.error for match in matches]
    if guesses:
        samples["CCD"] = [100 * chamfer(*(np.vstack([s.points for s in side]) for side in (wanted, guesses))) / unit**2]
    return samples, matches


@lru_cache(maxsize=1)
def _product(truth: Truth) -> tuple[float, float, list[Array]]:
    """Its length, that of its longest part, and the poses that turn what is built onto itself."""
    meshes = [*truth.built, *(part.mesh for part in truth.missing)]
    size, unit = length(Mesh.joined(meshes).vertices), max(length(mesh.vertices) for mesh in meshes)
    return size, unit, Shape(Mesh.joined(truth.built)).symmetries(size / 200) if truth.built else [np.eye(4)]


def _most_pairs(fits: list[list[bool]]) -> int:
    table = np.array(fits, bool, ndmin=2)
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def _share(good: int, total: int) -> list[float]:
    return [100.0 * (index < good) for index in range(total)]
