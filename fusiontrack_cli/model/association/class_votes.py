"""Which classes a track has been detected as. A detector may call one vehicle a car, and in the next frame a truck."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fusiontrack_cli.model.rows import Rows

KEPT = 3
"""A further class takes the place of the rarest."""


@dataclass(frozen=True)
class ClassVotes(Rows):
    """classes, counts: (batch, tracks, KEPT), the commonest first. An unused place has no votes."""

    classes: Tensor
    counts: Tensor

    @staticmethod
    def begun(classes: Tensor) -> "ClassVotes":
        """From one detection each: (batch, tracks)."""
        counts = F.pad(torch.ones_like(classes)[..., None], (0, KEPT - 1))
        return ClassVotes(classes[..., None].repeat(1, 1, KEPT), counts)

    def include(self, classes: Tensor) -> Tensor:
        """(batch, tracks, n) bool: whether each track has been detected as each of `classes`, (batch, n)."""
        return (self.classes[..., None] == classes[:, None, None]).any(2)

    def added(self, matched: Tensor, classes: Tensor) -> "ClassVotes":
        """With a vote for `classes` from the tracks that were `matched`. Both are (batch, tracks)."""
        known = (self.classes == classes[..., None]) & (self.counts > 0)
        last = torch.arange(KEPT, device=classes.device) == KEPT - 1
        place = torch.where(known.any(2, keepdim=True), known, last) & matched[..., None]
        counts = torch.where(place, self.counts * known + 1, self.counts)
        order = counts.argsort(dim=2, descending=True, stable=True)
        return ClassVotes(
            torch.where(place, classes[..., None], self.classes).gather(2, order), counts.gather(2, order)
        )
