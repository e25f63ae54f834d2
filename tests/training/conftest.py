import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from fusiontrack_cli.cli import app
from fusiontrack_cli.data.synthetic.sample import write_scene
from fusiontrack_cli.data.synthetic.scenes import Scene
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.training.recipe import read_recipe
from fusiontrack_cli.training.sources import open_sources

TINY = Path(__file__).with_name("tiny.py")
RECIPE = """
validation = ["val"]

[model]
dim = 32
ffn_dim = 32
fuser_layers = 1
reid_dim = 16
queries = 12
tracking = { size = 128, floor = 0.005, new_track_threshold = 0.005, confirmation_threshold = 0.005, conf = 0.005 }

[datasets.video]
kind = "video"
paths = ["train"]

[datasets.tracks]
kind = "box-tracks"
paths = ["train"]

[[stages]]
name = "detector"
trains = "detection"
batches = 3
learning_rate = 1e-4
queries = 12
sizes = [[128, 96]]
pixels = { count = 2, mix = { video = 1 } }

[[stages]]
name = "tracks"
trains = "all"
copy_detection = true
batches = 3
learning_rate = 1e-4
frames = 4
queries = 12
given = 0.5
sizes = [[128, 96]]
teaching = { new_track_threshold = 0.005, random_fakes = 0.5 }
pixels = { count = 2, mix = { video = 1 } }
boxes = { count = 2, mix = { tracks = 1 } }
"""


@pytest.fixture(scope="module")
def small_trunk():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        runpy.run_path(str(TINY))["shrink"](patch.setattr)
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Generated videos, and a recipe for them."""
    folder = tmp_path_factory.mktemp("data")
    write_scene(Scene(1, walkers=5), folder / "train/street", 20, 10)
    write_scene(Scene(2, walkers=5), folder / "val/square", 6, 10)
    (folder / "tiny.toml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="session")
def recipe(data):
    return read_recipe(data / "tiny.toml")


@pytest.fixture(scope="session")
def sources(recipe, data, tmp_path_factory):
    return open_sources(recipe, data, tmp_path_factory.mktemp("frames"))


@pytest.fixture
def model(recipe, small_trunk):
    torch.manual_seed(0)
    return FusionTrack(recipe.model)


@pytest.fixture(scope="module")
def run(small_trunk):
    """Runs a command in this process, and gives its output."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def launch():
    """Runs a command in a new process, or in several that torchrun starts on loopback."""

    def launch(*arguments, processes=1, **environment):
        command = [sys.executable]
        if processes > 1:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            command += ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
            command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
            environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
        command += [TINY, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return launch
