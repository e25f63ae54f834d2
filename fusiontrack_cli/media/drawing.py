"""How tracks look: a box and a label in the ID's own colour, and a short trail behind the feet."""

from collections import deque
from collections.abc import Sequence

import av
import numpy as np

from fusiontrack_cli.data.geometry import feet
from fusiontrack_cli.data.tracks import Tracks
from fusiontrack_cli.media.canvas import Canvas, Colour, label_size

# Okabe and Ito's colours, then three of Paul Tol's light ones. Both sets stay apart for colour-blind eyes.
PALETTE: list[Colour] = [
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (240, 228, 66),
    (204, 121, 167),
    (0, 114, 178),
    (213, 94, 0),
    (153, 221, 255),
    (255, 170, 187),
    (187, 204, 51),
]
TRAIL_SECONDS, TRAIL_POINTS = 1.0, 10


def colour_of(track_id: int) -> Colour:
    return PALETTE[(track_id - 1) % len(PALETTE)]


def draw_boxes(
    picture: np.ndarray | av.VideoFrame, xyxy: np.ndarray, labels: Sequence[str], colours: Sequence[Colour]
) -> None:
    """Paint xyxy (boxes, 4) in place, on what `Canvas` takes. Lines and labels suit the picture's size."""
    canvas = Canvas(picture)
    limits = (canvas.width, canvas.height) * 2
    corners = (2 * np.rint(np.nan_to_num(xyxy).clip(0, limits) / 2)).astype(int).reshape(-1, 4)
    shown = [
        index for index in np.argsort(corners[:, 3], kind="stable") if (corners[index, 2:] > corners[index, :2]).all()
    ]
    for index in shown:  # from far to near
        left, top, right, bottom = corners[index].tolist()
        canvas.outline(left, top, right, bottom, _line_width(canvas), colours[index])
    height = max(16, 2 * round(min(canvas.width, canvas.height) / 80))
    taken = np.zeros((canvas.height // 4 + 1, canvas.width // 4 + 1), bool)
    for index in reversed(shown):
        if labels[index]:
            left, top = _place(corners[index].tolist(), label_size(labels[index], height), canvas, taken)
            canvas.label(left, top, labels[index], height, colours[index])


def _line_width(canvas: Canvas) -> int:
    return 2 * max(1, round(min(canvas.width, canvas.height) / 640))


def _place(box: list[int], size: tuple[int, int], canvas: Canvas, taken: np.ndarray) -> tuple[int, int]:
    """The first spot on the box's edge that hides no other label. `taken` marks the labels, at a quarter scale."""
    (left, top, right, bottom), (width, height) = box, size
    spots = [(left, top - height), (left, top), (right - width, top - height), (right - width, top), (left, bottom)]
    for x, y in [*spots, spots[0]]:
        x, y = max(0, min(x, canvas.width - width)), max(0, min(y, canvas.height - height))
        area = taken[(y + 2) // 4 : (y + height) // 4, (x + 2) // 4 : (x + width) // 4]
        if not area.any():
            break
    area[:] = True
    return x, y


class TrackPainter:
    """Paints one video's frames in order, and remembers the last second of each track for its trail."""

    def __init__(self, class_names: Sequence[str] = (), region: Sequence[tuple[float, float]] = ()) -> None:
        self._region = np.array(region, float)
        self._class_names = class_names if len(class_names) > 1 else ()
        self._past: deque[tuple[float, np.ndarray, np.ndarray]] = deque()  # time, IDs, feet

    def paint(self, picture: np.ndarray | av.VideoFrame, tracks: Tracks) -> None:
        if len(self._region):
            draw_lines(Canvas(picture), self._region, np.roll(self._region, 1, axis=0), [(255, 255, 255)])
        ids = tracks.ids.tolist()
        labels, colours = list(map(str, ids)), list(map(colour_of, ids))
        if self._class_names:
            labels = [f"{self._class_names[kind]} {id_}" for kind, id_ in zip(tracks.classes, ids, strict=True)]
        places = feet(tracks.xyxy)
        while self._past and tracks.time - self._past[0][0] > TRAIL_SECONDS:
            self._past.popleft()
        if ids and self._past:
            self._paint_trails(Canvas(picture), tracks.ids, places, colours)
        if ids and (not self._past or tracks.time - self._past[-1][0] > 0.99 * TRAIL_SECONDS / TRAIL_POINTS):
            self._past.append((tracks.time, tracks.ids, places))
        draw_boxes(picture, tracks.xyxy, labels, colours)

    def _paint_trails(self, canvas: Canvas, ids: np.ndarray, places: np.ndarray, colours: list[Colour]) -> None:
        path = [places]  # backwards in time; a track that was absent stays where it was next seen
        for _, past_ids, past_places in reversed(self._past):
            rows = past_ids.searchsorted(ids).clip(max=len(past_ids) - 1)
            path.append(np.where((past_ids[rows] == ids)[:, None], past_places[rows], path[-1]))
        points = np.stack(path)  # (times, tracks, 2)
        points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4  # boxes bob with each step
        draw_lines(canvas, points[:-1].reshape(-1, 2), points[1:].reshape(-1, 2), colours)


def draw_lines(canvas: Canvas, starts: np.ndarray, ends: np.ndarray, colours: Sequence[Colour]) -> None:
    """Straight lines from starts to ends, both (lines, 2). They take the colours in turn."""
    width, moves = _line_width(canvas), ends - starts
    counts = np.ceil(np.abs(moves).max(axis=1) / (width / 2)).clip(max=4 * (canvas.width + canvas.height)).astype(int)
    line = np.repeat(np.arange(len(counts)), counts)
    along = (np.arange(len(line)) - (counts.cumsum() - counts)[line]) / counts[line]
    canvas.dots(starts[line] + along[:, None] * moves[line], width, colours, line % len(colours))
