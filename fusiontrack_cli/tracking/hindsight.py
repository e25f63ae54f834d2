"""Using a few seconds of the future: fill gaps, smooth, restore a track's first frames, and drop weak tracks.

It never changes who is who. It works on a fixed-lag window of rows, so memory stays flat and its state can be saved.
"""

import numpy as np

from fusiontrack_cli.tracking.report import COLUMNS, KEY, SCORE, SEEN, SHOWN, XYXY, Report

LAG = 3.0
"""Seconds: how far ahead it looks, and the longest gap that it fills."""
SMOOTHING = 0.15
"""Seconds, the smoothing kernel's deviation at a score of 0.75. Surer boxes are smoothed far less."""
EVIDENCE = 0.5
"""A track stands where its sightings' scores, over the surrounding seconds, are at least this share of θ_conf..."""
CONFIRMED = 1.2
"""...and one of them reaches this share of it."""
AGREEMENT = 0.1
"""A gap is filled where the model still has that evidence, or its own box is within so many heights of the filled."""

NUMBER, TIME = COLUMNS, COLUMNS + 1


class Hindsight:
    def __init__(self, conf: float) -> None:
        self._conf = conf
        self._rows = np.zeros((0, COLUMNS + 2))  # the sightings, and every row of the pending frames
        # For each frame: its number, its time, whether it was observed, and the complex scale and shift that take
        # its pixels to those of the latest observed frame.
        self._frames = np.zeros((0, 5), complex)
        self._pending = 0  # how many of the last frames have not been given out

    def push(self, report: Report) -> None:
        if report.camera is not None and len(self._frames):
            self._follow_camera(report.time, complex(*report.camera[:2]), complex(*report.camera[2:]))
        rows = report.rows
        self._rows = np.vstack(
            [self._rows, np.column_stack([rows, np.tile([report.number, report.time], (len(rows), 1))])]
        )
        self._frames = np.vstack([self._frames, [report.number, report.time, report.camera is not None, 1, 0]])
        self._pending += 1

    def ready(self, ended: bool) -> bool:
        """Whether the oldest pending frame has all the future that it will get."""
        return self._pending > 0 and (ended or (self._frames[-1, 1] - self._frames[-self._pending, 1]).real >= LAG)

    def pop(self) -> tuple[int, float, np.ndarray]:
        """The oldest pending frame's number, time and final rows."""
        frame = self._frames[-self._pending]
        number, time = int(frame[0].real), float(frame[1].real)
        rows = self._final_rows(number, time, frame[3], frame[4])
        self._pending -= 1
        recent = self._frames[:, 1].real >= time - LAG
        self._frames = self._frames[recent]
        keep = (self._rows[:, NUMBER] >= self._frames[0, 0].real) & (
            (self._rows[:, SEEN] > 0) | (self._rows[:, NUMBER] > number)
        )
        self._rows = self._rows[keep]
        return number, time, rows

    def keys(self) -> np.ndarray:
        """Those of the tracks that may still get rows."""
        return np.unique(self._rows[:, KEY])

    def state_dict(self) -> dict[str, np.ndarray]:
        return {
            "rows": self._rows.copy(),
            "frames": self._frames.view(np.float64).copy(),
            "pending": np.array([self._pending]),
        }

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._rows, self._frames, self._pending = (
            state["rows"].copy(),
            state["frames"].copy().view(complex),
            int(state["pending"][0]),
        )

    def _follow_camera(self, time: float, scale: complex, shift: complex) -> None:
        """Frames that were skipped since the last observed one get their share of the motion."""
        times, observed = self._frames[:, 1].real, np.flatnonzero(self._frames[:, 2].real)
        since = times[observed[-1] if len(observed) else 0]
        share = np.clip((time - times) / max(time - since, 1e-9), 0, 1)
        self._frames[:, 3:] *= (1 + share * (scale - 1))[:, None]
        self._frames[:, 4] += share * shift

    def _final_rows(self, number: int, time: float, scale: complex, shift: complex) -> np.ndarray:
        sightings = self._rows[self._rows[:, SEEN] > 0]
        keys, track = np.unique(sightings[:, KEY], return_inverse=True)
        index = np.arange(len(sightings))  # rows are in the order of time
        previous, following = np.full(len(keys), -1), np.full(len(keys), len(sightings))
        np.maximum.at(previous, track, np.where(sightings[:, NUMBER] <= number, index, -1))
        np.minimum.at(following, track, np.where(sightings[:, NUMBER] >= number, index, len(sightings)))
        bounded = (previous >= 0) & (following < len(sightings))
        previous, following = previous.clip(0), following.clip(max=len(sightings) - 1)

        times, scores = sightings[:, TIME], sightings[:, SCORE]
        best = np.zeros(len(keys))
        np.maximum.at(best, track, scores)
        weights = np.exp(-np.abs(times - time))
        typical = np.bincount(track, weights * scores, len(keys)) / np.bincount(track, weights, len(keys))
        sound = (best >= min(CONFIRMED * self._conf, (1 + self._conf) / 2)) & (typical >= EVIDENCE * self._conf)
        filled = sound & bounded & (times[following] - times[previous] <= LAG)

        boxes = self._seen_from(sightings, scale, shift)
        deviations = (SMOOTHING * (4 * (1 - typical)) ** 2.5).clip(0.005, 2 * SMOOTHING)
        first, last = (_smoothed(boxes, times, track, times[ends], deviations) for ends in (previous, following))
        share = ((time - times[previous]) / (times[following] - times[previous]).clip(1e-9))[:, None]
        rows = sightings[previous]
        rows[:, XYXY] = first + share * (last - first)
        rows[:, SCORE] = np.minimum(scores[previous], scores[following])

        own = self._rows[(self._rows[:, NUMBER] == number) & np.isin(self._rows[:, KEY], keys)]
        index = np.searchsorted(keys, own[:, KEY])
        line = rows[index, XYXY]
        agrees = np.abs(own[:, XYXY] - line).max(1) < AGREEMENT * (line[:, 3] - line[:, 1])
        trusted = filled[index] & (agrees | (own[:, SCORE] >= EVIDENCE * self._conf))
        return np.vstack([rows[index[trusted]], own[(own[:, SHOWN] > 0) & sound[index] & ~trusted]])

    def _seen_from(self, rows: np.ndarray, scale: complex, shift: complex) -> np.ndarray:
        """The rows' boxes as the camera of one frame, given by its scale and shift, would see them."""
        frames = self._frames[np.searchsorted(self._frames[:, 0].real, rows[:, NUMBER])]
        first, last = np.ascontiguousarray(rows[:, XYXY]).view(complex).T
        centre = ((first + last) / 2 * frames[:, 3] + frames[:, 4] - shift) / scale
        half = (last - first) / 2 * np.abs(frames[:, 3] / scale)
        return np.column_stack([centre - half, centre + half]).view(np.float64)


def _smoothed(
    boxes: np.ndarray, times: np.ndarray, track: np.ndarray, at: np.ndarray, deviations: np.ndarray
) -> np.ndarray:
    """(tracks, 4): a straight line through each track's boxes near its time in `at`, read at that time."""
    offsets = (times - at[track]) / deviations[track]
    near = np.abs(offsets) < 3
    boxes, offsets, track = boxes[near], offsets[near], track[near]
    weights = np.exp(-0.5 * offsets**2)
    _, slope, curve = (np.bincount(track, weights * offsets**power, len(at)) for power in range(3))
    weights = weights * (curve[track] + 0.05 - offsets * slope[track])
    sums = np.column_stack([np.bincount(track, weights * column, len(at)) for column in (*boxes.T, 1)])
    return sums[:, :4] / sums[:, 4:].clip(1e-12)
