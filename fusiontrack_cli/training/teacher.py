"""Tracklet management in training (FusionTrack, section 3.7.2), where a tracklet's key is its true identity."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusiontrack_cli.model.association.assignment import taken
from fusiontrack_cli.model.boxes import iou, pairwise_iou
from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.model.decoder.heads import Prediction
from fusiontrack_cli.model.queries import Affinity, Followed, Objects
from fusiontrack_cli.model.rows import take
from fusiontrack_cli.tracking.manager import Births, Manager
from fusiontrack_cli.tracking.tracklets import Tracklets, Verdict
from fusiontrack_cli.training.batches import roll
from fusiontrack_cli.training.clips.clip import Truth
from fusiontrack_cli.training.losses import prediction_losses
from fusiontrack_cli.training.matching import hungarian
from fusiontrack_cli.training.recipe import LossWeights, Teaching

FAKE = -1
SLOT_WEIGHTS = LossWeights(classification=1, regression=5, iou=5)
"""TGFormer's λ for choosing a group's best query."""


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

    def untracked(self, keys: Tensor, alive: Tensor) -> Truth:
        """The truth without those who have a living tracklet. keys, alive: (batch, tracks)"""
        tracked = taken(torch.where(alive, keys.clamp(min=-1), -1), self.truth.present.shape[1])
        return self.truth.replace(present=self.truth.present & ~tracked)

    def slot_losses(
        self, tracklets: Tracklets, prediction: Prediction, weights: LossWeights, picture: Tensor | None
    ) -> Tensor:
        """(batch, tracks, slots): the loss of each query of each group against the group's own target."""
        slots = prediction.xyxy.shape[2]
        matches = self.matches(tracklets).repeat_interleave(slots, 1)
        flat = prediction.map(lambda tensor: tensor.flatten(1, 2))
        return prediction_losses(flat, matches, self.truth, weights, picture).unflatten(1, (-1, slots))

    @torch.no_grad()
    def least_loss(self, tracklets: Tracklets, prediction: Prediction) -> Tensor:
        """(batch, tracks): each group's best slot. The box counts most, since a slot's score follows its occlusion."""
        return self.slot_losses(tracklets, prediction, SLOT_WEIGHTS, None).argmin(2)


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
        overlap = iou(xyxy, take(self.lesson.truth.xyxy, matches.clamp(min=0)))
        return torch.where(tracklets.keys >= 0, (matches >= 0) & (overlap > self.teaching.found_iou), shown)

    def best_slots(self, tracklets: Tracklets, followed: Followed, scores: Tensor) -> Tensor:
        """A group whose target is there speaks through the query of least loss."""
        confident = super().best_slots(tracklets, followed, scores)
        if scores.shape[2] == 1:
            return confident
        least = self.lesson.least_loss(tracklets, followed.predictions[-1])
        return torch.where(self.lesson.matches(tracklets) >= 0, least, confident)

    def judge(self, tracklets: Tracklets, followed: Followed) -> Verdict:
        verdict = super().judge(tracklets, followed)
        dropped = roll(self.lesson.dice, 1, verdict.kept.shape[1]) < self.teaching.drop
        return verdict.replace(kept=verdict.kept & ~dropped & (tracklets.keys >= FAKE))

    def births(self, tracklets: Tracklets, verdict: Verdict, objects: Objects, newborn_only: bool = False) -> Births:
        """A detection of someone without a tracklet starts a real one. Any other that passes starts a fake."""
        births, owners = super().births(tracklets, verdict, objects), self.lesson.owners
        matching = newborn_only or self.teaching.matched_births
        if matching:
            truth = self.lesson.untracked(tracklets.keys, tracklets.alive) if newborn_only else self.lesson.truth
            detected = Prediction(objects.scores.logit(1e-6)[..., None], objects.xyxy)
            owners = hungarian(detected, objects.valid, truth, nearby_only=False)
        new = (owners >= 0) & take(self.lesson.untracked(tracklets.keys, verdict.kept).present, owners.clamp(min=0))
        born = births.born | new if matching else births.born
        if self.teaching.false_positives:
            born = born | self._rivals(tracklets, verdict, objects, objects.valid & (owners < 0))
        return Births(born, torch.where(new, owners, FAKE), births.shown)

    def _rivals(self, tracklets: Tracklets, verdict: Verdict, objects: Objects, spare: Tensor) -> Tensor:
        """(batch, objects): for some real tracks, the spare detection that overlaps them most (after MOTR)."""
        picked = roll(self.lesson.dice, 12, verdict.kept.shape[1]) < self.teaching.false_positives
        overlap, nearest = (pairwise_iou(verdict.xyxy, objects.xyxy) * spare[:, None]).max(2)
        picked = picked & verdict.kept & (tracklets.keys >= 0) & (overlap > 0)
        return taken(torch.where(picked, nearest, -1), spare.shape[1])
