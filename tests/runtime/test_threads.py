import os
import re
import subprocess
import sys

import pytest

from fusiontrack_cli.runtime import threads

V1 = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Eight cores, an empty environment, and the given files as its control group."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(threads, "CGROUPS", tmp_path)
    (tmp_path / "cpu").mkdir()

    def write(files):
        for name, text in files.items():
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "1600000 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "10000 100000"}, 1),
        ({V1[0]: -1, V1[1]: 100000}, 8),
        ({V1[0]: 100000, V1[1]: 50000}, 2),
    ],
)
def test_a_quota_limits_the_threads(container, files, cores):
    container(files)
    threads.share_cores()
    assert threads.usable_cores() == cores
    assert os.environ.get("OMP_NUM_THREADS") == (str(cores) if cores < 8 else None)


def test_the_users_own_settings_stand(container):
    container({"cpu.max": "200000 100000"})
    os.environ.update(OMP_NUM_THREADS="5", OMP_WAIT_POLICY="ACTIVE")
    threads.share_cores()
    assert os.environ["OMP_NUM_THREADS"] == "5" and not threads.SHORT_WAITS.keys() & os.environ.keys()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the report of GNU's OpenMP")
def test_the_short_wait_reaches_pytorchs_openmp():
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name} | {"OMP_DISPLAY_ENV": "verbose"}
    code = "from fusiontrack_cli import Tracker"
    report = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", report)) == {"1000"}
