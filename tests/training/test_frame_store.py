import numpy as np
import pytest

from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.training.clips import frame_store
from fusiontrack_cli.training.clips.frame_store import FrameStore


def test_only_the_named_frames_are_unpacked_under_their_own_numbers(data, tmp_path):
    video = data / "train/street"
    store = FrameStore(video, tmp_path, [range(3, 5), range(11, 13)])
    assert store.numbers == {3, 4, 11, 12}
    errors = {
        frame.number: np.abs(frame.rgb() - np.array(store.picture(11), int)).mean() for frame in open_source(video)
    }
    assert min(errors, key=errors.get) == 11
    assert len(FrameStore(video, tmp_path).numbers) == 20


def test_an_interrupted_unpacking_is_done_again(data, tmp_path, monkeypatch):
    def some_frames(source, spans):
        yield from list(source)[:3]
        raise KeyboardInterrupt

    monkeypatch.setattr(frame_store, "CHUNK", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(frame_store, "frames_in", some_frames)
        FrameStore(data / "train/street", tmp_path, [range(5, 9)])
    assert FrameStore(data / "train/street", tmp_path, [range(5, 9)]).numbers == {5, 6, 7, 8}
