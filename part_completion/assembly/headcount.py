"""What `missing` in kit.yaml adds to the views, for a CAD kit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from part_completion.assembly.work import Work
from part_completion.results import Array


@dataclass(frozen=True, eq=False)
class Headcount:
    suspects: Array  # (P,) the parts that may have been missing all along, unseen
    unfound: int | None  # how many of them are; None if the kit does not say, or cannot be right
    remark: str = ""

    @classmethod
    def of(cls, work: Work, told: int | None) -> Headcount:
        """`told` is how many parts were missing when work started."""
        evidence = work.body.evidence
        lacked = evidence.missing | work.lacked
        suspects = ~lacked & ~evidence.was_present
        if told is None or work.product.scanned:
            return cls(suspects, None)
        unfound = told - int(lacked.sum())
        if 0 <= unfound <= suspects.sum():
            return cls(suspects, unfound)
        return cls(suspects, None, f"; `missing: {told}` in kit.yaml does not fit what is seen, and is ignored")

    @property
    def guessed(self) -> Array:
        """(P,) the parts that the count leaves no choice about. It may be out of date, so none of them is sure."""
        return self.suspects if self.unfound == self.suspects.sum() else np.zeros_like(self.suspects)

    @property
    def cleared(self) -> Array:
        """(P,) the parts that cannot be missing, since all that were have been found."""
        return self.suspects if self.unfound == 0 else np.zeros_like(self.suspects)
