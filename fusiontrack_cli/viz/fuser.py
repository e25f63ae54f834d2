"""Each token's weight in a track's appearance, over time (FusionTrack, Figure 8 and section 5.3)."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fusiontrack_cli.viz import style, timeline
from fusiontrack_cli.viz.timeline import Timeline


def fuser(line: Timeline) -> Figure:
    own = line.own
    layers = own.tokens.shape[1] - 2
    names = ["input query", *(f"layer {number}" for number in range(1, layers + 1)), "score token"]
    middle = [style.GREEN, style.BLUE] if layers == 2 else list(colormaps["viridis"](np.linspace(0.85, 0.1, layers)))
    colours = [style.RED, *middle, style.INK]
    figure = style.new_figure(
        6.0,
        f"What the appearance of ID {line.focus} is made of",
        f"{line.origin} The score token's row in the product of the fuser's attention maps.",
    )
    line.strip(figure, 0)

    axes = line.axes(figure, 1.7, 2.4, "Weight in the appearance")
    weights = np.where(own.matched[:, None], own.tokens, np.nan)  # a track that is not found keeps its appearance
    curves = [
        axes.plot(own.frames, column, ".--" if name == names[-1] else ".-", color=colour, label=name, ms=4)[0]
        for column, name, colour in zip(weights.T, names, colours, strict=True)
    ]
    axes.set_ylim(bottom=0)
    style.legend_above(axes, curves)

    axes = line.axes(figure, 4.5, 0.9, "", last=True)
    curves = axes.plot(own.frames, own.scores, color=style.INK, label="score")
    curves += axes.plot(own.frames, own.covered, ":", color=style.INK, label="share of the box covered")
    axes.set_ylim(0, 1.03)
    style.legend_above(axes, [*curves, *timeline.occlusion_keys()])

    axes = style.place(figure, timeline.SIDE + 0.4, 1.7, timeline.NARROW - 0.4, 3.7, xlabel="Mean weight")
    states = (("clear", ~own.occluded, style.SKY, -0.19), ("occluded", own.occluded, style.ORANGE, 0.19))
    for name, mask, colour, offset in states:
        if len(steps := own.tokens[mask & own.matched]):
            label = f"{name}, {len(steps)} step{'s' * (len(steps) > 1)}"
            bars = axes.barh(np.arange(len(names)) + offset, steps.mean(0), 0.36, color=colour, label=label)
            axes.bar_label(bars, fmt="%.2f", padding=2, size=8.5)
            axes.legend(loc="lower left", bbox_to_anchor=(-0.1, 1), borderaxespad=0)
    axes.set_yticks(range(len(names)), names)
    axes.margins(x=0.3)
    axes.invert_yaxis()
    return figure
