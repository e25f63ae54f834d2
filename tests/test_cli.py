import subprocess
import sys
from importlib.metadata import version

from typer.testing import CliRunner

from fusiontrack_cli.cli import app


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"fusiontrack {version('fusiontrack')}\n"


def test_importing_torch_leaves_the_garbage_collector_on():
    code = "import gc, fusiontrack_cli.startup as s; s.import_torch(); assert gc.isenabled() and gc.get_freeze_count()"
    subprocess.run([sys.executable, "-c", code], check=True)
