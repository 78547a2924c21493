"""How likely each part of an answer is to be rightly placed, and why a whole answer may not be trusted."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import cv2
import numpy as np
from scipy.special import expit

from part_completion.assembly.picture.merit import lead
from part_completion.assembly.picture.pixels import as_image
from part_completion.assembly.picture.placing import Placed, unpacked
from part_completion.assembly.picture.puzzle import Guess, Puzzle
from part_completion.assembly.picture.views import View
from part_completion.geometry.poses import about_z, rigid
from part_completion.weight_files import SHIPPED_FOLDER

CALIBRATION = SHIPPED_FOLDER / "sure.json"
_SAME, _FAR = 0.018, 0.06  # in the scan's length: places that count as one, and that are plainly others
# Of a part's signs and features.
_TELLING = "spread", "matched", "backed", "tension", "retrieved", "pierced", "claiming", "twinned", "lopsided"
_SPIN = rigid(about_z(0.4))  # far from any turn that suits a thing with up to eight sides
_LEAD = 2.0  # a greater margin says no more


def highest_chance(signs: dict[str, float]) -> float:
    """A rival nearly as good makes it a toss-up, whatever else favours it."""
    return 0.5 if signs["margin"] < 0.7 else 1.0


@dataclass(frozen=True, eq=False)
class Confidence:
    puzzle: Puzzle
    guess: Guess
    rivals: Sequence[Guess]
    views: Sequence[View]  # all that were found, tried or not

    @cached_property
    def signs(self) -> list[dict[str, float]]:
        """For each part, the evidence that the calibration weighs."""
        puzzle, guess, signs = self.puzzle, self.guess, []
        other = max((each.score for each in self.views if not puzzle.alike(each, guess.view, 0.5)), default=-np.inf)
        whole = {
            "residual": np.log1p(guess.residual / puzzle.reference.noise),
            "blur": guess.blur,
            "several": np.log(max(len(guess.parts), 1)),
            "view_lead": float(np.clip(guess.view.score - other, -0.3, 0.3)),
            "symmetric": float(len(puzzle.built.turns) > 1),  # it may be only nearly so, and one way round be wrong
            "filmed": float(puzzle.built.scan.filmed),
            "network": float(puzzle.proposer is not None),
        }
        for part in guess.parts:
            near, far = np.sqrt(self._margins(part))
            own = {
                "margin": min(near, far),
                "far_margin": far,
                "pictured": part.pictured,
                "shown": np.tanh(np.arcsinh(max(part.gain, 0) / puzzle.reference.noise)),
                "exchangeable": float(self._exchangeable(part)),
            }
            signs.append(whole | own | {name: (part.features | part.signs)[name] for name in _TELLING})
        return signs

    @cached_property
    def chances(self) -> list[float]:
        return [*map(self._chance, self.guess.parts, self.signs)]

    @cached_property
    def doubt(self) -> str:
        reference, residual = self.puzzle.reference, self.guess.residual
        if residual > 0.12 * reference.mask.sum():
            return "the picture does not match what is in view: it may be of another product"
        strong = cv2.morphologyEx(
            (as_image(self.puzzle.difference(self.guess).cost) > 0.7).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2))
        )
        patches = cv2.connectedComponentsWithStats(strong)[2][1:, cv2.CC_STAT_AREA]
        if patches.max(initial=0) > 2 * reference.noise or residual > 10 * reference.noise:
            return "the picture shows something that neither the scan nor a candidate explains: the kit may lack a part"
        close = [part for rival in self.rivals if rival.score > self.guess.score - 0.6 for part in rival.parts]
        if not self.guess.parts and any(part.gain > reference.noise for part in close):
            return "the picture may show a small part that the scan lacks: look from closer, or give `missing`"
        return ""

    def _chance(self, part: Placed, signs: dict[str, float]) -> float:
        odds = sum(weight * signs.get(name, 1.0) for name, weight in _calibration()["weights"].items())
        return min(float(expit(odds)), highest_chance(signs), 0.5 if self._may_spin(part) else 1.0)

    def _exchangeable(self, part: Placed) -> bool:
        """A board of slightly the wrong size passes if a neighbour that is missing too moves up to it."""
        candidates = self.puzzle.candidates
        board = np.median(candidates.halves[part.candidate]) > 0.1
        return bool(board and len(self.guess.parts) > 1 and candidates.lookalikes[part.candidate].any())

    def _margins(self, part: Placed) -> tuple[float, float]:
        """Its lead over the best answer that has the part a little elsewhere, and the best that has it nowhere near."""
        near = far = _LEAD
        contests: list[tuple[Sequence[Placed], float]] = [((rival,), ahead) for rival, ahead in part.rivals]
        contests += [(rival.parts, lead(self.guess, rival)) for rival in self.rivals]
        for parts, ahead in sorted(((parts, max(ahead, 0.0)) for parts, ahead in contests), key=lambda each: each[1]):
            if ahead >= max(near, far):
                break
            apart = min((self._apart(part, other) for other in parts), default=np.inf)
            near, far = min(near, ahead) if _SAME < apart <= _FAR else near, min(far, ahead) if apart > _FAR else far
        return near, far

    def _apart(self, a: Placed, b: Placed) -> float:
        """The gap between two parts' surfaces, in the nearest of the completions that symmetry makes equal."""
        if a.candidate == b.candidate and self.puzzle.candidates.travel(*unpacked([a]), b.pose) < _SAME / 2:
            return 0.0
        poses = self.puzzle.built.turns @ b.pose
        poses = poses[np.linalg.norm(poses[:, :3, 3] - a.pose[:3, 3], axis=1) < 2 * _FAR]
        gap = partial(self.puzzle.candidates.gap, reach=2 * _FAR)
        gaps = [max(gap(a.candidate, a.pose, b.candidate, p), gap(b.candidate, p, a.candidate, a.pose)) for p in poses]
        return min(gaps, default=np.inf)

    def _may_spin(self, part: Placed) -> bool:
        """What is built is round, and the part is not: a key or a hole, too small to be scanned, may fix its turn."""
        built, spun = self.puzzle.built, _SPIN @ part.pose
        if np.mean(built.nearness.under(_SPIN, built.scan.points[:500]) > 0) < 0.9:
            return False
        return self.puzzle.candidates.gap(part.candidate, spun, part.candidate, part.pose, _SAME) > _SAME


@cache
def _calibration() -> dict:
    return dict(json.loads(CALIBRATION.read_text()))
