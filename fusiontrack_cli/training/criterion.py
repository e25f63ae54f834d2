"""The loss of a window of frames: run the model over it as the tracker would, and compare with the truth."""

from collections import defaultdict
from dataclasses import dataclass

import msgspec
import torch
from torch import Tensor, nn

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Objects, Observation
from fusiontrack_cli.tracking.camera import Glance, at_rest, camera_motion
from fusiontrack_cli.tracking.step import step
from fusiontrack_cli.tracking.tracklets import Tracklets
from fusiontrack_cli.training import matching
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.denoising import denoised
from fusiontrack_cli.training.detection_loss import Seen, detection_losses, signature_losses
from fusiontrack_cli.training.recipe import Stage
from fusiontrack_cli.training.teacher import Lesson, Teacher
from fusiontrack_cli.training.tracking_loss import tracking_losses


@dataclass(frozen=True)
class Carried:
    """What a clip takes from one window to the next, without gradients."""

    tracklets: Tracklets | None = None
    glance: Glance | None = None


class Criterion(nn.Module):
    def __init__(self, model: FusionTrack, stage: Stage) -> None:
        super().__init__()
        self.model, self.stage = model, stage
        self.rules = msgspec.structs.replace(model.config.tracking, birth=stage.teaching.birth)

    def forward(self, window: Batch, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
        """The weighted terms of the loss.

        In each frame, every clip's loss counts by its number of objects; the frames then count equally
        (section 3.7.3). So a term is the sum over a frame's clips, divided by the number of objects in them.
        """
        sums: dict[str, Tensor] = {}  # each (frames, clips)
        seen = None
        if window.images is not None:
            with torch.set_grad_enabled(self.stage.trains != "tracking"):
                seen = self._see(window, window.images)
            if self.stage.trains != "tracking":
                sums |= {
                    name: loss.view(len(window), -1)
                    for name, loss in detection_losses(self.model, seen, self.stage.losses).items()
                }
                sums |= signature_losses(self.model, window, window.images, seen, self.stage.losses)
        if self.stage.trains != "detection":
            tracking, carried = self._follow(window, seen, carried)
            sums |= tracking
        objects = window.truth.present.sum(2)
        return {
            name: (loss.sum(1) / objects[:, : loss.shape[1]].sum(1).clamp(min=1)).mean() for name, loss in sums.items()
        }, carried

    def _see(self, window: Batch, images: Tensor) -> Seen:
        frames, clips = images.shape[:2]
        features = self.model.encoder(images.flatten(0, 1), window.size[:clips].repeat(frames, 1))
        detected = self.model.detect(features, window.whole_body.repeat(frames), self.stage.queries)
        return Seen(features, detected, window.truth.map(lambda tensor: tensor[:, :clips].flatten(0, 1)))

    def _follow(self, window: Batch, seen: Seen | None, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
        observations, glance = self._observe(window, seen, carried.glance)
        tracklets = carried.tracklets or Tracklets.none(self.model, len(window.size), window.size.device)
        terms = defaultdict(list)
        for frame, observation in enumerate(observations):
            truth = window.truth.map(lambda tensor, frame=frame: tensor[frame])
            objects = observation.objects
            owners = matching.owners(objects, truth)
            valid = objects.valid & ((owners >= 0) | ~matching.in_ignored_region(objects.xyxy, truth))
            observation = Observation(**vars(observation) | {"objects": objects.replace(valid=valid)})
            lesson = Lesson(truth, owners, window.dice[frame])
            stepped = step(self.model, Teacher(self.rules, self.stage.teaching, lesson), observation, tracklets)
            for name, loss in tracking_losses(self.model, stepped, observation, lesson, self.stage.losses).items():
                terms[name].append(loss)
            tracklets = denoised(self.model, stepped.after, lesson, self.stage.teaching)
        return {name: torch.stack(frames) for name, frames in terms.items()}, Carried(
            tracklets.map(Tensor.detach), glance
        )

    def _observe(
        self, window: Batch, seen: Seen | None, glance: Glance | None
    ) -> tuple[list[Observation], Glance | None]:
        """Each frame as the tracker would get it: from our detector, as another's boxes with pixels, or imitated."""
        frames, model = len(window), self.model
        parts: list[Objects] = []  # each (frames, some clips, ...)
        cameras: list[Tensor] = []
        own = 0

        def by_frame(tensor: Tensor) -> Tensor:
            return tensor.unflatten(0, (frames, -1))

        if seen is not None and window.images is not None:
            images, size, objects = window.images.flatten(0, 1), seen.features.size, seen.detected.objects
            clips = window.images.shape[1]
            own = clips - round(self.stage.given * clips)
            with torch.no_grad():
                objects = objects.replace(signatures=model.describe(images, size, objects.xyxy, seen.features))
                camera = at_rest(len(images), size.device)
                if model.config.camera_motion:
                    with torch.autocast(size.device.type, enabled=False):
                        now = Glance.of(images, size, objects)
                        first = glance or now.map(lambda tensor: tensor[:clips])
                        camera, _ = camera_motion(first.map(lambda a, b: torch.cat([a, b[:-clips]]), now), now, size)
                    glance = now.map(lambda tensor: tensor[-clips:])
            parts.append(objects.map(lambda tensor: by_frame(tensor)[:, :own].flatten(0, 1)))
            if own < clips:
                images, size = (by_frame(tensor)[:, own:].flatten(0, 1) for tensor in (images, size))
                given = objects.map(lambda tensor: by_frame(tensor)[:, own:].flatten(0, 1))
                with torch.no_grad():
                    given = given.replace(signatures=model.describe(images, size, given.xyxy, None))
                parts.append(model.decoder.adopt(given))
            cameras.append(by_frame(camera))
        if window.detections is not None and window.camera is not None:
            parts.append(model.decoder.adopt(window.detections.map(lambda tensor: tensor.flatten(0, 1))))
            cameras.append(
                window.camera
                if model.config.camera_motion
                else by_frame(at_rest(window.camera[..., 0].numel(), window.size.device))
            )

        rows = max(part.valid.shape[1] for part in parts)
        head, *rest = (part.padded(rows).map(by_frame) for part in parts if len(part.valid))
        joined = head.map(lambda *tensors: torch.cat(tensors, 1), *rest)
        columns = {name: tensor.unbind() for name, tensor in vars(joined).items()}
        camera, no_cut = torch.cat(cameras, 1), torch.zeros_like(window.interval, dtype=torch.bool)
        observations = []
        for frame in range(frames):
            start = frame * len(window.whole_body)
            features = seen.features[start : start + own] if seen is not None and own else None
            objects = Objects(**{name: column[frame] for name, column in columns.items()})
            observations.append(Observation(objects, features, window.size, window.interval, camera[frame], no_cut))
        return observations, glance
