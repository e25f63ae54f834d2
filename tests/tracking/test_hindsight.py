import numpy as np

from fusiontrack_cli.tracking.hindsight import LAG, Hindsight
from fusiontrack_cli.tracking.report import COLUMNS, KEY, SCORE, SEEN, SHOWN, XYXY, Report

FPS = 10
STILL = (1, 0, 0, 0)


def box(x):
    return np.array([x, 0, x + 40, 100.0])


def report(number, x=None, score=0.9, camera=STILL, guess=(-500, 0.3)):
    """guess: the left edge and the score that the model gives while it sees nobody"""
    rows, (left, score) = np.zeros((1, COLUMNS)), guess if x is None else (x, score)
    rows[0, [KEY, SCORE, SEEN, SHOWN]] = 7, score, x is not None, score >= 0.4
    rows[0, XYXY] = box(left)
    return Report(number, number / FPS, rows, None if camera is None else np.array(camera, float))


def settle(reports):
    hindsight, lefts, numbers = Hindsight(conf=0.4), {}, []
    for item in [*reports, None]:
        if item is not None:
            hindsight.push(item)
        while hindsight.ready(ended=item is None):
            number, _, rows = hindsight.pop()
            numbers.append(number)
            if len(rows):
                lefts[number] = rows[0, XYXY][0]
    assert numbers == [item.number for item in reports]
    return lefts


def test_a_gap_is_filled_along_the_path():
    lefts = settle([report(n, None if 10 < n < 30 else 5 * n) for n in range(1, 80)])
    assert np.allclose([lefts[n] for n in range(5, 75)], 5 * np.arange(5, 75), atol=0.6)


def test_a_gap_that_the_model_gave_up_on_is_filled_only_where_its_guess_was_right():
    reports = [report(n, None if 10 < n < 30 else 0, guess=(0 if n < 20 else 30, 0.1)) for n in range(1, 40)]
    assert sorted(settle(reports)) == [*range(1, 20), *range(30, 40)]


def test_a_gap_longer_than_the_lag_stays_empty():
    end = 12 + int(LAG * FPS)
    lefts = settle([report(n, None if 10 < n < end else 0) for n in range(1, 80)])
    assert sorted(lefts) == [*range(1, 11), *range(end, 80)]


def test_a_filled_box_moves_with_the_camera():
    # The camera jumps by 50 pixels at frame 15, while someone who stands still is hidden.
    reports = [
        report(n, None if 10 < n < 30 else 50 * (n >= 15), camera=(1, 0, 50 * (n == 15), 0)) for n in range(1, 40)
    ]
    lefts = settle(reports)
    assert np.allclose([lefts[14], lefts[15], lefts[29]], [0, 50, 50])


def test_skipped_frames_get_their_share_of_the_cameras_motion():
    reports = [report(n, 10 * n, camera=(1, 0, 30, 0)) if n % 3 == 1 else report(n, camera=None) for n in range(1, 20)]
    assert np.allclose(list(settle(reports).values()), 10 * np.arange(1, 20))


def test_weak_first_frames_are_restored_once_a_track_is_confident():
    assert min(settle([report(n, 0, 0.3 if n < 4 else 0.9) for n in range(1, 20)])) == 1


def test_a_track_that_never_became_confident_is_dropped():
    assert settle([report(n, 0, 0.41 if n == 5 else 0.3) for n in range(1, 20)]) == {}


def test_jitter_is_smoothed():
    lefts = settle([report(n, 4 * (-1) ** n, score=0.75) for n in range(1, 40)])
    assert max(abs(lefts[n]) for n in range(5, 35)) < 2


def test_the_window_does_not_grow():
    hindsight, sizes = Hindsight(0.4), []
    for n in range(1, 400):
        hindsight.push(report(n, 0))
        while hindsight.ready(ended=False):
            hindsight.pop()
        sizes.append(sum(array.size for array in hindsight.state_dict().values()))
    assert max(sizes[200:]) <= 1.05 * max(sizes[:100])
