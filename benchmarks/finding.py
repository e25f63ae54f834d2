"""What the default tracker finds beyond streets: the table "Other scenes and classes" of docs/benchmarks.md.

python benchmarks/finding.py DATA [--model default] [--only stills]

DATA holds stills/coco-val2017/annotations-val.json, stills/voc2007-val, and video/{everyday,own-camera,sport}.
"""

import csv
from pathlib import Path

import numpy as np
import typer

from fusiontrack_cli import Tracker, open_source
from fusiontrack_cli.data.geometry import pairwise_iou, share_inside
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import LabelledSequence, find_sequences
from fusiontrack_cli.data.stills import read_stills
from fusiontrack_cli.evaluation.metrics import combine, score

VEHICLES = ["airplane", "bicycle", "boat", "bus", "car", "motorcycle", "train"]
ANIMALS = ["bird", "cat", "cow", "dog", "horse", "sheep"]
HIT, NEAR, LARGE = 0.5, 0.3, 2 / 3
"""The IoU of a right box and of one that lies on a label, and a large object's share of the picture's height."""


def on_stills(model: str, labels: Path, classes: list[str]) -> str:
    """Each picture is a video of three frames, whose last is scored."""
    tracker, found, large, false = Tracker(model, classes=classes, fps=4), [], [], 0
    for still in read_stills(labels, classes):
        picture = still.picture()
        tracker.reset()
        *_, tracks = tracker.follow([np.asarray(picture)] * 3)
        hit = np.zeros(len(still.xyxy), bool)
        for row in np.argsort(-tracks.scores):
            box, kind = tracks.xyxy[row].clip(0, picture.size * 2), tracker.class_names[tracks.classes[row]]
            overlaps = pairwise_iou(box[None], still.xyxy)[0] * (still.classes == classes.index(kind)) * ~hit
            if overlaps.max() >= HIT:
                hit[overlaps.argmax()] = True
            else:
                false += share_inside(box, still.ignored).max(initial=0) < HIT
        found += hit.tolist()
        large += hit[still.xyxy[:, 3] - still.xyxy[:, 1] >= LARGE * picture.height].tolist()
    return (
        f"F1 {200 * sum(found) / (sum(found) + false + len(found)):.1f}; recall of the large {100 * np.mean(large):.1f}"
    )


def tracked(model: str, video: Path, classes: list[str] | None = None) -> Boxes:
    return Boxes.from_tracks(Tracker(model, classes=classes).follow(open_source(video), online=False))


def on_clips(model: str, folder: Path) -> str:
    """A row passes with as many IDs as it has objects, and boxes in 85% of their frames."""
    rows = list(csv.DictReader((folder / "counts.tsv").read_text().splitlines(), delimiter="\t"))
    failed = []
    for row in rows:
        boxes, count = tracked(model, folder / f"{row['clip']}.mp4", [row["class"]]), int(row["count"])
        if len(np.unique(boxes.ids)) != count or len(boxes) < 0.85 * count * int(row["frames"]):
            failed.append(f"{row['clip']} ({row['class']})")
    return f"{len(rows) - len(failed)} of {len(rows)}; failed: {', '.join(failed) or 'none'}"


def on_labels(sequence: LabelledSequence, boxes: Boxes) -> Boxes:
    """Without the tracks that lie on a label in under a tenth of their frames: those of people whom nobody labelled."""
    pairs = zip(boxes.frames, boxes.xyxy, strict=True)
    hit = np.array([(pairwise_iou(box[None], sequence.targets.at(frame).xyxy) >= NEAR).any() for frame, box in pairs])
    return boxes[np.isin(boxes.ids, [id_ for id_ in np.unique(boxes.ids) if hit[boxes.ids == id_].mean() >= 0.1])]


def on_videos(model: str, folder: Path) -> str:
    scores = (score(each, on_labels(each, tracked(model, each.pixels))) for each in find_sequences(folder))
    return f"HOTA {combine(scores).hota:.1f}"


def main(data: Path, model: str = "default", only: str = "") -> None:
    parts = {
        "video/everyday": on_clips,
        "video/own-camera/val": on_videos,
        "video/sport/val": on_videos,
        "stills/coco-val2017/annotations-val.json": lambda *where: on_stills(*where, ["person"]),
        "stills/voc2007-val/annotations.json": lambda *where: on_stills(*where, VEHICLES + ANIMALS),
    }
    for path, measure in parts.items():
        if only in path:
            print(f"| {path} | {measure(model, data / path)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
