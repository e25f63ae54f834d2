"""`fusiontrack train`"""

from pathlib import Path
from typing import Annotated

import typer

from fusiontrack_cli.commands.options import Device
from fusiontrack_cli.commands.training_options import Accumulate, Checkpointing, Precision, Workers


def train(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a .toml file.")],
    data: Annotated[
        Path, typer.Option(metavar="DIR", envvar="FUSIONTRACK_DATA", help="The folder that holds its datasets.")
    ] = Path("data"),
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The run's folder.", show_default="runs/train-RECIPE"),
    ] = None,
    init: Annotated[str | None, typer.Option(metavar="WEIGHTS", help="What a new run starts from.")] = None,
    device: Device = None,
    precision: Precision = "auto",
    accumulate: Accumulate = 1,
    checkpointing: Checkpointing = False,
    workers: Workers = None,
) -> None:
    """Train a model by a recipe. After an interruption, the same command goes on where it stopped."""
    from fusiontrack_cli.runtime.device import choose_device
    from fusiontrack_cli.runtime.processes import process_group
    from fusiontrack_cli.training.recipe import read_recipe
    from fusiontrack_cli.training.run import run_recipe
    from fusiontrack_cli.training.scale import Scale

    plan, folder = read_recipe(recipe), output or Path("runs") / f"train-{Path(recipe).stem}"
    with process_group(device, training=True) as processes:
        chosen = choose_device(processes.device)
        run_recipe(plan, data, folder, init, chosen, Scale(processes, accumulate, checkpointing, precision), workers)
