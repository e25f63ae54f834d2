import numpy as np
import pytest

from fusiontrack_cli.tracking.pace import Pace
from fusiontrack_cli.tracking.report import COLUMNS, SCORE, SEEN, VELOCITY, XYXY, Report


def report(time, x, speed):
    rows = np.zeros((1, COLUMNS))
    rows[0, [SCORE, SEEN]], rows[0, XYXY], rows[0, VELOCITY] = 1, (x, 0, x + 40, 100), (speed, 0, speed, 0)
    return Report(1, time, rows, None)


def after(pace, miss):
    for _ in range(20):
        pace.learn(report(0, 0, 100), report(0.1, 10 + miss, 100))
    return pace.interval


def test_the_rate_falls_for_steady_motion_and_rises_for_surprises():
    pace = Pace(5, 20)
    assert after(pace, miss=0) == pytest.approx(1 / 5)
    assert after(pace, miss=30) == pytest.approx(1 / 20)


def test_a_chosen_rate_is_kept():
    assert after(Pace(5, None), miss=30) == pytest.approx(1 / 5)


def test_every_frame_is_due_without_a_rate():
    assert Pace(None, None).due(0) and Pace(np.inf, None).due(0)
