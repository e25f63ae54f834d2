"""What supervises the track branch."""

from torch import Tensor

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.tracking.step import Step
from fusiontrack_cli.training import losses
from fusiontrack_cli.training.recipe import LossWeights
from fusiontrack_cli.training.teacher import Lesson


def tracking_losses(
    model: FusionTrack, stepped: Step, observation: Observation, lesson: Lesson, weights: LossWeights
) -> dict[str, Tensor]:
    """Every decoder layer's prediction for each track, against its own identity. Each term is (clips,)."""
    tracklets, followed = stepped.before, stepped.followed
    slots = followed.queries.shape[2]
    matches = lesson.matches(tracklets).repeat_interleave(slots, 1)
    picture = None if model.config.iou_aware else observation.size
    each = sum(
        losses.prediction_losses(layer.map(lambda t: t.flatten(1, 2)), matches, lesson.truth, weights, picture)
        for layer in followed.predictions
    )
    terms = {"tracking": weights.tracking * (each.unflatten(1, (-1, slots)).mean(2) * tracklets.alive).sum(1)}
    if followed.affinities and weights.identity:
        known = tracklets.keys, tracklets.alive, lesson.owners, observation.objects.valid
        terms["identity"] = weights.identity * sum(losses.identity_loss(block, *known) for block in followed.affinities)
    return terms
