"""What commit 22b8f06 stored still opens, and goes on to the rows that it gave. `make.py` made the files."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from fusiontrack_cli import InputError, Tracker
from fusiontrack_cli.cli import app
from fusiontrack_cli.data.mot import mot_rows
from fusiontrack_cli.runs.engine import Engine, replay
from fusiontrack_cli.runs.job import Job
from fusiontrack_cli.runs.settings import to_toml, tracker_settings
from fusiontrack_cli.tracking.migration import FORMAT

HERE = Path(__file__).parent
MADE = runpy.run_path(str(HERE / "make.py"))


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "format-1", tmp_path / "stored"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for path in Path().rglob("*.json"):
        path.write_text(path.read_text().replace("FOLDER", Path.cwd().as_posix()))


@pytest.fixture
def tracker():
    return Tracker("tiny.safetensors", "cpu", **MADE["SETTINGS"])


@pytest.fixture
def state():
    with np.load("state.npz") as stored:
        return dict(stored)


def assert_same_rows(text, file):
    found, wanted = (np.loadtxt(rows.splitlines(), delimiter=",") for rows in (text, Path(file).read_text()))
    assert len(set(wanted[:, 1])) == 3
    np.testing.assert_allclose(found, wanted, rtol=0, atol=0.011)


def test_a_state_goes_on_to_the_same_rows(tracker, state):
    tracker.load_state_dict(state)
    results = tracker.follow(MADE["frames"](tracker.last_frame + 1), MADE["boxes"], online=False)
    assert_same_rows("".join(map(mot_rows, results)), "after-state.txt")


def test_a_state_becomes_the_one_that_is_saved_today(tracker, state):
    results = tracker.follow(MADE["frames"](), MADE["boxes"], online=False)
    for _ in range(MADE["STOP"]):
        next(results)
    today = tracker.state_dict()
    tracker.reset()
    tracker.load_state_dict(state)
    migrated = tracker.state_dict()
    assert migrated.keys() == today.keys()
    for name, array in today.items():
        np.testing.assert_allclose(migrated[name], array, rtol=1e-3, atol=1e-2, err_msg=name, strict=True)


def test_a_newer_or_partial_state_is_refused_and_changes_nothing(tracker, state):
    with pytest.raises(InputError, match="newer FusionTrack"):
        tracker.load_state_dict(tracker.state_dict() | {"format": np.array([FORMAT + 1])})
    del state["tracklets.history.ages"]
    with pytest.raises(InputError, match=r"history\.ages"):
        tracker.load_state_dict(state)
    assert tracker.last_frame == 0


def test_a_killed_run_resumes():
    result = CliRunner().invoke(app, ["track", "--resume", "-o", "killed"])
    assert result.exit_code == 0 and f"; {MADE['LENGTH'] - MADE['STOP']} frames" in result.output
    assert sorted(path.name for path in Path("killed").iterdir()) == sorted(p.name for p in Path("whole").iterdir())
    assert_same_rows(Path("killed/walk.txt").read_text(), "whole/walk.txt")
    assert Path("killed/walk.summary.csv").read_text() == Path("whole/walk.summary.csv").read_text()


def test_the_record_of_a_run_replays_it():
    job = Job.load(Path("whole/walk.run.json"))
    assert job.options.settings.chosen() == {"max_lost": 1.5, "rate": "all"}
    assert_same_rows("".join(map(mot_rows, replay(job, Engine(job.options, "cpu")))), "whole/walk.txt")


def test_the_settings_of_a_sweep_open_whole():
    settings = tracker_settings(Path("best.toml"))
    assert settings.chosen().keys() == {"conf", "max_lost", "rate", "nms_iou"}
    assert to_toml(settings) == Path("best.toml").read_text()
