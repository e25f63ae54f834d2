"""Where the Kalman filter and the LSTM expected each track, against where it was found."""

import numpy as np
from matplotlib.figure import Figure

from fusiontrack_cli.viz import style, timeline
from fusiontrack_cli.viz.snapshot import Queries
from fusiontrack_cli.viz.timeline import Timeline

PREDICTORS = (("Kalman", style.BLUE, "--"), ("LSTM", style.RED, "-"))


def centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def misses(rows: Queries) -> np.ndarray:
    """(rows, predictors): from the expected centre to the found one, in heights of the box; NaN if not found."""
    distances = np.linalg.norm(centres(rows.forecasts) - centres(rows.found)[:, None], axis=2)
    return np.where(rows.matched[:, None], distances / np.maximum(rows.found[:, 3:] - rows.found[:, 1:2], 1), np.nan)


def motion(line: Timeline) -> Figure:
    own = line.own
    figure = style.new_figure(
        6.4,
        f"Where ID {line.focus} was expected, and where it was found",
        f"{line.origin} Both predictors are given the same boxes, and forecast each step from the last match.",
    )
    for axis, label in enumerate(("Centre x (pixels)", "Centre y (pixels)")):
        axes = line.axes(figure, 0.3 + 1.9 * axis, 1.7, label)
        for index, (name, colour, dashes) in enumerate(PREDICTORS):
            axes.plot(own.frames, centres(own.forecasts)[:, index, axis], dashes, color=colour, label=name, lw=1.3)
        axes.plot(
            own.frames[own.matched], centres(own.found)[own.matched, axis], "o", color=style.INK, ms=3, label="found"
        )
        if axis:
            axes.invert_yaxis()
        else:
            style.legend_above(axes, [*axes.lines, *timeline.occlusion_keys()])
    axes = line.axes(figure, 4.1, 1.7, "Miss (of box height)", last=True)
    for column, (name, colour, dashes) in zip(misses(own).T, PREDICTORS, strict=True):
        axes.plot(own.frames, column, "." + dashes, color=colour, label=name, lw=1.3, ms=4)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(style.percent)
    if own.matched.any():
        _hardest(figure, line)
    if line.rows.matched.any():
        _all_tracks(figure, line.rows[line.rows.matched])
    return figure


def _hardest(figure: Figure, line: Timeline) -> None:
    own = line.own[line.own.matched]
    row = misses(own).sum(1).argmax()
    left, width = timeline.SIDE - 0.45, timeline.NARROW + 0.45
    axes = style.place(figure, left, 0.3, width, 2.95, title=f"Largest miss: frame {own.frames[row]}")
    boxes = np.vstack([own.forecasts[row], own.found[row]])
    style.show(axes, line.picture(int(own.frames[row])), style.window(boxes, width / 2.95, 1.2))
    for box, (_, colour, dashes) in zip(boxes, (*PREDICTORS, ("found", style.INK, "-")), strict=True):
        style.outline(axes, box, "white", 2.8)
        style.outline(axes, box, colour, 1.6, dashes)
    axes.set_xlabel(f"{own.gaps[row]:.2f} s after the last match", size=9.5)


def _all_tracks(figure: Figure, rows: Queries) -> None:
    axes = style.place(figure, timeline.SIDE, 4.1, timeline.NARROW, 1.7, xlabel="Miss (of box height)")
    axes.set_title(f"All tracks: {len(rows):,} forecasts", x=-0.22, pad=14)
    errors = misses(rows)
    for column, (name, colour, dashes) in zip(errors.T, PREDICTORS, strict=True):
        axes.ecdf(column, color=colour, ls=dashes, lw=1.3, label=f"{name}, mean {column.mean():.1%}")
    axes.set_xlim(0, max(0.01, float(np.quantile(errors, 0.98))))
    axes.xaxis.set_major_formatter(style.percent)
    axes.yaxis.set_major_formatter(style.percent)
    axes.set_ylabel("Share within it", labelpad=0)
    axes.legend(loc="lower right", fontsize=8.5, handlelength=1.3, borderaxespad=0)
