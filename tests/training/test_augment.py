"""Labels stay on their objects through rotation, framing and poor cameras."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.training.clips.augment import View, framed
from fusiontrack_cli.training.clips.camera_effects import degraded, draw_turn, turned
from fusiontrack_cli.training.detection_loss import presence

BOX = [60, 30, 100, 150]


@pytest.fixture
def view():
    """A red ellipse on black."""
    picture = Image.new("RGB", (320, 180))
    ImageDraw.Draw(picture).ellipse(BOX, "red")
    return View(picture, Boxes.of(xyxy=BOX), Boxes.of())


@pytest.mark.parametrize("seed", range(12))
def test_a_turned_box_fits_the_turned_object(view, seed):
    result = turned(view, draw_turn(np.random.default_rng(seed)))
    shown = result.picture.getchannel("R").point(lambda level: level > 200).getbbox()
    assert result.targets.xyxy[0] == pytest.approx(shown, abs=3.5)


@pytest.mark.parametrize(("window", "bottom"), [([0, 0, 160, 120], 150), ([0, 0, 160, 80], 80)])
def test_a_whole_body_leaves_the_picture_except_in_a_close_up(view, window, bottom):
    result = framed(view, np.array(window, float), tuple(window[2:]), whole_body=True)
    assert result.targets.xyxy.tolist() == [[60, 30, 100, bottom]]


def test_some_clips_turn_grey_as_a_whole(view):
    clips = [[np.asarray(v.picture) for v in degraded(np.random.default_rng(seed), [view] * 2)] for seed in range(40)]
    assert all(np.array_equal(*clip) for clip in clips)
    assert 0 < sum(not np.ptp(clip[0], axis=2).any() for clip in clips) < 15


def test_a_wrong_guess_at_the_hidden_part_costs_less_score_than_a_misplaced_box():
    true, upper_half, shifted = torch.tensor([[0.0, 0, 30, 100], [0, 0, 30, 50], [10, 0, 40, 100]])  # both of IoU 0.5
    assert [presence(box, true).item() for box in (true, upper_half, shifted)] == pytest.approx([1, 0.75, 7 / 12])
