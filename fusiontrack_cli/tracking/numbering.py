"""Giving out IDs: 1, 2, 3, … in the order in which tracks are first reported."""

import numpy as np

from fusiontrack_cli.data.tracks import Tracks
from fusiontrack_cli.tracking.report import CLASS, KEY, SCORE, XYXY


class Numbering:
    def __init__(self) -> None:
        self._ids: dict[int, int] = {}
        self._given = 0
        self.latest: tuple[list[int], np.ndarray] = [], np.zeros(0, np.int64)  # the last frame's keys and their IDs

    def tracks(self, number: int, time: float, rows: np.ndarray, living: np.ndarray) -> Tracks:
        """Number a frame's rows. Keys that are not among `living` are forgotten afterwards, so memory stays flat."""
        keys = rows[:, KEY].astype(np.int64).tolist()
        for key in sorted(set(keys) - self._ids.keys()):
            self._given += 1
            self._ids[key] = self._given
        ids = np.array([self._ids[key] for key in keys], np.int64)
        self.latest = keys, ids
        self._ids = {key: self._ids[key] for key in living.astype(np.int64).tolist() if key in self._ids}
        rows = rows[ids.argsort()]
        return Tracks(
            number,
            time,
            np.sort(ids),
            rows[:, XYXY].astype(np.float32),
            rows[:, SCORE].astype(np.float32),
            rows[:, CLASS].astype(np.int64),
        )

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"ids": np.array(list(self._ids.items()), np.int64).reshape(-1, 2), "given": np.array([self._given])}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._ids, self._given = dict(state["ids"].tolist()), int(state["given"][0])
