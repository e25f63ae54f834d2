"""What the views over time share: one track's rows, a strip of its pictures, and its occlusions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fusiontrack_cli.viz import style
from fusiontrack_cli.viz.snapshot import Queries

LEFT, WIDE = 0.95, 8.0  # inches, of the axes over time
SIDE, NARROW = 9.75, 2.05  # of those beside them
STRIP = 1.25
SHOTS = 10
OCCLUSION = "#fbe3c2"


@dataclass(frozen=True)
class Timeline:
    """rows: of all tracks that have an ID, in the order of time;  picture: gives a frame's RGB, if there is one"""

    name: str
    model: str
    rows: Queries
    track: int | None
    picture: Callable[[int], np.ndarray | None]

    @cached_property
    def focus(self) -> int:
        """The chosen ID, or else one that is often found, both occluded and in the clear."""
        if self.track is not None:
            return self.track
        ids, index = np.unique(self.rows.ids, return_inverse=True)
        clear, occluded = (np.bincount(index, self.rows.matched & (self.rows.occluded == state)) for state in (0, 1))
        return int(ids[(clear * (occluded + 1)).argmax()])

    @cached_property
    def own(self) -> Queries:
        return self.rows[self.rows.ids == self.focus]

    @property
    def origin(self) -> str:
        return f"{style.plain(self.name)}, model {style.plain(self.model)}."

    def axes(self, figure: Figure, top: float, height: float, label: str, last: bool = False) -> Axes:
        """Over the frames of the focus, with its occlusions marked."""
        own, edges = self.own, edges_of(self.own.frames)
        axes = style.place(figure, LEFT, top, WIDE, height, xlim=(edges[0], edges[-1]), ylabel=label)
        for mask, colour in ((own.occluded & own.matched, OCCLUSION), (~own.matched, style.PALE)):
            spans = bars_of(mask, edges)
            axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), fc=colour, lw=0, zorder=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.tick_params(labelbottom=last)
        axes.set_xlabel("Frame" if last else "")
        axes.yaxis.set_label_coords(-0.075, 0.5)
        return axes

    def strip(self, figure: Figure, top: float) -> None:
        """Pictures of the focus at even times, each above its own stretch of the axis."""
        own, edges, width = self.own, edges_of(self.own.frames), WIDE / SHOTS
        for shot, frame in enumerate(np.linspace(edges[0], edges[-1], 2 * SHOTS + 1)[1::2]):
            row = np.abs(own.frames - frame).argmin()
            axes = style.place(figure, LEFT + (shot + 0.02) * width, top, 0.96 * width, STRIP)
            view = style.window(own.xyxy[row], 0.96 * width / STRIP)
            style.show(axes, self.picture(int(own.frames[row])), view)
            style.outline(axes, own.xyxy[row], "white", 1, "-" if own.matched[row] else ":")
            style.tag(axes, [(str(own.frames[row]), view[[0, 3]], "white")])
            axes.set_ylabel("" if shot else f"ID {self.focus}")


def occlusion_keys() -> list[Patch]:
    return [Patch(fc=OCCLUSION, label="occluded"), Patch(fc=style.PALE, label="not found")]


def edges_of(frames: np.ndarray) -> np.ndarray:
    """Each step stands for the frames up to halfway to the next: (steps,) gives (steps + 1,)."""
    return np.concatenate([frames[:1] - 0.5, (frames[1:] + frames[:-1]) / 2, frames[-1:] + 0.5])


def bars_of(mask: np.ndarray, edges: np.ndarray) -> list[tuple[float, float]]:
    """The start and the length of each run of marked steps."""
    ends = edges[np.flatnonzero(np.diff(mask, prepend=False, append=False))].reshape(-1, 2)
    return [(start, end - start) for start, end in ends.tolist()]
