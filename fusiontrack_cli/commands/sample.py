"""`fusiontrack sample`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def sample(
    folder: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")] = Path("sample-data"),
) -> None:
    """Write a small generated, labelled dataset for trying every command."""
    from fusiontrack_cli.data.synthetic.sample import VIDEOS, is_sample, write_sample

    if is_sample(folder):
        typer.echo(f"{folder} holds the sample already. Try:")
    else:
        typer.echo(f"Wrote {len(write_sample(folder))} labelled videos to {folder}. Try:")
    typer.echo(f"  fusiontrack track {shlex.quote(str(folder / VIDEOS[2] / 'video.mp4'))}")
    typer.echo(f"  fusiontrack eval --data {shlex.quote(str(folder))} --split val")
