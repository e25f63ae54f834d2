"""A window's frames as the tracker would observe them: by our detector, as another's boxes, or by an imitated one."""

import torch
from torch import Tensor

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Objects, Observation
from fusiontrack_cli.tracking.camera import ReferenceFrame, at_rest, motion_through
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.detection_loss import DetectionPass


def observations(
    model: FusionTrack, window: Batch, detection: DetectionPass | None, reference: ReferenceFrame | None
) -> tuple[list[Observation], ReferenceFrame | None]:
    """One observation for each frame, of all the clips.

    reference: each pixel clip's frame before the window
    returns:   the observations, and the last frame as a reference
    """
    frames, clips = window.noise.shape[:2]
    filmed = len(window.whole_body)
    own = filmed - window.given
    parts: list[Objects] = []  # each (frames × some clips, ...)
    cameras: list[Tensor] = []  # each (frames, some clips, 4)
    if detection is not None and window.images is not None:
        parts += _from_pixels(model, window.images, detection, own)
        if model.config.camera_motion:
            pictures, size = window.images.flatten(0, 1), detection.features.size
            camera, _, references = motion_through(pictures, size, detection.detected.objects, reference, filmed)
            cameras.append(camera.unflatten(0, (frames, filmed)))
            reference = references.map(lambda tensor: tensor[-filmed:])
    if window.detections is not None and window.camera is not None:
        parts.append(model.decoder.adopt(window.detections.map(lambda tensor: tensor.flatten(0, 1))))
        cameras.append(window.camera)
    if model.config.camera_motion:
        camera = torch.cat(cameras, 1)
    else:
        camera = at_rest(clips, window.size.device).expand(frames, clips, 4)

    no_cut = torch.zeros_like(window.interval, dtype=torch.bool)
    result = []
    for frame, objects in enumerate(_by_frame(parts, frames)):
        features = detection.features[frame * filmed : frame * filmed + own] if detection is not None and own else None
        result.append(Observation(objects, features, window.size, window.interval, camera[frame], no_cut))
    return result, reference


def _from_pixels(model: FusionTrack, images: Tensor, detection: DetectionPass, own: int) -> list[Objects]:
    """The first `own` clips keep their queries. The others' boxes are adopted, and embedded without the encoder."""

    def of_clips(tensor: Tensor, clips: slice) -> Tensor:
        return tensor.unflatten(0, images.shape[:2])[:, clips].flatten(0, 1)

    pictures, size, objects = images.flatten(0, 1), detection.features.size, detection.detected.objects
    parts, rest = [], slice(own, None)
    if own:
        with torch.no_grad():
            objects = objects.replace(embeddings=model.embed(pictures, size, objects.xyxy, detection.features))
        parts.append(objects.map(lambda tensor: of_clips(tensor, slice(own))))
    if own < images.shape[1]:
        given = objects.map(lambda tensor: of_clips(tensor, rest))
        with torch.no_grad():
            embeddings = model.embed(of_clips(pictures, rest), of_clips(size, rest), given.xyxy, None)
        parts.append(model.decoder.adopt(given.replace(embeddings=embeddings)))
    return parts


def _by_frame(parts: list[Objects], frames: int) -> list[Objects]:
    """Join the parts' clips, and split their frames."""
    rows = max(part.valid.shape[1] for part in parts)
    first, *rest = (part.padded(rows).map(lambda tensor: tensor.unflatten(0, (frames, -1))) for part in parts)
    joined = first.map(lambda *tensors: torch.cat(tensors, 1), *rest)
    columns = {name: tensor.unbind() for name, tensor in vars(joined).items()}
    return [Objects(**{name: column[frame] for name, column in columns.items()}) for frame in range(frames)]
