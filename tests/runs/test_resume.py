import os
import resource
import signal
import zipfile
from pathlib import Path

import pytest

from fusiontrack_cli.media.source import open_source

OPTIONS = ("--format", "csv,jsonl,cvat", "--start", "0.3")


def assert_equals_an_unbroken_run(track, *sources):
    track(*sources, *OPTIONS, "-o", "whole")
    assert sorted(path.name for path in Path("out").iterdir()) == sorted(path.name for path in Path("whole").iterdir())
    for whole in Path("whole").iterdir():
        resumed = Path("out", whole.name)
        if whole.suffix == ".mp4":
            assert [frame.time for frame in open_source(resumed)] == [frame.time for frame in open_source(whole)]
        elif whole.suffix == ".zip":
            assert zipfile.Path(resumed, "gt/gt.txt").read_text() == zipfile.Path(whole, "gt/gt.txt").read_text()
        else:
            assert resumed.read_text() == whole.read_text()


@pytest.fixture
def interrupted(track, monkeypatch):
    def run(*arguments, at=30):
        with monkeypatch.context() as patch:
            patch.setenv("FAKE_SIGNAL", f"{at}:{signal.SIGINT.value}")
            assert track(*arguments, *OPTIONS, "-o", "out").status == 130

    return run


def test_ctrl_c_leaves_valid_results_and_resume_does_the_rest(track, interrupted, clip):
    interrupted(clip("a.mp4"), clip("b.mp4"))
    assert Path("out/a.txt").read_text().splitlines()[-1].startswith("25,")
    assert len(list(open_source("out/a.mp4"))) == 22
    assert "--resume" in track("a.mp4", "-o", "out").said
    interrupted("--resume", at=58)
    result = track("--resume")
    assert result.status == 0 and "a: 3 tracks; 7 frames" in result.said
    assert "nothing is left" in track("a.mp4", "b.mp4", "--resume").said
    assert_equals_an_unbroken_run(track, "a.mp4", "b.mp4")


@pytest.mark.parametrize("checkpoint_seconds", ["0", "1000"])
def test_kill_9(track, track_process, clip, checkpoint_seconds):
    fate = {"FAKE_SIGNAL": f"40:{signal.SIGKILL.value}", "FAKE_CHECKPOINT_SECONDS": checkpoint_seconds}
    assert track_process(clip(), *OPTIONS, "-o", "out", env=os.environ | fate).returncode == -signal.SIGKILL
    with Path("out/walk.txt").open("a") as file:
        file.write("99,1,half a r")
    assert f"; {26 if checkpoint_seconds == '0' else 57} frames" in track("--resume").said
    assert_equals_an_unbroken_run(track, "walk.mp4")


@pytest.mark.parametrize(("room", "checkpoint_seconds"), [(3000, "0"), (8000, "0"), (5000, "1000")])
def test_a_full_disk(track, track_process, clip, room, checkpoint_seconds):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    environment = os.environ | {"FAKE_CHECKPOINT_SECONDS": checkpoint_seconds}
    full = track_process(clip(), *OPTIONS, "-o", "out", env=environment, preexec_fn=fill)
    assert full.returncode == 1 and b"--resume" in full.stderr and b"Traceback" not in full.stderr
    assert Path("out/walk.jsonl").read_text().endswith("}\n")
    assert track("--resume").status == 0
    assert_equals_an_unbroken_run(track, "walk.mp4")


def test_resume_refuses_other_options_edited_results_and_a_changed_source(track, interrupted, clip):
    interrupted(clip())
    assert "--conf differs" in track("--resume", "--conf", "0.9").said
    rows = Path("out/walk.txt").read_text()
    Path("out/walk.txt").write_text(edited := rows.replace(",1,", ",7,"))
    assert "walk.txt: it has changed" in track("--resume").said and Path("out/walk.txt").read_text() == edited
    clip(count=50)
    assert "source has changed" in track("--resume").said
    assert track("walk.mp4", *OPTIONS, "-o", "out", "--force").status == 0
    assert_equals_an_unbroken_run(track, "walk.mp4")
