"""Train the track branch with one part changed at a time, and score each online: the ablations of docs/benchmarks.md.

python benchmarks/ablations.py DATA WORK [--only NAME] [--seeds 2]

Every variant keeps the default model's detection branch, starts its track branch from random weights, and learns
from the same number of frames (ablations.toml). The encoder runs once, over CLIPS training clips and the validation
videos. WORK keeps its output, 3.5 GB, and the finished runs, so the command can be stopped and started again.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from msgspec.structs import replace as changed

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import LabelledSequence
from fusiontrack_cli.evaluation.metrics import combine, score
from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.model.loading.checkpoint import load_model
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.presets import PRESETS
from fusiontrack_cli.tracking.camera import at_rest
from fusiontrack_cli.tracking.observer import Observed
from fusiontrack_cli.tracking.tracker import Tracker
from fusiontrack_cli.training.clips.clip import PixelClip
from fusiontrack_cli.training.loop import Trainer
from fusiontrack_cli.training.pool import PooledBatches
from fusiontrack_cli.training.recipe import Recipe, read_recipe
from fusiontrack_cli.training.sources import Sources, open_sources
from fusiontrack_cli.training.stages import branch_of
from fusiontrack_cli.training.validation import validation_videos

CLIPS = 72
CPU = torch.device("cpu")
TGFORMER = PRESETS["tgformer"]


def with_model(recipe: Recipe, **changes: Any) -> Recipe:
    return changed(recipe, model=changed(recipe.model, **changes))


def with_stages(recipe: Recipe, table: str, **changes: Any) -> Recipe:
    stages = (changed(stage, **{table: changed(getattr(stage, table), **changes)}) for stage in recipe.stages)
    return changed(recipe, stages=tuple(stages))


def with_predictor(recipe: Recipe) -> Recipe:
    """The LSTM has a stage of its own first, as in the paper."""
    boxes = recipe.stages[0]
    motion = changed(boxes, name="predictor", trains="motion", batches=120, learning_rate=6e-3, frames=24, window=12)
    return changed(recipe, model=changed(recipe.model, predictor=TGFORMER.predictor), stages=(motion, *recipe.stages))


def with_short_clips_first(recipe: Recipe) -> Recipe:
    first, *rest = recipe.stages
    return changed(recipe, stages=(changed(first, frames=first.frames // 2, batches=2 * first.batches), *rest))


VARIANTS: dict[str, Callable[[Recipe], Recipe]] = {
    "whole": lambda recipe: recipe,
    "no-fuser": partial(with_model, fuser=False),
    "no-propagation": partial(with_model, propagation=False),
    "no-detection-to-track": partial(with_model, detection_to_track=False),
    "no-pair-bias": partial(with_model, pair_bias=False),
    "no-identity-loss": partial(with_stages, table="losses", identity=0.0),
    "no-assignment": partial(with_model, assignment=False),
    "no-camera-motion": partial(with_model, camera_motion=False),
    "query-group": partial(with_model, group=changed(TGFORMER.group, updater=False)),
    "query-group-and-updater": partial(with_model, group=TGFORMER.group),
    "position-predictor": with_predictor,
    "growing-clips": with_short_clips_first,
    "false-tracks": partial(with_stages, table="teaching", drop=0.01, false_positives=0.01),
}


@dataclass(frozen=True)
class StoredBatches(PooledBatches):
    stored: tuple[PixelClip, ...] = ()

    def pixel_clip(self, rng: np.random.Generator, number: int, slot: int) -> PixelClip:
        return self.stored[rng.integers(len(self.stored))]


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        torch.save(make(), path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return torch.load(path, weights_only=False, mmap=True)


def encoded_clips(recipe: Recipe, sources: Sources, default: FusionTrack) -> tuple[PixelClip, ...]:
    batches = PooledBatches(recipe.stages[-1], sources, 0, default.config, [], default)
    return tuple(batches.fresh_clip(number, 0) for number in range(CLIPS))


def observed(video: LabelledSequence) -> list[Observed]:
    """The default model's keyframes, and the frames between them. Every variant gets the same."""
    return list(Tracker(device=CPU).pipeline.observe_all(open_source(video.pixels)))


def trained(recipe: Recipe, default: FusionTrack, sources: Sources, clips: tuple, folder: Path) -> FusionTrack:
    torch.manual_seed(recipe.seed)
    model = FusionTrack(recipe.model)
    detection = {name: tensor for name, tensor in default.state_dict().items() if branch_of(name) == "detection"}
    model.load_state_dict(model.state_dict() | detection)
    batches = partial(StoredBatches, model=model, stored=clips)
    for record in Trainer(recipe, model, sources, folder, CPU, batches=batches).run():
        typer.echo(f"{folder.name}: {record}", err=True)
    return model.eval()


def figures(model: FusionTrack, videos: list[LabelledSequence], frames: list[list[Observed]]) -> dict[str, float]:
    def as_seen(frame: Observed) -> Observed:
        if model.config.camera_motion or frame.observation is None:
            return frame
        return replace(frame, observation=replace(frame.observation, camera=at_rest(1, CPU)))

    results = (Boxes.from_tracks(Tracker(model, CPU).pipeline.run(map(as_seen, each))) for each in frames)
    scores = {video.name: score(video, boxes, hota_only=True) for video, boxes in zip(videos, results, strict=True)}
    summary = combine(scores.values()).summary()
    return {name: summary[name] for name in ("HOTA", "DetA", "AssA")} | {name: s.hota for name, s in scores.items()}


def row(name: str, runs: list[dict[str, float]]) -> None:
    hota, *rest = (f"{np.mean([run[key] for run in runs]):.1f}" for key in runs[0])
    print("|", " | ".join([name, hota, ", ".join(f"{run['HOTA']:.1f}" for run in runs), *rest]), "|", flush=True)


def main(data: Path, work: Path, only: list[str] | None = None, seeds: int = 2) -> None:
    if unknown := set(only or ()) - set(VARIANTS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose among {', '.join(VARIANTS)}")
    work.mkdir(parents=True, exist_ok=True)
    base, default = read_recipe(Path(__file__).with_suffix(".toml")), load_model("default")
    sources, videos = open_sources(base, data, work / "frames"), validation_videos(base, data)
    clips = kept(work / "clips.pt", partial(encoded_clips, base, sources, default))
    frames = [kept(work / f"{video.name}.pt", partial(observed, video)) for video in videos]
    print("| | HOTA | each seed | DetA | AssA |", *(f"{video.name} |" for video in videos))
    print("|---" * (5 + len(videos)) + "|")
    for name in only or VARIANTS:
        paths = [work / f"{name}-{seed}" / "figures.json" for seed in range(seeds)]
        for seed, path in enumerate(paths):
            if not path.exists():
                model = trained(changed(VARIANTS[name](base), seed=seed), default, sources, clips, path.parent)
                path.write_text(json.dumps(figures(model, videos, frames)))
        row(name, [json.loads(path.read_text()) for path in paths])
    row("shipped weights", [figures(default, videos, frames)])
    default.config = changed(default.config, camera_motion=False)
    row("shipped weights, told of no camera motion", [figures(default, videos, frames)])


if __name__ == "__main__":
    typer.run(main)
