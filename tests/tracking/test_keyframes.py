import numpy as np
import pytest
import torch

from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.tracking.keyframes import LAG, KeyframeScheduler
from fusiontrack_cli.tracking.report import LONGEST_CARRY, Report, TrackRows


def report(time, x, speed):
    row = {"frames": 1, "uids": 7, "classes": 0, "scores": 1.0, "matched": True, "reported": True}
    row |= {"xyxy": (x, 0, x + 40, 100), "velocity": (speed, 0, speed, 0), "matches": -1}
    rows = TrackRows(**{name: np.array([value]) for name, value in row.items()})
    return Report(1, time, rows, None)


def after(scheduler, miss, online=True, gap=0.1):
    for _ in range(60):
        scheduler.learn(report(0, 0, 100), report(gap, 100 * min(gap, LONGEST_CARRY) + miss, 100), online)
    return scheduler.intervals[0]


def test_the_rate_falls_for_steady_motion_and_rises_for_surprises():
    scheduler = KeyframeScheduler(5, 20)
    assert after(scheduler, miss=0) == pytest.approx(1 / 5)
    assert after(scheduler, miss=30) == pytest.approx(1 / 20)


def test_the_smoother_needs_fewer_keyframes_if_they_are_close_together():
    assert after(KeyframeScheduler(5, 20), miss=7) == pytest.approx(1 / 20)
    assert after(KeyframeScheduler(5, 20), miss=7, online=False) == pytest.approx(1 / 5)
    assert after(KeyframeScheduler(5, 20), miss=7, online=False, gap=0.5) == pytest.approx(1 / 20)
    assert after(KeyframeScheduler(2, 4), miss=7, online=False, gap=0.5) == pytest.approx(1 / 2)


def test_a_surprise_leaves_the_keyframes_that_may_be_in_the_encoder_as_they_are():
    scheduler = KeyframeScheduler(5, 20)
    after(scheduler, miss=0)
    scheduler.learn(report(0, 0, 100), report(0.1, 40, 100), True)
    assert [scheduler.due(0.15, ahead) for ahead in range(LAG)] == [False] * (LAG - 1) + [True]


def test_a_chosen_rate_is_kept():
    assert after(KeyframeScheduler(5, None), miss=30) == pytest.approx(1 / 5)


def test_a_gpu_keeps_to_the_top_rate():
    scheduler = KeyframeScheduler.on(torch.device("cuda"), TrackingConfig(rate=5, top_rate=20))
    assert after(scheduler, miss=0) == pytest.approx(1 / 20)


def test_every_frame_is_due_without_a_rate():
    assert KeyframeScheduler(None, None).due(0) and KeyframeScheduler(np.inf, None).due(0)
