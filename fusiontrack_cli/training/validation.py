"""Scoring a model while it trains."""

from collections.abc import Sequence
from pathlib import Path

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import LabelledSequence, find_sequences
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.evaluation.metrics import combine, counterparts, score
from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.tracking.tracker import Tracker
from fusiontrack_cli.training.recipe import Recipe


def validation_videos(recipe: Recipe, data: Path) -> list[LabelledSequence]:
    """Those in the first of the recipe's folders that exists. They are checked now, and not after hours of training."""
    folder = next((data / path for path in recipe.validation if (data / path).is_dir()), None)
    sequences = find_sequences(folder, one_copy=True) if folder else []
    for sequence in sequences:
        if sequence.pixels is None or not sequence.has_labels:
            raise InputError(f"{sequence.folder}: a validation video needs gt/gt.txt, and img1/ or video.mp4.")
        counterparts(sequence, recipe.model.classes)
    return sequences


def online_hota(model: FusionTrack, sequences: Sequence[LabelledSequence]) -> float:
    """Combined HOTA, tracking causally with the model's own settings."""
    tracker, scores = Tracker(model, next(model.parameters()).device), []
    for sequence in sequences:
        tracker.reset()
        results = Boxes.from_tracks(tracker.follow(open_source(sequence.pixels or sequence.folder)))
        scores.append(score(sequence, results, tracker.class_names, hota_only=True))
    return combine(scores).hota
