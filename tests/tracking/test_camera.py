import numpy as np
import pytest
import torch
from PIL import Image

from fusiontrack_cli.data.synthetic.scenes import Scene
from fusiontrack_cli.model.boxes import warped
from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.tracking.camera import ReferenceFrame, camera_motion

SIZE = torch.tensor([[640.0, 360.0]])
BOX = torch.tensor([[[100.0, 80.0, 160.0, 260.0], [500.0, 100.0, 540.0, 220.0]]])


def reference(pixels, xyxy=((0, 0, 1, 1),)):
    xyxy = torch.tensor(np.array(xyxy), dtype=torch.float32)[None]
    ones = torch.ones(xyxy.shape[:2])
    return ReferenceFrame.of(
        torch.tensor(np.array(pixels))[None], SIZE, Detections(ones.bool(), ones, ones.long(), xyxy, xyxy)
    )


def through(picture, left, top, zoom=1.0):
    return picture.resize((640, 360), box=(left, top, left + 640 / zoom, top + 360 / zoom))


@pytest.mark.parametrize(("dx", "dy", "zoom"), [(0, 0, 1), (3.5, -2, 1), (70, 25, 1), (-40, 10, 1.03)])
def test_pans_and_zooms_are_measured(dx, dy, zoom):
    world = Image.fromarray(Scene(3, (880, 480)).draw(1.0))
    motion, cut = camera_motion(
        reference(through(world, 100, 50)), reference(through(world, 100 + dx, 50 + dy, zoom)), SIZE
    )
    assert torch.allclose(warped(BOX, motion), (BOX - torch.tensor([dx, dy, dx, dy])) * zoom, atol=2.5)
    assert not cut


def test_walking_people_are_not_taken_for_camera_motion():
    scene = Scene(5, walkers=14)
    (first, before), (second, after) = scene.frame(1.0), scene.frame(1.2)
    motion, cut = camera_motion(reference(first, before.xyxy), reference(second, after.xyxy), SIZE)
    assert torch.allclose(warped(BOX, motion), BOX, atol=1)
    assert not cut


def test_another_shot_is_a_cut():
    _, cut = camera_motion(reference(Scene(1).draw(0)), reference(Scene(2).draw(0)[::-1]), SIZE)
    assert cut


@pytest.mark.parametrize("gain", [0.0, 0.4])
def test_a_change_of_light_is_no_cut_and_no_motion(gain):
    pixels = Scene(1).draw(0)
    motion, cut = camera_motion(reference(pixels), reference((pixels * gain).astype(np.uint8)), SIZE)
    assert torch.allclose(warped(BOX, motion), BOX, atol=0.5)
    assert not cut


def test_the_first_frame_has_no_motion():
    motion, cut = camera_motion(ReferenceFrame.blank(), reference(Scene(1).draw(0)), SIZE)
    assert torch.allclose(warped(BOX, motion), BOX, atol=1e-3)
    assert not cut
