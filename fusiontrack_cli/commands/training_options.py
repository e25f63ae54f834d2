"""The options that `train` and `finetune` have in common."""

from typing import Annotated, Literal

from fusiontrack_cli.commands.options import in_panel

PANEL = "At scale (for several GPUs, start with torchrun)"

Precision = Annotated[
    Literal["auto", "bf16", "fp32"],
    in_panel(PANEL, "--precision", help="auto: bfloat16 on a GPU while detection trains."),
]
Accumulate = Annotated[
    int, in_panel(PANEL, "--accumulate", min=1, metavar="N", help="Take each batch in N parts, to save memory.")
]
Checkpointing = Annotated[
    bool, in_panel(PANEL, "--checkpointing", help="Recompute each frame's activations, to fit long clips.")
]
Workers = Annotated[
    int | None,
    in_panel(
        PANEL, "--workers", min=0, metavar="N", help="Processes that prepare clips.", show_default="none on a CPU"
    ),
]
