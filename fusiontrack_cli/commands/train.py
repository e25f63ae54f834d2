"""`fusiontrack train`"""

from pathlib import Path
from typing import Annotated

import typer


def train(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a .toml file.")],
    data: Annotated[Path, typer.Option(envvar="FUSIONTRACK_DATA", help="The folder that holds its datasets.")] = Path(
        "data"
    ),
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: runs/train-RECIPE.")] = None,
    init: Annotated[str | None, typer.Option(help="Weights to start from.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda, … Default: a GPU if there is one.")] = None,
    workers: Annotated[int | None, typer.Option(min=0, help="Processes that prepare clips.")] = None,
) -> None:
    """Train a model by a recipe. After an interruption, the same command goes on where it stopped."""
    from functools import partial

    import torch

    from fusiontrack_cli.data.sequences import find_sequences
    from fusiontrack_cli.model.checkpoint import load_model
    from fusiontrack_cli.model.device import choose_device
    from fusiontrack_cli.model.network import FusionTrack
    from fusiontrack_cli.training.loop import WEIGHTS, Trainer
    from fusiontrack_cli.training.recipe import read_recipe
    from fusiontrack_cli.training.sources import open_sources
    from fusiontrack_cli.training.validation import online_hota

    plan = read_recipe(recipe)
    folder = output or Path("runs") / f"train-{Path(recipe).stem}"
    torch.manual_seed(plan.seed)
    torch.backends.cuda.matmul.allow_tf32 = True
    model = FusionTrack(plan.model)
    if init:
        own = model.state_dict()
        model.load_state_dict(
            {k: v for k, v in load_model(init).state_dict().items() if k in own and own[k].shape == v.shape},
            strict=False,
        )
    held_out = next((data / path for path in plan.validation if (data / path).is_dir()), None)
    validate = partial(online_hota, sequences=find_sequences(held_out)) if held_out else None
    sources = open_sources(plan, data, folder / "frames")
    for record in Trainer(plan, model, sources, folder, choose_device(device), validate, workers).run():
        typer.echo(record)
    typer.echo(f"Weights: {folder / WEIGHTS}")
