import numpy as np
import pytest

from fusiontrack_cli.evaluation import compare as module
from fusiontrack_cli.evaluation.compare import bootstrap_interval, compare, weighted_hota
from fusiontrack_cli.evaluation.metrics import METRICS, Scores, combine


def video(association, boxes=1000):
    hota = METRICS["HOTA"]
    values = dict.fromkeys(hota.float_array_fields, association)
    values |= {"HOTA_TP": boxes, "HOTA_FN": 200, "HOTA_FP": 100}
    return Scores({"HOTA": hota.combine_sequences({0: {key: np.full(19, float(v)) for key, v in values.items()}})})


def test_resampling_combines_videos_as_trackeval_does():
    first, second = video(0.3, 500), video(0.8, 4000)
    assert weighted_hota([first, second], np.array([[2, 1]])) == pytest.approx(combine([first, first, second]).hota)


def test_noise_is_seldom_taken_for_a_gain(monkeypatch):
    monkeypatch.setattr(module, "RESAMPLES", 500)
    rng = np.random.default_rng(0)
    pool = [video(association) for association in rng.normal(0.5, 0.05, 200)]
    intervals = [bootstrap_interval(*rng.choice(pool, (2, 8)).tolist()) for _ in range(300)]
    assert 0.01 < np.mean([low > 0 or high < 0 for low, high in intervals]) < 0.09


@pytest.mark.parametrize(
    ("gains", "conclusion"),
    [
        ([0.05, 0.04, 0.06, 0.05, 0.03, 0.07], "The gain is more than noise"),
        ([-0.05, -0.04, -0.06, -0.05, -0.03, -0.07], "The loss is more than noise"),
        ([0.05, -0.04, 0.06, -0.05, 0.03, 0.01], "includes zero"),
        ([0.05, 0.04, 0.06], "fewer than 6 videos"),
        ([0.05], "One video cannot"),
    ],
)
def test_the_verdict(gains, conclusion):
    ours = {str(n): video(0.2 + n / 10 + gain) for n, gain in enumerate(gains)}
    others = {name: video(0.2 + int(name) / 10) for name in ours}
    comparison = compare(ours, others, "other")
    assert conclusion in comparison.conclusion
    assert comparison.differences["0"]["AssA"] == pytest.approx(100 * gains[0])
