from importlib.metadata import version

from typer.testing import CliRunner

from fusiontrack_cli.cli import app


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"fusiontrack {version('fusiontrack')}\n"
