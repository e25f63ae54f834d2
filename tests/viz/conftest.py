"""Tiny models with random weights, which track something in any video, and a short generated one."""

import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from fusiontrack_cli.cli import main
from fusiontrack_cli.data.synthetic.sample import write_scene
from fusiontrack_cli.data.synthetic.scenes import Scene
from fusiontrack_cli.model.presets import PRESETS


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """A labelled sequence of 12 frames at 10 fps."""
    folder = tmp_path_factory.mktemp("videos") / "street"
    write_scene(Scene(11, walkers=4), folder, 12, 10)
    return folder


@pytest.fixture
def eager(build):
    """A tiny model of a preset that reports whatever it finds. Its encoder sees the odd frames of `street`."""

    def eager(preset="default"):
        low = {
            "new_track_threshold": 0.01,
            "conf": 0.01,
            "confirmation_threshold": 0,
            "match_threshold": 0.05,
            "max_tracks": 6,
        }
        return build(preset, tracking=replace(PRESETS[preset].tracking, size=128, rate=5, top_rate=None, **low))

    return eager


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fusiontrack", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return SimpleNamespace(status=ended.value.code, said="".join(capsys.readouterr()))

    return run
