"""Fine-tuning's stages: the detection heads, then all of detection, then the track branch on top of what that made."""

from dataclasses import dataclass

from msgspec.structs import replace

from fusiontrack_cli.model.encoders.frozen import FrozenEncoder
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.training.finetuning.clips import PICTURES, TRACKS
from fusiontrack_cli.training.recipe import Clips, Dataset, LossWeights, Recipe, Stage, Teaching

HEADS_SHARE, DETECTION_SHARE, TRACKING_SHARE = 0.3, 0.45, 0.2
"""The stages' parts of the time, relative to each other."""
ROUND_MINUTES, MOST_ROUNDS = 20, 5
"""A long budget is spent in rounds, so that the best weights can come from before any overfitting."""
CROP = (448, 320)
HEADS_RATE = 3e-4
DETECTION_RATES, TRACKING_RATES = (1.5e-4, 1.5e-3), (1e-4, 2e-4)
"""For known classes, and with a new one."""
WHOLE_ENCODER_RATE = 0.1
"""The factor on them where a pretrained backbone learns too."""
MEMORY_LOSSES = LossWeights(reid=0, memory=0.2)
"""The ReID network stays as it is: it would forget its thousand people for the few in the labels."""
MEMORY_WINDOW = 4
"""Frames that a gradient spans. The memory learns from someone who is seen, hidden and seen again within them."""
REUSE = 4
ENDLESS = 1 << 30


@dataclass(frozen=True)
class Step:
    """A stage, and its share of the time that is left for training when it begins.

    on_trial: it may learn the few people in the labels by heart, so it is undone unless it clearly gains
    """

    stage: Stage
    share: float
    on_trial: bool

    def recipe(self, model: FusionTrack, seconds: float) -> Recipe:
        """It runs for that long, or for one batch."""
        datasets = {PICTURES: Dataset("video"), TRACKS: Dataset("box-tracks")}
        stage = replace(self.stage, minutes=max(seconds, 1e-3) / 60)
        return Recipe(datasets, (stage,), model.config)


def plan(model: FusionTrack, minutes: float, clips: int, has_tracks: bool, has_new_classes: bool) -> list[Step]:
    """clips: with pixels, in a batch"""
    frozen = isinstance(model.encoder, FrozenEncoder)
    care, size = 1 if frozen else WHOLE_ENCODER_RATE, model.config.tracking.size
    detection = Stage(
        name="detection",
        trains="detection",
        batches=ENDLESS,
        learning_rate=care * DETECTION_RATES[has_new_classes],
        pixels=Clips(clips, {PICTURES: 1}, (0.3, 4.0)),
        sizes=((_fitted(CROP[0], size), _fitted(CROP[1], size)),),
        reuse=REUSE,
        queries=min(128, model.config.queries) if model.config.iou_aware else model.config.queries,
        losses=MEMORY_LOSSES if model.config.appearance_memory else LossWeights(),
        teaching=Teaching(hungarian_births=not model.config.iou_aware),
    )
    tracking = replace(
        detection,
        name="tracking",
        trains="tracking",
        learning_rate=care * TRACKING_RATES[has_new_classes],
        frames=12,
        window=MEMORY_WINDOW if frozen else 2,
        pixels=Clips(clips, {PICTURES: 1}, (0.06, 0.25)),
        boxes=Clips(2 * clips * (has_tracks and model.config.pair_bias), {TRACKS: 1}, (0.04, 0.25)),
    )
    phases = [(detection, DETECTION_SHARE), (tracking, TRACKING_SHARE)]
    rounds, first = min(MOST_ROUNDS, max(1, round(minutes) // ROUND_MINUTES)), []
    if model.config.decoder == "shared":  # it has no branches to train apart
        phases = [(replace(tracking, name="all", trains="all", frames=4), 1.0)]
    elif not has_new_classes:
        first = [(replace(detection, name="heads", freeze_encoder=True, learning_rate=care * HEADS_RATE), HEADS_SHARE)]
    if rounds > 1:
        phases = [(replace(stage, name=f"{stage.name}-{n + 1}"), own) for n in range(rounds) for stage, own in phases]
    phases = first + phases
    steps = []
    for index, (stage, own) in enumerate(phases):
        on_trial = bool(first) and stage.trains == "detection" and not stage.freeze_encoder
        steps.append(Step(stage, own / sum(share for _, share in phases[index:]), on_trial))
    return steps


def _fitted(side: int, size: int) -> int:
    """A crop is no larger than the encoder's whole picture."""
    return max(64, min(side, size // 32 * 32))
