"""What supervises the track branch."""

from torch import Tensor

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.tracking.step import Step
from fusiontrack_cli.training import losses
from fusiontrack_cli.training.detection_loss import set_losses
from fusiontrack_cli.training.recipe import LossWeights
from fusiontrack_cli.training.teacher import Lesson

BEST_SHARE = 0.5
"""Of a group's loss, for its best query. The rest is spread over all three, since any may be the most confident."""


def tracking_losses(
    model: FusionTrack, stepped: Step, observation: Observation, lesson: Lesson, weights: LossWeights
) -> dict[str, Tensor]:
    """Every decoder layer's prediction for each track, against its own identity. Each term is (clips,)."""
    tracklets, followed = stepped.before, stepped.followed
    picture = None if model.config.iou_aware else observation.size
    first, *later = (lesson.slot_losses(tracklets, layer, weights, picture) for layer in followed.predictions)
    slots = sum(later, first)
    each = slots.mean(2)
    if slots.shape[2] > 1:
        best = slots.gather(2, lesson.least_loss(tracklets, followed.predictions[-1])[..., None])[..., 0]
        each = each + BEST_SHARE * (best - each) * (lesson.matches(tracklets) >= 0)
    terms = {"tracking": weights.tracking * (each * tracklets.alive).sum(1)}
    if followed.newborn is not None:
        untracked = lesson.untracked(tracklets.keys, tracklets.alive)
        layers, valid = followed.newborn_predictions, followed.newborn.valid
        terms["newborn"] = set_losses(layers, valid, untracked, weights, observation.size)
    if followed.affinities and weights.identity:
        known = tracklets.keys, tracklets.alive, lesson.owners, observation.objects.valid
        first, *later = (losses.identity_loss(block, *known) for block in followed.affinities)
        terms["identity"] = weights.identity * sum(later, first)
    return terms
