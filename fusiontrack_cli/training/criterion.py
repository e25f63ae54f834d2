"""The loss of a window of frames: run the model over it as the tracker would, and compare with the truth."""

from collections import defaultdict
from dataclasses import dataclass

import msgspec
import torch
from torch import Tensor, nn

from fusiontrack_cli.model.boxes import refined
from fusiontrack_cli.model.network import Detected, FusionTrack
from fusiontrack_cli.model.pyramid import FeaturePyramid
from fusiontrack_cli.model.queries import Objects, Observation
from fusiontrack_cli.model.rows import pack
from fusiontrack_cli.tracking.camera import Glance, at_rest, camera_motion
from fusiontrack_cli.tracking.step import Step, step
from fusiontrack_cli.tracking.tracklets import Tracklets
from fusiontrack_cli.training import losses, matching
from fusiontrack_cli.training.batches import Batch, roll
from fusiontrack_cli.training.clips.clip import Truth
from fusiontrack_cli.training.denoising import denoised
from fusiontrack_cli.training.recipe import Stage
from fusiontrack_cli.training.teacher import Lesson, Teacher

DENSE_WEIGHT = 0.25
"""The first stage has several matched cells for each object."""
SIGNATURE_PEOPLE = 32


@dataclass(frozen=True)
class Carried:
    """What a clip takes from one window to the next, without gradients."""

    tracklets: Tracklets | None = None
    glance: Glance | None = None


@dataclass(frozen=True)
class _Seen:
    """The pixel clips of a window, as one batch of frames × clips."""

    features: FeaturePyramid
    detected: Detected
    truth: Truth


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
                    name: loss.view(len(window), -1) for name, loss in self._detection_losses(window, seen).items()
                }
                sums |= self._signature_loss(window, window.images, seen)
        if self.stage.trains != "detection":
            tracking, carried = self._follow(window, seen, carried)
            sums |= tracking
        objects = window.truth.present.sum(2)
        return {
            name: (loss.sum(1) / objects[:, : loss.shape[1]].sum(1).clamp(min=1)).mean() for name, loss in sums.items()
        }, carried

    def _see(self, window: Batch, images: Tensor) -> _Seen:
        frames, clips = images.shape[:2]
        features = self.model.encoder(images.flatten(0, 1), window.size[:clips].repeat(frames, 1))
        detected = self.model.detect(features, window.whole_body.repeat(frames), self.stage.queries)
        return _Seen(features, detected, window.truth.map(lambda tensor: tensor[:, :clips].flatten(0, 1)))

    def _detection_losses(self, window: Batch, seen: _Seen) -> dict[str, Tensor]:
        weights, aware, dense = self.stage.losses, self.model.config.iou_aware, seen.detected.dense
        truth = seen.truth.take(pack(seen.truth.present | seen.truth.ignored, seen.truth.present.shape[1]))
        picture = None if aware else seen.features.size
        if aware:
            matches, quality = matching.task_aligned(dense, seen.features.cells()[0], truth)
            first = DENSE_WEIGHT * losses.prediction_losses(dense, matches, truth, weights, None, quality)
        else:
            matches = matching.hungarian(dense, torch.ones_like(dense.xyxy[..., 0], dtype=torch.bool), truth, False)
            first = losses.prediction_losses(dense, matches, truth, weights, picture)
        first = first * losses.judged(dense.xyxy, matches, truth)

        valid, layers = seen.detected.objects.valid, seen.detected.layers
        matches = matching.hungarian(layers[-1], valid, truth, nearby_only=aware)
        refinement = sum(losses.prediction_losses(layer, matches, truth, weights, picture) for layer in layers)
        refinement = refinement * (valid & losses.judged(layers[-1].xyxy, matches, truth))
        return {"proposals": weights.detection * first.sum(1), "detection": weights.detection * refinement.sum(1)}

    def _signature_loss(self, window: Batch, images: Tensor, seen: _Seen) -> dict[str, Tensor]:
        """Between the window's first and last frames, on true boxes made as loose as a detector's."""
        frames, clips = images.shape[:2]
        if self.model.signature is None or frames < 2:
            return {}
        clear = (seen.truth.present & (seen.truth.visibility > 0.3)).unflatten(0, (frames, clips))[:: frames - 1]
        people = pack(clear.any(0), SIGNATURE_PEOPLE, clear.sum(0) + roll(window.dice[0, :clips], 9, clear.shape[2]))
        truth = seen.truth.take(people.repeat(frames, 1))
        noise = roll(window.dice[:, :clips].flatten(0, 1), 10, people.shape[1], 4) - 0.5
        xyxy = refined(truth.xyxy, noise * noise.new_tensor([0.2, 0.1, 0.3, 0.15]))
        total = 0
        for context in (seen.features, None):
            signatures = self.model.describe(images.flatten(0, 1), seen.features.size, xyxy, context)
            pairs = signatures.unflatten(0, (frames, clips))[:: frames - 1].transpose(0, 1)
            total += losses.signature_loss(pairs, clear.take_along_dim(people[None], 2).transpose(0, 1))
        return {"signature": (self.stage.losses.signature / 4 * total).expand(frames, clips)}

    def _follow(self, window: Batch, seen: _Seen | None, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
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
            for name, loss in self._tracking_losses(stepped, observation, lesson).items():
                terms[name].append(loss)
            tracklets = denoised(self.model, stepped.after, lesson, self.stage.teaching)
        return {name: torch.stack(frames) for name, frames in terms.items()}, Carried(
            tracklets.map(Tensor.detach), glance
        )

    def _observe(
        self, window: Batch, seen: _Seen | None, glance: Glance | None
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

    def _tracking_losses(self, stepped: Step, observation: Observation, lesson: Lesson) -> dict[str, Tensor]:
        weights, tracklets, followed = self.stage.losses, stepped.before, stepped.followed
        slots = followed.queries.shape[2]
        matches = lesson.matches(tracklets).repeat_interleave(slots, 1)
        picture = None if self.model.config.iou_aware else observation.size
        each = sum(
            losses.prediction_losses(layer.map(lambda t: t.flatten(1, 2)), matches, lesson.truth, weights, picture)
            for layer in followed.predictions
        )
        terms = {"tracking": weights.tracking * (each.unflatten(1, (-1, slots)).mean(2) * tracklets.alive).sum(1)}
        if followed.affinities and weights.identity:
            known = tracklets.keys, tracklets.alive, lesson.owners, observation.objects.valid
            terms["identity"] = weights.identity * sum(
                losses.identity_loss(block, *known) for block in followed.affinities
            )
        return terms
