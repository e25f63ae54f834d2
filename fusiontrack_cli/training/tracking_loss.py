"""What supervises the track branch."""

from torch import Tensor

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.tracking.step import Step
from fusiontrack_cli.training import losses
from fusiontrack_cli.training.detection_loss import set_losses
from fusiontrack_cli.training.recipe import LossWeights
from fusiontrack_cli.training.teacher import FrameTargets

BEST_SHARE = 0.5
"""Of a group's loss, for its best query. The rest is spread over all three, since any may be the most confident."""


def tracking_losses(
    model: FusionTrack, stepped: Step, observation: Observation, targets: FrameTargets, weights: LossWeights
) -> dict[str, Tensor]:
    """Every decoder layer's prediction for each track, against its own identity. Each term is (clips,)."""
    tracklets, outputs = stepped.before, stepped.outputs
    picture = None if model.config.iou_aware else observation.size
    first, *later = (targets.slot_losses(tracklets, layer, weights, picture) for layer in outputs.predictions)
    slots = sum(later, first)
    each = slots.mean(2)
    if slots.shape[2] > 1:
        best = slots.gather(2, targets.least_loss(tracklets, outputs.predictions[-1])[..., None])[..., 0]
        each = each + BEST_SHARE * (best - each) * (targets.truth_rows(tracklets) >= 0)
    terms = {"tracking": weights.tracking * (each * tracklets.alive).sum(1)}
    if outputs.newborn is not None:
        untracked = targets.untracked(tracklets.uids, tracklets.alive)
        layers, valid = outputs.newborn_predictions, outputs.newborn.valid
        terms["newborn"] = set_losses(layers, valid, untracked, weights, observation.size)
    if outputs.affinities and weights.identity:
        known = tracklets.uids, tracklets.alive, targets.owners, observation.objects.valid
        first, *later = (losses.identity_loss(block, *known) for block in outputs.affinities)
        terms["identity"] = weights.identity * sum(later, first)
    return terms
