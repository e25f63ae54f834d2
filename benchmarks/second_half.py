"""Score a model on the second half of each video, as TGFormer's ablations do.

python benchmarks/second_half.py runs/train-tgformer-paper-mot17-half/model.safetensors data/MOT17/train
"""

from pathlib import Path

import typer

from fusiontrack_cli import Tracker
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import find_sequences
from fusiontrack_cli.evaluation.metrics import combine, score
from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.training.sources import half_of


def main(model: str, videos: Path, device: str | None = None) -> None:
    tracker, scores = Tracker(model, device), {}
    for sequence in find_sequences(videos, one_copy=True):
        tracker.reset()
        frames = half_of(sequence, "second")
        tracks = tracker.follow(open_source(sequence.pixels or sequence.folder).frames(frames.start))
        scores[sequence.name] = score(sequence, Boxes.from_tracks(tracks), tracker.class_names, frames)
    for name, result in (scores | {"combined": combine(scores.values())}).items():
        figures = result.summary()
        print(f"{name:20}", *(f"{metric} {figures[metric]:.1f}" for metric in ("HOTA", "MOTA", "IDF1")))


if __name__ == "__main__":
    typer.run(main)
