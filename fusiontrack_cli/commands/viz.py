"""`fusiontrack viz`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fusiontrack_cli.commands.options import Device
from fusiontrack_cli.commands.track_values import name_or_path, names

if TYPE_CHECKING:
    from fusiontrack_cli.viz.subject import Subject

viz, attention = typer.Typer(no_args_is_help=True), typer.Typer(no_args_is_help=True)
viz.add_typer(attention, name="attention")


@viz.callback()
def _viz() -> None:
    """Draw what the tracker sees, and where it went wrong."""


@attention.callback()
def _attention() -> None:
    """The decoder's attention."""


Video = Annotated[
    str | None,
    typer.Argument(
        metavar="[VIDEO]",
        help="A video, a folder of images or a MOT sequence. With none, the latest `track` run, with the same IDs.",
        show_default=False,
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="DIR", help="Where pictures go.", show_default="viz/ in the run, or in runs/"
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME_OR_FILE", help="Track with this model.", show_default="the run's, or default"
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--classes", metavar="A,B|all", help="Track these classes.", show_default="the run's, or people"),
]
Frames = Annotated[
    str | None, typer.Option("--frames", metavar="A:B", help="Frames A to B, both included, from 1; or one frame, A.")
]
Track = Annotated[int | None, typer.Option("--track", metavar="ID", help="The track to look at.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier pictures.")]


@attention.command()
def maps(
    video: Video = None,
    output: Output = None,
    model: Model = None,
    classes: Classes = None,
    frames: Frames = None,
    track: Track = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Where each track query looks, as a heat map for each layer. A range of frames gives a video."""
    subject = _subject(video, output, model, classes, frames, track, device, force)
    from fusiontrack_cli.viz.views import show_maps

    _say(show_maps(subject))


@attention.command()
def matrix(
    video: Video = None,
    output: Output = None,
    model: Model = None,
    classes: Classes = None,
    frames: Frames = None,
    track: Track = None,
    layer: Annotated[int | None, typer.Option(metavar="N", help="A decoder layer.", show_default="the last")] = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Which detections each track attends to. A range of frames gives a video."""
    subject = _subject(video, output, model, classes, frames, track, device, force)
    from fusiontrack_cli.viz.views import show_matrix

    _say(show_matrix(subject, layer))


@viz.command()
def fuser(
    video: Video = None,
    output: Output = None,
    model: Model = None,
    classes: Classes = None,
    frames: Frames = None,
    track: Track = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """The weight of each decoder layer in a track's appearance, over time."""
    subject = _subject(video, output, model, classes, frames, track, device, force)
    from fusiontrack_cli.viz.views import show_fuser

    _say(show_fuser(subject))


@viz.command()
def groups(
    video: Video = None,
    output: Output = None,
    model: Model = None,
    classes: Classes = None,
    frames: Frames = None,
    track: Track = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Which of TGFormer's high, mid and low queries wins, over time. It needs --model tgformer or its like."""
    subject = _subject(video, output, model, classes, frames, track, device, force)
    from fusiontrack_cli.viz.views import show_groups

    _say(show_groups(subject))


@viz.command()
def motion(
    video: Video = None,
    output: Output = None,
    model: Model = None,
    classes: Classes = None,
    frames: Frames = None,
    track: Track = None,
    lstm: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FILE", help="Take this model's LSTM.", show_default="the model's own, or tgformer"
        ),
    ] = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Kalman and LSTM predictions against what happened."""
    subject = _subject(video, output, model, classes, frames, track, device, force)
    from fusiontrack_cli.viz.views import show_motion

    _say(show_motion(subject, lstm))


@viz.command()
def tracks(
    video: Video = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Any tracker's MOT file.", show_default="our own results")
    ] = None,
    gt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Ground truth.", show_default="the sequence's gt/gt.txt")
    ] = None,
    output: Output = None,
    model: Model = None,
    classes: Classes = None,
    frames: Frames = None,
    track: Track = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Results over their video, with errors if there is ground truth, and all paths on one picture."""
    if results and (model or classes):
        raise typer.BadParameter(f"Give --results or {'--model' if model else '--classes'}, not both.")
    subject = _subject(video, output, model, classes, frames, track, device, force)
    from fusiontrack_cli.viz.tracks import show_tracks

    _say(*show_tracks(subject, results, gt))


def frame_range(text: str) -> tuple[int, int | None]:
    """From `A:B`, `A-B`, `A:`, `:B` or `A`, as `Request` takes it."""
    match = re.fullmatch(r"\s*(\d{0,12})\s*(?:([:-])\s*(\d{0,12})\s*)?", text)
    if not match or not (match[1] or match[2]):
        raise typer.BadParameter(f"'{text}' is not a frame or a range such as 100:160.", param_hint="--frames")
    ends = [int(end) if end else None for end in (match[1], match[3] if match[2] else match[1])]
    if 0 in ends or (ends[0] and ends[1] and ends[0] > ends[1]):
        raise typer.BadParameter("Frames count from 1, and the first comes before the last.", param_hint="--frames")
    return ends[0] or 0, ends[1]


def _subject(
    video: str | None,
    output: Path | None,
    model: str | None,
    classes: list[str] | None,
    frames: str | None,
    track: int | None,
    device: str | None,
    force: bool,
) -> "Subject":
    from fusiontrack_cli.viz.subject import Request, Subject

    model = model and name_or_path(model, lambda path: path.is_file() and bool(path.suffix))
    span = None if frames is None else frame_range(frames)
    return Subject(Request(video, output, model, span, track, device, force, names(classes)))


def _say(*paths: Path) -> None:
    typer.echo(f"Wrote {', '.join(map(str, paths))}")
