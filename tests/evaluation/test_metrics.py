import subprocess
import sys

import numpy as np
import pytest
import trackeval

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.mot import read_results
from fusiontrack_cli.data.sequences import find_sequences
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.evaluation import metrics
from fusiontrack_cli.evaluation.identities import identities, switches
from fusiontrack_cli.evaluation.metrics import METRICS, Scores, combine, pair_classes, score

LENGTH = 30


def write_crowd(root, name, seed):
    """Overlapping objects of every MOT class, and results with misses, loose boxes and changing IDs."""
    rng = np.random.default_rng(seed)
    starts, classes = rng.uniform(0, 60, (10, 2)), [1, 1, 1, 1, 1, 2, 3, 6, 7, 9]
    truth, results, given = [], [], np.arange(10)
    for frame in rng.permutation(LENGTH)[:26] + 1:
        given = rng.permutation(14)[:10] if rng.random() < 0.15 else given
        for id_, (start, kind) in enumerate(zip(starts, classes, strict=True)):
            xywh = np.array([*(start + frame * (id_ % 3 - 1)), 30, 60])
            if frame % 11:
                truth.append([frame, id_, *xywh, kind == 1 and id_ != 4, kind, 1])
            if rng.random() < 0.8 and frame % 7:
                results.append([frame, given[id_], *(xywh + rng.normal(0, 3, 4)), 1, -1, -1, -1])
    for folder in (root / "gt" / name / "gt", root / "results"):
        folder.mkdir(parents=True, exist_ok=True)
    np.savetxt(root / "gt" / name / "gt/gt.txt", np.array(truth, float), "%d,%d" + ",%.2f" * 4 + ",%d,%d,%d")
    np.savetxt(root / "results" / f"{name}.txt", results, "%d,%d" + ",%.2f" * 4 + ",%d" * 4)
    (root / "gt" / name / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={LENGTH}\n")


def trackevals_own(root, benchmark, names):
    folders = {"GT_FOLDER": str(root / "gt"), "TRACKERS_FOLDER": str(root), "TRACKER_SUB_FOLDER": ""}
    dataset = trackeval.datasets.MotChallenge2DBox(
        folders
        | {"TRACKERS_TO_EVAL": ["results"], "SKIP_SPLIT_FOL": True, "PRINT_CONFIG": False}
        | {"BENCHMARK": benchmark, "SEQ_INFO": dict.fromkeys(names)}
    )
    data = {n: dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("results", n), "pedestrian") for n in names}
    return Scores({k: m.combine_sequences({n: m.eval_sequence(data[n]) for n in names}) for k, m in METRICS.items()})


@pytest.mark.parametrize("benchmark", ["MOT17", "MOT20"])
def test_equal_to_trackevals_own_pipeline(tmp_path, benchmark):
    names = [f"{benchmark}-0{seed}" for seed in range(4)]
    for seed, name in enumerate(names):
        write_crowd(tmp_path, name, seed)
    videos = [(s, read_results(tmp_path / "results" / f"{s.name}.txt")) for s in find_sequences(tmp_path / "gt")]
    ours = combine(score(*video) for video in videos).summary()
    assert ours == trackevals_own(tmp_path, benchmark, names).summary()
    shown = sum(len(switches(identities(pair_classes(*video)["person"], "person"))) for video in videos)
    assert shown == ours["IDSW"] > 20


@pytest.fixture
def reef(tmp_path):
    """A fish and a crab in frames 3 to 6, with no seqinfo.ini."""
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/labels.txt").write_text("fish\ncrab\neel\n")
    rows = [f"{frame},{n},{50 * n},0,20,20,1,{n},1\n" for frame in range(3, 7) for n in (1, 2)]
    (tmp_path / "gt/gt.txt").write_text("".join(rows) + "3,-1,500,0,20,20,1,1,1\n")
    return find_sequences(tmp_path)[0]


def test_classes_are_matched_by_name_and_scored_apart(reef):
    scores = score(reef, reef.targets, ["Fish", "gull"])
    assert {name: value.hota for name, value in scores.classes.items()} == {"fish": 100, "crab": 0}
    assert scores.summary()["DetA"] == 50
    assert score(reef, reef.targets, ["crab", "fish"]).hota == 0
    with pytest.raises(InputError, match="its classes are fish, crab, eel, but the tracker follows person"):
        score(reef, reef.targets, ["person"])


def test_unlabelled_frames_and_untracked_boxes_cost_nothing(reef):
    extra = Boxes.of([1, 9, 3], 8, [[0, 0, 9, 9], [0, 0, 9, 9], [500, 0, 520, 20]])
    assert score(reef, Boxes.concatenate([reef.targets, extra])).hota == 100
    assert score(reef, reef.targets.within(range(5, 7)), frames=range(5, 7), hota_only=True).hota == 100


def test_no_results_score_zero(reef):
    summary = score(reef, Boxes.of()).summary()
    assert (summary["HOTA"], summary["CLR_FN"], summary["ML"]) == (0, 8, 2)


def test_too_many_ids_are_refused(reef, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_IDS", 1)
    with pytest.raises(InputError, match="too many to score"):
        score(reef, reef.targets)


def test_scoring_imports_neither_opencv_nor_torch():
    code = "import sys, fusiontrack_cli.evaluation.outcome; print({'cv2', 'torch', 'av'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
