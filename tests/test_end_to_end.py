"""The installed `fusiontrack`, with the shipped weights, on generated video. `.ci/lowest` runs these too."""

import json
import os
import re
import signal
import subprocess
import sysconfig
import time
from pathlib import Path

import av
import numpy as np
import pytest

from fusiontrack_cli.data.synthetic.sample import write_sample

EXECUTABLE = Path(sysconfig.get_path("scripts"), "fusiontrack")
LEAST_HOTA = 55  # the shipped weights score over 70
OUR_DEPRECATION = re.compile(r"fusiontrack_\w+[/\\]\S+: \w*(Deprecation|Future)Warning.*")


class Shell:
    """Runs commands in one folder, on the CPU."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"XDG_STATE_HOME": str(folder / "state"), "CUDA_VISIBLE_DEVICES": ""}
        self.env |= {"PYTHONWARNINGS": "default", "COLUMNS": "200"}

    def start(self, command):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([EXECUTABLE, *command.split()], cwd=self.folder, env=self.env, **options)

    def run(self, command):
        process = self.start(command)
        said, _ = process.communicate()
        assert process.returncode == 0, said
        assert not OUR_DEPRECATION.search(said)
        return said

    def stop(self, command, rows, how):
        """Send the signal as soon as the file of rows has grown. Gives the exit status."""

        def size():
            return rows.stat().st_size if rows.exists() else 0

        before, process = size(), self.start(command)
        while process.poll() is None and size() <= before:
            time.sleep(0.002)
        process.send_signal(how)
        process.communicate()
        return process.returncode

    def hota(self, options):
        self.run(f"eval {options} --json scores.json --force")
        return json.loads((self.folder / "scores.json").read_text())["combined"]["HOTA"]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("end-to-end")
    write_sample(folder / "data", seconds=2)
    return Shell(folder)


@pytest.fixture(scope="module")
def first_run(shell):
    """The README's first command."""
    shell.run("track")
    return shell.folder / "runs/1"


def pictures(video):
    with av.open(video) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def test_track_follows_the_people_and_draws_them(shell, first_run):
    (first_run / "sample-input.txt").write_bytes((first_run / "sample.txt").read_bytes())
    assert shell.hota("--data runs/1/sample-input --results runs/1") > LEAST_HOTA
    source, drawn = pictures(first_run / "sample-input/video.mp4"), pictures(first_run / "sample.mp4")
    assert source.shape == drawn.shape
    changed = (np.maximum(source, drawn) - np.minimum(source, drawn)).max(3) > 60
    assert 0.005 < changed.mean() < 0.2


def test_a_run_that_was_stopped_and_then_killed_resumes_to_the_same_rows(shell, first_run):
    rows = shell.folder / "broken/video.txt"
    # Ctrl-C leaves a checkpoint at once, so the kill loses rows that came after one.
    assert shell.stop("track runs/1/sample-input/video.mp4 -o broken", rows, signal.SIGINT) == 130
    assert shell.stop("track --resume -o broken", rows, signal.SIGKILL) == -signal.SIGKILL
    said, length = shell.run("track --resume -o broken"), len(pictures(first_run / "sample.mp4"))
    assert 0 < int(re.search(r"(\d+) frames", said)[1]) < length
    assert rows.read_text() == (first_run / "sample.txt").read_text()
    assert len(pictures(rows.with_suffix(".mp4"))) == length


def test_the_settings_from_a_sweep_score_what_it_promised(shell):
    said = shell.run("eval --data data --only street-3 --sweep -o swept")
    best = float(re.search(r"(?:best HOTA is|the best: HOTA) (\d+\.\d+)", said)[1])
    assert best > LEAST_HOTA and (shell.folder / "swept/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert shell.hota("--data data --only street-3 --settings swept/best.toml -o best") == pytest.approx(best, abs=1)


def test_a_fine_tuned_model_tracks(shell):
    said = shell.run("finetune data --minutes 0.1 --size 512 -o tuned.safetensors")
    assert re.search(r"batch \d+", said) and list((shell.folder / "tuned-logs").rglob("events.*"))
    shell.run("track data/val/street-3 --model tuned.safetensors --no-video -o tuned")
    assert shell.hota("--data data --only street-3 --results tuned") > LEAST_HOTA
    shell.run("track data/val/street-3 --no-video -o untuned")
    tuned, untuned = ((shell.folder / name / "street-3.txt").read_text() for name in ("tuned", "untuned"))
    assert (tuned == untuned) == ("Nothing beat the starting weights" in said)  # a few batches may gain nothing
