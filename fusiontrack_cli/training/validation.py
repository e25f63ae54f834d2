"""Scoring a model while it trains."""

from collections.abc import Sequence

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import LabelledSequence
from fusiontrack_cli.evaluation.metrics import combine, score
from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.tracking.tracker import Tracker


def online_hota(model: FusionTrack, sequences: Sequence[LabelledSequence]) -> float:
    """Combined HOTA, tracking causally with the model's own settings."""
    tracker, scores = Tracker(model, next(model.parameters()).device), []
    for sequence in sequences:
        tracker.reset()
        results = Boxes.from_tracks(tracker.follow(open_source(sequence.pixels or sequence.folder)))
        scores.append(score(sequence, results, tracker.class_names, hota_only=True))
    return combine(scores).hota
