"""The options that every command which tracks has in common.

Use them as annotations, `conf: Conf = None`, and hand the values to `runs.settings.tracker_settings`.
"""

import math
from pathlib import Path
from typing import Annotated

import typer

PANEL = "Tracker"


def positive(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise typer.BadParameter(f"'{text}' is not a number above 0.")
    return value


def hertz(text: str) -> float:
    return math.inf if text.lower() == "all" else positive(text)


Model = Annotated[str, typer.Option("--model", metavar="NAME_OR_FILE", help="A shipped model or a .safetensors file.")]
Device = Annotated[
    str | None, typer.Option("--device", help="cpu, cuda or cuda:N.", show_default="a GPU if there is one")
]
Online = Annotated[
    bool, typer.Option("--online", help="Use no later frame for any row: gaps stay unfilled.", rich_help_panel=PANEL)
]
Conf = Annotated[
    float | None,
    typer.Option("--conf", min=0, max=1, help="The least score of a reported track.", rich_help_panel=PANEL),
]
Size = Annotated[
    int | None,
    typer.Option(
        "--size",
        metavar="PIXELS",
        help="How large the model sees the picture: the long side at 16:9. Larger finds smaller people, more slowly.",
        rich_help_panel=PANEL,
    ),
]
MaxLost = Annotated[
    float | None,
    typer.Option(
        "--max-lost", metavar="SECONDS", min=0, help="How long a hidden object keeps its ID.", rich_help_panel=PANEL
    ),
]
Rate = Annotated[
    float | None,
    typer.Option(
        "--rate",
        metavar="HZ|all",
        parser=hertz,
        help="How often the encoder looks at a frame. Every frame gets its rows anyway.",
        rich_help_panel=PANEL,
    ),
]
Fps = Annotated[
    float | None,
    typer.Option(
        "--fps",
        metavar="N",
        parser=positive,
        help="The frame rate, for images and detections, or in place of a video's own.",
        rich_help_panel=PANEL,
    ),
]
SettingsFile = Annotated[
    Path | None,
    typer.Option(
        "--settings",
        metavar="FILE.toml",
        help="Read conf, size, max_lost, rate and nms_iou from a file. Options given here win.",
        rich_help_panel=PANEL,
    ),
]
