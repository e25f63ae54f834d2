from functools import partial

from typer.testing import CliRunner

from fusiontrack_cli.cli import app
from fusiontrack_cli.data.synthetic import sample


def test_sample_is_written_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sample, "write_sample", partial(sample.write_sample, seconds=0.1))
    assert "Wrote 4 labelled videos to sample-data" in CliRunner().invoke(app, ["sample"]).output
    labels = tmp_path / "sample-data/val/street-3/gt/gt.txt"
    labels.write_text("edited")
    assert CliRunner().invoke(app, ["sample"]).exit_code == 0
    assert labels.read_text() == "edited"
