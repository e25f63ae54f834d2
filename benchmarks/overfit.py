"""Does a preset learn? Overfit it, at full size, to a few frames of a labelled video, then track those frames.

    python benchmarks/overfit.py fusiontrack-paper MOT17/train/MOT17-11-FRCNN

The pictures are small and the run is short, so that a CPU can do it. This checks that every part is wired to its
loss; it says nothing of accuracy on other video.
"""

import itertools
from pathlib import Path

import numpy as np
import torch
import typer
from msgspec.structs import replace
from PIL import Image

from fusiontrack_cli import Tracker
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import open_sequence
from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.model.boxes import pairwise_iou
from fusiontrack_cli.model.loading.pretrained import initialise
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.presets import PRESETS
from fusiontrack_cli.runtime.device import choose_device
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.clips.clip import PixelClip, Truth, at_frames
from fusiontrack_cli.training.criterion import Carried
from fusiontrack_cli.training.noise import NOISE
from fusiontrack_cli.training.recipe import LossWeights, read_recipe, shipped_recipes
from fusiontrack_cli.training.stages import criterion_for, learning_rate, trainable

STRIDE = 5
LEAST_HEIGHT = 24


def read_clip(folder: Path, frames: int, size: tuple[int, int]) -> PixelClip:
    """The video's first frames, with those people who are in plain view throughout and not tiny."""
    source = open_source(folder)
    picked = list(itertools.islice(source, 0, frames * STRIDE, STRIDE))
    images = np.stack([np.asarray(Image.fromarray(frame.rgb()).resize(size)) for frame in picked])
    truth = Truth.of(at_frames(open_sequence(folder).targets, [frame.number for frame in picked]), Boxes.of(), frames)
    truth = truth.replace(xyxy=truth.xyxy * torch.tensor(np.tile(np.divide(size, source.size), 2)).float())
    clear = (truth.present & (truth.visibility > 0.5) & (truth.xyxy[..., 3] - truth.xyxy[..., 1] > LEAST_HEIGHT)).all(0)
    return PixelClip(truth.map(lambda tensor: tensor[:, clear]), STRIDE / source.fps, torch.from_numpy(images), True)


def tracked(model: FusionTrack, clip: PixelClip, device: torch.device) -> str:
    """How `Tracker` does on the clip."""
    height, width = clip.images.shape[1:3]
    tracker = Tracker(model.eval(), device, size=round((width * height * 16 / 9) ** 0.5), rate=float("inf"))
    overlaps, identities, reported = [], set(), 0
    for frame, image in enumerate(clip.images):
        tracks = tracker.update(image.numpy(), frame * clip.interval)
        reported += len(tracks)
        if len(tracks):
            best, row = pairwise_iou(clip.truth.xyxy[frame][None], torch.from_numpy(tracks.xyxy)[None])[0].max(1)
            overlaps += best[best > 0.5].tolist()
            identities |= {(person, tracks.ids[int(row[person])]) for person in range(len(best)) if best[person] > 0.5}
    switches = len(identities) - len({person for person, _ in identities})
    return (
        f"found {len(overlaps)} of {clip.truth.present.sum()} boxes, mean IoU {np.mean(overlaps or [0]):.2f}, "
        f"{max(0, reported - len(overlaps))} false boxes, {switches} ID switches"
    )


def main(
    preset: str,
    sequence: Path,
    steps: int = 200,
    frames: int = 3,
    width: int = 160,
    height: int = 96,
    rate: float = 2e-4,
    device: str | None = None,
) -> None:
    torch.manual_seed(0)
    where, clip, model = (
        choose_device(device),
        read_clip(sequence, frames, (width, height)),
        FusionTrack(PRESETS[preset]),
    )
    if model.config.encoder == "deformable":
        print(initialise(model, "trunk"))
    recipe = next(recipe for recipe in map(read_recipe, shipped_recipes()) if recipe.model == model.config)
    stage = replace(recipe.stages[-1], trains="all", learning_rate=rate, schedule="cosine", warm_up=0.04, given=0.0)
    stage = replace(stage, losses=LossWeights(2, 2, 5), teaching=replace(stage.teaching, drop=0, false_positives=0))
    print("before:", tracked(model.to(where), clip, where))

    trainable(model, stage)
    if model.config.encoder == "deformable":
        model.get_submodule("encoder.backbone").requires_grad_(False)  # it is trained already
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer, criterion = torch.optim.AdamW(parameters, fused=True), criterion_for(model, stage)
    for number in range(1, steps + 1):
        model.train()
        optimizer.param_groups[0]["lr"] = learning_rate(stage, (number - 1) / steps)
        terms, _ = criterion(Batch.of([clip], [], torch.rand(frames, 1, NOISE)).window(slice(None), where), Carried())
        optimizer.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(parameters, stage.max_gradient)
        optimizer.step()
        if number == 1 or number % 20 == 0 or number == steps:
            losses = ", ".join(f"{name} {loss.item():.2f}" for name, loss in terms.items())
            print(f"step {number}: {losses}; {tracked(model, clip, where)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
