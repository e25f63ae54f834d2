"""The loss of a window of frames: run the model over it as the tracker would, and compare with the truth."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.layers import MASKED
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.tracking.camera import ReferenceFrame
from fusiontrack_cli.tracking.step import Step, step
from fusiontrack_cli.tracking.tracklets import Tracklets
from fusiontrack_cli.training import matching
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.denoising import denoised
from fusiontrack_cli.training.detection_loss import Seen, detection_losses, signature_losses
from fusiontrack_cli.training.observing import observations
from fusiontrack_cli.training.recipe import Stage
from fusiontrack_cli.training.scale import Scale
from fusiontrack_cli.training.teacher import Lesson, Teacher
from fusiontrack_cli.training.tracking_loss import tracking_losses

T = TypeVar("T")


@dataclass(frozen=True)
class Carried:
    """What a clip takes from one window to the next, without gradients."""

    tracklets: Tracklets | None = None
    glance: ReferenceFrame | None = None


class Criterion(nn.Module):
    def __init__(self, model: FusionTrack, stage: Stage) -> None:
        super().__init__()
        self.model, self.stage, self.scale = model, stage, Scale()
        self.rules = msgspec.structs.replace(model.config.tracking, birth=stage.teaching.birth)

    def forward(self, window: Batch, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
        """The weighted terms of the loss. Those of a batch's parts add up to the whole batch's.

        In each frame, every clip's loss counts by its number of objects; the frames then count equally
        (section 3.7.3). So a term is the sum over a frame's clips, divided by the number of objects in them.
        """
        filmed, everywhere = window.objects.clamp(min=1).unbind(1)
        terms: dict[str, Tensor] = {}
        seen = None
        if window.images is not None:
            with torch.set_grad_enabled(self.stage.trains != "tracking"):
                seen = self._see(window)
            if self.stage.trains != "tracking":
                sums = detection_losses(self.model, seen, self.stage.losses)
                sums |= signature_losses(self.model, window, window.images, seen, self.stage.losses)
                terms |= {name: (loss.view(len(window), -1).sum(1) / filmed).mean() for name, loss in sums.items()}
        if self.stage.trains != "detection":
            sums, carried = self._follow(window, seen, carried)
            terms |= {name: (loss.sum(1) / everywhere).mean() for name, loss in sums.items()}
        return terms, carried

    def _see(self, window: Batch) -> Seen:
        frames, clips = len(window), len(window.whole_body)
        if self.scale.checkpointing and torch.is_grad_enabled():
            singles = (window.window(slice(frame, frame + 1), window.size.device) for frame in range(frames))
            features = FeaturePyramid.joined([self._run(single.encoded, self.model) for single in singles])
        else:
            features = window.encoded(self.model)
        whole_body = window.whole_body.repeat(frames)
        detected = self._run(self.model.detect, features, whole_body, self.stage.queries, self.stage.floor)
        return Seen(features, detected, window.truth.map(lambda tensor: tensor[:, :clips].flatten(0, 1)))

    def _follow(self, window: Batch, seen: Seen | None, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
        """Each term is (frames, clips)."""
        model, teaching = self.model, self.stage.teaching
        observed, glance = observations(model, window, seen, carried.glance)
        tracklets = carried.tracklets or Tracklets.none(model, len(window.size), window.size.device)
        terms = defaultdict(list)
        for frame, observation in enumerate(observed):
            observation, lesson = _lesson(window, frame, observation)
            stepped = self._run(step, model, Teacher(self.rules, teaching, lesson), observation, tracklets)
            judged = _own_class_only(stepped) if len(model.config.classes) > 1 else stepped
            for name, loss in tracking_losses(model, judged, observation, lesson, self.stage.losses).items():
                terms[name].append(loss)
            tracklets = denoised(model, stepped.after, lesson, teaching, self.scale)
        sums = {name: torch.stack(frames) for name, frames in terms.items()}
        return sums, Carried(tracklets.map(Tensor.detach), glance)

    def _run(self, function: Callable[..., T], *arguments: Any) -> T:
        if self.scale.checkpointing and torch.is_grad_enabled():
            return checkpoint(function, *arguments, use_reentrant=False)
        return function(*arguments)


def _lesson(window: Batch, frame: int, observation: Observation) -> tuple[Observation, Lesson]:
    """The observation without the detections that the labels leave open, and what is known of it."""
    truth, objects = window.truth.map(lambda tensor: tensor[frame]), observation.objects
    owners = matching.owners(objects, truth)
    valid = objects.valid & ((owners >= 0) | ~matching.in_ignored_region(objects.xyxy, truth))
    return replace(observation, objects=objects.replace(valid=valid)), Lesson(truth, owners, window.dice[frame])


def _own_class_only(stepped: Step) -> Step:
    """A track's class is that of its detections, so only its score for that class is read, and taught."""
    predictions = stepped.followed.predictions
    classes = torch.arange(predictions[0].logits.shape[-1], device=stepped.before.classes.device)
    others = stepped.before.classes[:, :, None, None] != classes
    masked = [layer.replace(logits=layer.logits.masked_fill(others, MASKED)) for layer in predictions]
    return replace(stepped, followed=replace(stepped.followed, predictions=masked))
