"""The shipped models must not get worse. Each floor is a few points under what was measured."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from fusiontrack_cli import Tracker
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import find_sequences, open_sequence
from fusiontrack_cli.data.synthetic.sample import write_sample
from fusiontrack_cli.evaluation.metrics import score
from fusiontrack_cli.media.source import open_source

VAL = Path(__file__).parents[2] / "shared/data/video/val"
EVERYDAY = VAL.parent / "everyday"


def hota(model, sequence, frames, online):
    pictures = itertools.islice(open_source(sequence.pixels), frames)
    results = Boxes.from_tracks(Tracker(model, "cpu").follow(pictures, online=online))
    return score(sequence, results, frames=range(1, frames + 1), hota_only=True).hota


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy") / "sample"
    write_sample(folder, seconds=4)
    return find_sequences(folder / "val")[0]


@pytest.mark.parametrize(("model", "floor"), [("default", 68), ("fast", 63), ("tgformer", 66)])
def test_the_sample(sample, model, floor):
    assert hota(model, sample, sample.length, online=False) > floor


@pytest.mark.skipif(not VAL.is_dir(), reason="needs the validation videos")
@pytest.mark.parametrize(
    ("video", "frames", "online", "floor"), [("TUD-Stadtmitte", 179, False, 64), ("MOT17-10-s5", 40, True, 40)]
)
def test_a_validation_clip(video, frames, online, floor):
    assert hota("default", open_sequence(VAL / video), frames, online) > floor


@pytest.mark.skipif(not EVERYDAY.is_dir(), reason="needs the everyday clips")
@pytest.mark.parametrize(
    ("clip", "classes", "model", "found"),
    [
        ("webcam-1", None, "default", ["person"]),
        ("two-heads", None, "tgformer", ["person", "person"]),
        ("car-park", ["car"], "default", ["car"]),
        ("dog", ["person", "dog"], "fast", ["dog", "person"]),
    ],
)
def test_a_close_up_and_other_classes_have_one_id_each_throughout(clip, classes, model, found):
    tracker, frames = (
        Tracker(model, "cpu", classes=classes),
        itertools.islice(open_source(EVERYDAY / f"{clip}.mp4"), 24),
    )
    results = Boxes.from_tracks(tracker.follow(frames, online=False))
    _, first, lengths = np.unique(results.ids, return_index=True, return_counts=True)
    assert sorted(tracker.class_names[kind] for kind in results.classes[first]) == found
    assert lengths.min() >= 20
