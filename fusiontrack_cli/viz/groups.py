"""Which query of TGFormer's track query group wins, over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fusiontrack_cli.viz import style, timeline
from fusiontrack_cli.viz.snapshot import Queries
from fusiontrack_cli.viz.timeline import Timeline

SLOTS = (("high", style.BLUE), ("mid", style.SKY), ("low", style.RED))
MAX_TRACKS = 20


def groups(line: Timeline) -> Figure:
    rows, own = line.rows, line.own
    ids, counts = np.unique(rows.ids, return_counts=True)
    shown = np.sort(ids[np.lexsort((-counts, ids != line.focus))[:MAX_TRACKS]])
    lead = np.median(np.diff(np.sort(rows.slot_scores))[:, -1])
    height = max(1.8, 0.2 * len(shown))
    figure = style.new_figure(
        height + 5.6,
        "Which query of each group wins",
        f"{line.origin} The highest score wins, by a median lead of {lead:.1g}."
        + (f" {len(shown)} of {len(ids)} tracks." if len(shown) < len(ids) else ""),
    )

    axes = style.place(figure, timeline.LEFT, 0.25, timeline.WIDE, height, xlabel="Frame", ylabel="ID")
    for place, id_ in enumerate(shown):
        track = rows[rows.ids == id_]
        edges = timeline.edges_of(track.frames)
        for slot, (name, colour) in enumerate(SLOTS):
            spans = timeline.bars_of(track.matched & (track.slots == slot), edges)
            axes.broken_barh(spans, (place - 0.38, 0.6), fc=colour, lw=0, label=f"{id_} {name}")
        axes.broken_barh(timeline.bars_of(~track.matched, edges), (place - 0.38, 0.6), fc=style.PALE, lw=0)
        axes.broken_barh(
            timeline.bars_of(track.matched & track.occluded, edges), (place + 0.26, 0.13), fc="black", lw=0
        )
    axes.set_yticks(range(len(shown)), list(map(str, shown)), size=9)
    axes.set(xlim=(rows.frames[0] - 0.5, rows.frames[-1] + 0.5), ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    keys = [Patch(fc=colour, label=name) for name, colour in (*SLOTS, ("not found", style.PALE))]
    style.legend_above(axes, [*keys, *axes.plot([], [], color="black", label="occluded")])

    _wins(style.place(figure, timeline.SIDE, 0.25, timeline.NARROW, height, title="Wins of all tracks"), rows)

    line.strip(figure, height + 0.95)
    axes = line.axes(figure, height + 2.6, 1.0, "Winning score")
    axes.plot(own.frames, own.scores, color=style.FAINT, lw=1)
    axes.scatter(own.frames, own.scores, 16, c=[SLOTS[slot][1] for slot in own.slots], zorder=3)
    axes.set_ylim(0, 1)
    style.legend_above(axes, [*keys[: len(SLOTS)], *timeline.occlusion_keys()])
    axes = line.axes(figure, height + 3.85, 1.15, "Score − mean", last=True)
    for lead, (name, colour) in zip(own.slot_scores.T - own.slot_scores.mean(1), SLOTS, strict=True):
        axes.plot(own.frames, lead, color=colour, label=name, lw=1.3)
    axes.tick_params(axis="y", labelsize=8)
    axes.ticklabel_format(axis="y", scilimits=(-2, 2))
    _wins(style.place(figure, timeline.SIDE, height + 2.6, timeline.NARROW, 2.4, title=f"Wins of ID {line.focus}"), own)
    return figure


def _wins(axes: Axes, rows: Queries) -> None:
    states = {"clear": rows.slots[rows.matched & ~rows.occluded], "occluded": rows.slots[rows.matched & rows.occluded]}
    shares = np.array([np.bincount(wins, minlength=len(SLOTS)) / max(1, len(wins)) for wins in states.values()])
    names = [f"{name}\n{len(wins):,} step{'s' * (len(wins) != 1)}" for name, wins in states.items()]
    for slot, (_, colour) in enumerate(SLOTS):
        bars = axes.bar(names, shares[:, slot], bottom=shares[:, :slot].sum(1), color=colour)
        texts = [f"{share:.0%}" if share > 0.08 else "" for share in shares[:, slot]]
        axes.bar_label(bars, texts, label_type="center", color="black" if colour == style.SKY else "white", size=9)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(style.percent)
