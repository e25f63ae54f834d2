"""Which query of TGFormer's track query group wins, over time."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fusiontrack_cli.viz import style, timeline
from fusiontrack_cli.viz.timeline import Timeline

SLOTS = (("high", style.BLUE), ("mid", style.SKY), ("low", style.RED))
MAX_TRACKS = 20


def groups(line: Timeline) -> Figure:
    rows, own = line.rows, line.own
    ids, counts = np.unique(rows.ids, return_counts=True)
    shown = np.sort(ids[np.lexsort((-counts, ids != line.focus))[:MAX_TRACKS]])
    height = max(1.8, 0.2 * len(shown))
    figure = style.new_figure(
        height + 4.8,
        "Which query of each group wins",
        f"{line.origin} A track speaks through the query with the highest score."
        + (f" {len(shown)} of {len(ids)} tracks." if len(shown) < len(ids) else ""),
    )

    axes = style.place(figure, timeline.LEFT, 0.25, timeline.WIDE, height, xlabel="Frame", ylabel="ID")
    for place, id_ in enumerate(shown):
        track = rows[rows.ids == id_]
        edges = timeline.edges_of(track.frames)
        for slot, (name, colour) in enumerate(SLOTS):
            spans = timeline.spans_of(track.seen & (track.slots == slot), edges)
            axes.broken_barh(spans, (place - 0.38, 0.6), fc=colour, lw=0, label=f"{id_} {name}")
        axes.broken_barh(timeline.spans_of(~track.seen, edges), (place - 0.38, 0.6), fc=style.PALE, lw=0)
        axes.broken_barh(timeline.spans_of(track.seen & track.occluded, edges), (place + 0.26, 0.13), fc="black", lw=0)
    axes.set_yticks(range(len(shown)), list(map(str, shown)), size=9)
    axes.set(xlim=(rows.frames[0] - 0.5, rows.frames[-1] + 0.5), ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    keys = [Patch(fc=colour, label=name) for name, colour in (*SLOTS, ("not found", style.PALE))]
    style.legend_above(axes, [*keys, *axes.plot([], [], color="black", label="occluded")])

    axes = style.place(figure, timeline.SIDE, 0.25, timeline.NARROW, height, title="Wins, of all tracks", ylim=(0, 1))
    states = {"clear": rows.slots[rows.seen & ~rows.occluded], "occluded": rows.slots[rows.seen & rows.occluded]}
    shares = np.array([np.bincount(wins, minlength=len(SLOTS)) / max(1, len(wins)) for wins in states.values()])
    names = [f"{name}\n{len(wins):,} steps" for name, wins in states.items()]
    for slot, (_, colour) in enumerate(SLOTS):
        bars = axes.bar(names, shares[:, slot], bottom=shares[:, :slot].sum(1), color=colour)
        texts = [f"{share:.0%}" if share > 0.08 else "" for share in shares[:, slot]]
        axes.bar_label(bars, texts, label_type="center", color="black" if colour == style.SKY else "white", size=9)
    axes.yaxis.set_major_formatter(PercentFormatter(1))

    line.strip(figure, height + 0.95)
    axes = line.axes(figure, height + 2.6, 1.6, "Score of each query", last=True)
    for slot, (name, colour) in enumerate(SLOTS):
        axes.plot(own.frames, own.slot_scores[:, slot], color=colour, label=name, lw=1.2)
    winners = [SLOTS[slot][1] for slot in own.slots]
    axes.scatter(own.frames, own.scores, 14, c=winners, zorder=3)
    axes.plot([], [], "o", ms=4, color=style.FAINT, label="winner")
    style.legend_above(axes, [*axes.lines, *timeline.occlusion_keys()])
    return figure
