"""Tracklet management in training (FusionTrack, section 3.7.2), where a tracklet's key is its true identity."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusiontrack_cli.model.assignment import taken
from fusiontrack_cli.model.boxes import iou
from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.model.queries import Affinity, Followed, Objects
from fusiontrack_cli.model.rows import take
from fusiontrack_cli.tracking.manager import Births, Manager
from fusiontrack_cli.tracking.tracklets import Tracklets, Verdict
from fusiontrack_cli.training.batches import roll
from fusiontrack_cli.training.clips.clip import Truth
from fusiontrack_cli.training.recipe import Teaching

FAKE = -1
FOUND_IOU = 0.5


@dataclass(frozen=True)
class Lesson:
    """What is known of one frame. owners: (batch, objects), each detection's identity or -1;  dice: (batch, DICE)"""

    truth: Truth
    owners: Tensor
    dice: Tensor

    def matches(self, tracklets: Tracklets) -> Tensor:
        """(batch, tracks): each track's row of the truth, or -1 for a fake and for someone who has left."""
        present = take(self.truth.present, tracklets.keys.clamp(min=0))
        return torch.where(present & tracklets.alive & (tracklets.keys >= 0), tracklets.keys, -1)


class Teacher(Manager):
    """Runs the tracker's own rules, and corrects them often enough that a tracklet keeps its identity.

    In the other frames the model's claims stand, so it meets its own mistakes and learns to recover from them.
    """

    def __init__(self, config: TrackingConfig, teaching: Teaching, lesson: Lesson) -> None:
        super().__init__(config, lesson.owners.new_zeros(len(lesson.owners)))
        self.teaching, self.lesson = teaching, lesson

    def settle(self, tracklets: Tracklets, affinity: Affinity) -> Tensor:
        own, owners = super().settle(tracklets, affinity), self.lesson.owners
        real = tracklets.alive & (tracklets.keys >= 0)
        found, right = ((tracklets.keys[..., None] == owners[:, None]) & real[..., None]).max(2)
        harmless = ~real & (take(owners, own.clamp(min=0)) < 0)
        corrected = torch.where(found, right, torch.where(harmless, own, -1))
        return torch.where(roll(self.lesson.dice, 0, 1) < self.teaching.own_claims, own, corrected)

    def found(self, tracklets: Tracklets, xyxy: Tensor, shown: Tensor) -> Tensor:
        matches = self.lesson.matches(tracklets)
        on_target = (matches >= 0) & (iou(xyxy, take(self.lesson.truth.xyxy, matches.clamp(min=0))) > FOUND_IOU)
        return torch.where(tracklets.keys >= 0, on_target, shown)

    def judge(self, tracklets: Tracklets, followed: Followed) -> Verdict:
        verdict = super().judge(tracklets, followed)
        dropped = roll(self.lesson.dice, 1, verdict.kept.shape[1]) < self.teaching.drop
        return verdict.replace(kept=verdict.kept & ~dropped & (tracklets.keys >= FAKE))

    def births(self, tracklets: Tracklets, verdict: Verdict, objects: Objects) -> Births:
        """A detection of someone without a tracklet starts a real one. Any other that passes starts a fake."""
        births, owners = super().births(tracklets, verdict, objects), self.lesson.owners
        tracked = taken(torch.where(verdict.kept, tracklets.keys.clamp(min=-1), -1), self.lesson.truth.present.shape[1])
        new = (owners >= 0) & ~take(tracked, owners.clamp(min=0))
        return Births(births.born, torch.where(new, owners, FAKE), births.shown)
