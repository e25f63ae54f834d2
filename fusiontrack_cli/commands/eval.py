"""`fusiontrack eval`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fusiontrack_cli.commands import track_values as values
from fusiontrack_cli.commands.options import (
    PANEL,
    Classes,
    Conf,
    Device,
    Fps,
    MaxLost,
    Model,
    Online,
    Rate,
    SettingsFile,
    Size,
)

DATA, OUTPUT = "Data", "Output"


def _option(panel: str, *names: str, **rest: Any) -> Any:
    return typer.Option(*names, rich_help_panel=panel, **rest)


def evaluate(
    data: Annotated[
        Path | None,
        _option(DATA, metavar="DIR", help="Holds SPLIT/NAME/gt/gt.txt.", show_default="$FUSIONTRACK_DATA, then ./data"),
    ] = None,
    split: Annotated[
        str | None, _option(DATA, metavar="NAME", help="A folder in DIR.", show_default="val, or else DIR itself")
    ] = None,
    only: Annotated[
        list[str] | None, _option(DATA, metavar="A,B", help="Only these videos; * matches any text.")
    ] = None,
    video: Annotated[Path | None, _option(DATA, metavar="FILE", help="The video of an export that has none.")] = None,
    results: Annotated[
        Path | None, _option(DATA, metavar="DIR", help="Score the NAME.txt files there, and track nothing.")
    ] = None,
    model: Model = "default",
    device: Device = None,
    online: Online = False,
    offline: Annotated[bool, _option(PANEL, "--offline", help="Let a submission use later frames too.")] = False,
    conf: Conf = None,
    size: Size = None,
    max_lost: MaxLost = None,
    rate: Rate = None,
    fps: Fps = None,
    settings: SettingsFile = None,
    detections: Annotated[Literal["given"] | None, _option(PANEL, help="Track each sequence's det/det.txt.")] = None,
    detector: Annotated[
        str | None, _option(PANEL, metavar="HUB_MODEL_OR_FOLDER", help="Take the boxes from a transformers detector.")
    ] = None,
    classes: Classes = None,
    output: Annotated[
        Path | None,
        _option(
            OUTPUT, "--output", "-o", metavar="DIR", help="Where results go.", show_default="a new folder in runs/"
        ),
    ] = None,
    json: Annotated[Path | None, _option(OUTPUT, metavar="FILE", help="Save the figures.")] = None,
    report: Annotated[
        Path | None, _option(OUTPUT, metavar="FILE.html", help="Write a page that shows where tracking went wrong.")
    ] = None,
    compare: Annotated[
        Path | None, _option(OUTPUT, metavar="DIR", help="Set against other results, with a confidence interval.")
    ] = None,
    sweep: Annotated[
        bool, _option(OUTPUT, "--sweep", help="Try a grid of confidence and IoU thresholds, and save the best.")
    ] = False,
    submission: Annotated[
        Path | None, _option(OUTPUT, metavar="FILE.zip", help="Pack the results for a benchmark. Implies --online.")
    ] = None,
    force: Annotated[bool, _option(OUTPUT, "--force", help="Replace existing files.")] = False,
) -> None:
    """Track a labelled split, or take existing results, and score it with TrackEval. Also `evaluate`."""
    from fusiontrack_cli.evaluation import session
    from fusiontrack_cli.evaluation.outputs import Outputs
    from fusiontrack_cli.evaluation.split import find_split
    from fusiontrack_cli.runs.job import Options
    from fusiontrack_cli.runs.settings import tracker_settings

    options = Options(
        model=model,
        settings=tracker_settings(settings, conf=conf, size=size, max_lost=max_lost, rate=rate),
        online=online or bool(submission and not offline and not results),
        fps=fps,
        detections=detections,
        detector=detector,
        classes=values.names(classes),
    )
    conflicts = {
        "--results scores files as they are: it takes no -o, --sweep or option of the tracker.": results
        and (options != Options() or sweep or output or offline),
        "Give --online or --offline, not both.": online and offline,
        "Give --detections or --detector, not both.": detections and detector,
        "Given detections have no classes, so --classes can give them only one name.": detections
        and len(options.classes) > 1,
        "--sweep takes no --detector.": sweep and detector,
    }
    for message in filter(conflicts.get, conflicts):
        raise typer.BadParameter(message)
    sequences = find_split(data, split, values.names(only), video)
    outputs = Outputs(output, json, report, submission, force)
    session.evaluate(session.Request(sequences, options, outputs, device, results, compare, sweep))
