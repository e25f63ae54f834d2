"""The options that `train` and `finetune` have in common."""

from enum import StrEnum
from typing import Annotated

import typer

PANEL = "At scale (for several GPUs, start with torchrun)"


class Precisions(StrEnum):
    auto = "auto"
    bf16 = "bf16"
    fp32 = "fp32"


Precision = Annotated[
    Precisions,
    typer.Option("--precision", help="auto: bfloat16 on a GPU while detection trains.", rich_help_panel=PANEL),
]
Accumulate = Annotated[
    int,
    typer.Option(
        "--accumulate", min=1, metavar="N", help="Take each batch in N parts, to save memory.", rich_help_panel=PANEL
    ),
]
Checkpointing = Annotated[
    bool,
    typer.Option(
        "--checkpointing", help="Recompute each frame's activations, to fit long clips.", rich_help_panel=PANEL
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        min=0,
        metavar="N",
        help="Processes that prepare clips.",
        show_default="none on a CPU",
        rich_help_panel=PANEL,
    ),
]
