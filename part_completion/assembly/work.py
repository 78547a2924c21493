"""What is known of the work in progress, and how each frame changes it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from part_completion.assembly.evidence import Evidence
from part_completion.assembly.product import Product
from part_completion.assembly.tracking import Body, followed
from part_completion.assembly.views import Views
from part_completion.geometry.planes import Plane
from part_completion.results import Array
from part_completion.scene.sightings import Keyframe, Sightings

GONE = "the assembly has moved or gone"
_LOOSE_A_FRAME = 3  # they take turns, so that a frame's cost is bounded


@dataclass(frozen=True, eq=False)
class Work:
    product: Product
    body: Body
    vouched: Array  # (P,) the parts whose places a search found to be beyond dispute
    points: Array  # (N, 3) what is built, as scanned, in the model's frame
    up: Array
    floor: Plane | None
    stamp: int  # of the newest frame that it takes account of
    searched: int | None = None  # the stamp of the scene in which it was last looked for; None if it should be again
    ambiguous: bool = False  # another pose explains the scan as well
    doubt: str = ""  # why a picture search trusts none of its answer
    discord: str = ""  # how the views disagree, if they do
    loose: dict[int, Body] = field(default_factory=dict)  # by the part that each is
    lain: dict[int, Array] = field(default_factory=dict)  # the last T_world_part that each loose part was given
    loose_since: int = 0  # before this, frames may show parts that have since been picked up
    lacked: Array | bool = False  # (P,) the parts that have ever been surely missing
    scores: Array | None = None  # (P,) from a search that gives its own

    @property
    def distrust(self) -> str:
        """Why no pose is sure; empty if one may be."""
        return self.discord or self.doubt

    @property
    def last_seen(self) -> int:
        """The newest frame that showed any of its parts, or of their places."""
        return max(self.body.stamp, int(self.body.evidence.stamps.max()))

    @property
    def order(self) -> list[int]:
        """The missing parts, as they are to be fitted."""
        return self.product.planner.order(self.body.evidence.present, self.body.evidence.missing)

    @property
    def sought(self) -> list[int]:
        """Those of them that have not been found lying about."""
        return [] if self.distrust else [part for part in self.order if part not in self.loose]

    def after(self, keyframe: Keyframe) -> Work:
        view, stamp = Views(Sightings((keyframe,), keyframe.device), self.floor), keyframe.frame.stamp
        body = followed(self.body, view)
        # One frame cannot tell an empty place from a face that reads too deep. A search, which has them all, can.
        gone = body.evidence.missing & ~self.body.evidence.missing
        if gone.any():
            body = replace(body, evidence=body.evidence.where(gone, Evidence.none(body.model)))
        fitted = body.evidence.present & self.body.evidence.missing
        loose = {part: each for part, each in self.loose.items() if not body.evidence.present[part]}
        in_sight = [part for part, each in loose.items() if view.shows(each.pose, each.model.corners)]
        for part in sorted(in_sight, key=lambda part: loose[part].stamp)[:_LOOSE_A_FRAME]:
            loose[part] = followed(loose[part], view)
        loose = {part: each for part, each in loose.items() if each.lost is None and not _held(each, keyframe)}
        return replace(
            self,
            body=body,
            vouched=self.vouched & ~fitted,
            searched=None if gone.any() else self.searched,
            stamp=max(stamp, self.stamp),
            loose=loose,
            loose_since=stamp if np.any(fitted) or len(loose) < len(self.loose) else self.loose_since,
        )


def _held(body: Body, keyframe: Keyframe) -> bool:
    return bool(Views.excluded(keyframe, body.pose, body.model.witnesses.points).any())
