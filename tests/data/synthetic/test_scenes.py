import numpy as np
import pytest

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import find_sequences
from fusiontrack_cli.data.synthetic.sample import is_sample, write_sample
from fusiontrack_cli.data.synthetic.scenes import Scene
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.source import open_source

SIZE = (320, 180)


def test_a_frame_depends_on_the_seed_and_the_time_alone():
    used = Scene(1, SIZE)
    earlier = used.draw(0.5)
    assert np.array_equal(used.draw(3), Scene(1, SIZE).draw(3))
    assert not np.array_equal(used.draw(3), earlier)
    assert not np.array_equal(used.draw(3), Scene(2, SIZE).draw(3))


def test_the_boxes_fit_the_figure_that_is_drawn():
    scene = Scene(3, SIZE, walkers=1)
    frames = [scene.frame(time) for time in np.arange(0, 14, 0.7)]
    empty = np.median([rgb for rgb, _ in frames], axis=0)
    clear = [(rgb, boxes.xyxy[0]) for rgb, boxes in frames if boxes.visibility.tolist() == [1]]
    assert len(clear) > 5
    for rgb, xyxy in clear:
        ys, xs = np.nonzero(np.abs(rgb - empty).max(axis=2)[: int(xyxy[3] - 4)] > 4)  # above the shadow
        assert ys.min() == pytest.approx(xyxy[1], abs=2)
        assert xyxy[0] - 2 <= xs.min() < xs.max() <= xyxy[2] + 2
        assert xs.max() - xs.min() > 0.6 * (xyxy[2] - xyxy[0])


def test_figures_move_smoothly_hide_and_come_back():
    scene = Scene(1, SIZE)
    boxes = Boxes.concatenate(scene.boxes(number / 6, number) for number in range(1, 60))
    came_back = 0
    for track in (boxes[boxes.ids == id_] for id_ in np.unique(boxes.ids)):
        assert (np.diff(track.frames) == 1).all()
        assert np.abs(np.diff(track.xyxy, axis=0)).max(initial=0) < 25
        hidden = track.visibility.argmin()
        sides = track.visibility[: hidden + 1].max(), track.visibility[hidden:].max()
        came_back += track.visibility[hidden] < 0.2 and min(sides) > 0.9
    assert came_back


def test_the_sample_is_a_dataset_and_overwrites_nothing(tmp_path):
    write_sample(tmp_path / "sample", seconds=0.25)
    assert is_sample(tmp_path / "sample")
    assert [path.name for path in tmp_path.iterdir()] == ["sample"]
    for sequence in find_sequences(tmp_path / "sample/train") + find_sequences(tmp_path / "sample/val"):
        assert [frame.size for frame in open_source(sequence.pixels)] == [sequence.size] * sequence.length
        assert 0 < len(sequence.detections) <= len(sequence.targets)
    with pytest.raises(InputError, match="exists already"):
        write_sample(tmp_path)
