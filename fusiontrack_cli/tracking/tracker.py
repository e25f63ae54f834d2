"""The Tracker: frames in, identities out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
import torch

from fusiontrack_cli.data.tracks import Tracks
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.checkpoint import load_model
from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.model.device import choose_device, half_precision
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.tracking.camera import Glance
from fusiontrack_cli.tracking.export.given_step import GivenStep
from fusiontrack_cli.tracking.frames import ArrayPicture, Picture, Tick
from fusiontrack_cli.tracking.given import as_table
from fusiontrack_cli.tracking.graphs import Graphed
from fusiontrack_cli.tracking.hindsight import Hindsight
from fusiontrack_cli.tracking.manager import Manager
from fusiontrack_cli.tracking.numbering import Numbering
from fusiontrack_cli.tracking.observer import Observed, Observer
from fusiontrack_cli.tracking.pace import Pace
from fusiontrack_cli.tracking.read_ahead import observe_ahead
from fusiontrack_cli.tracking.report import COLUMNS, KEY, SHOWN, Report, tabulate
from fusiontrack_cli.tracking.step import step
from fusiontrack_cli.tracking.tracklets import Tracklets

__all__ = ["Observed", "Tick", "Tracker"]

AnyFrame = Picture | Tick | Observed
Detector = Callable[[Any], Any]


class Tracker:
    """Follows the objects of one video at a time. Two trackers share nothing that changes.

    model:       a shipped model's name, or a weights file
    device:      "cpu", "cuda", …; by default a CUDA GPU if there is one
    conf:        the least score of a reported track
    size:        how many pixels the encoder sees, as the long side of a 16:9 picture of that area
    max_lost:    the seconds for which a hidden object keeps its ID
    rate:        how many frames a second the encoder sees; `math.inf` for all. By default it follows the motion
    nms_iou:     a detection that overlaps a track by more starts no new one
    fps:         the frame rate that `update` assumes when it is given no time
    class_names: those of the given detections' classes

    Settings left at None are the model's own. `on_step`, if set, is shown each frame and the tracklets before its step.
    """

    def __init__(
        self,
        model: str | Path | FusionTrack = "default",
        device: str | torch.device | None = None,
        *,
        conf: float | None = None,
        size: int | None = None,
        max_lost: float | None = None,
        rate: float | None = None,
        nms_iou: float | None = None,
        fps: float = 30.0,
        class_names: Sequence[str] | None = None,
    ) -> None:
        self.device = choose_device(device)
        self.model = (model if isinstance(model, FusionTrack) else load_model(model)).to(self.device)
        chosen = {"conf": conf, "size": size, "max_lost": max_lost, "rate": rate, "nms_iou": nms_iou}
        self.config = _overridden(self.model.config.tracking, chosen)
        self._rate_was_chosen = rate is not None  # otherwise given detections are all looked at
        if rate is not None or self.device.type == "cuda":
            fixed = self.config.rate if rate is not None else self.config.top_rate or self.config.rate
            self.config = msgspec.structs.replace(self.config, rate=fixed, top_rate=None)
        if not 0 < fps < math.inf:
            raise InputError(f"fps is {fps}. It must be above 0.")
        self.fps = fps
        self.class_names = list(class_names or self.model.config.classes)
        self._observer = Observer(self.model, self.config, self.device)
        self._step = Graphed(self._tabulated_step, self.device)
        self.on_step: Callable[[Observed, Tracklets], None] | None = None
        self.reset()

    def reset(self) -> None:
        """Forget everything, for a new video."""
        self.last_frame, self._last_time = 0, -math.inf
        self._glance: Glance | None = None
        self._pace = Pace(self.config.rate, self.config.top_rate)
        self._blank = Tracklets.none(self.model, 1, self.device)
        self._tracklets: Tracklets | dict[str, np.ndarray] = self._blank
        self._given_step = GivenStep(self.model, self.config)
        self._report = Report(0, -math.inf, np.zeros((0, COLUMNS)), None)
        self._hindsight, self._numbering = Hindsight(self.config.conf), Numbering()

    def update(self, frame: np.ndarray | Picture | None, time: float | None = None, detections: Any = None) -> Tracks:
        """The objects in the next frame. Nothing depends on a later one.

        frame:      (height, width, 3) uint8 RGB, or None to track from the detections alone
        time:       seconds; by default one frame at `fps` after the last
        detections: (objects, 4 to 6): xyxy, then a score and a class; or `supervision.Detections`.
                    By default the model finds the objects itself.
        """
        if frame is None and detections is None:
            raise InputError("There is nothing to track. Give a frame, detections, or both.")
        number = self.last_frame + 1
        if frame is not None and isinstance(frame, Picture):
            time = frame.time if time is None else time
            frame = frame.rgb()
        if time is None:
            time = max(0.0, self._last_time + 1 / self.fps)
        timed = Tick(number, time) if frame is None else ArrayPicture(number, time, frame)
        return self._causal(self._advance(self._observe(timed, None if detections is None else lambda _: detections)))

    def follow(
        self,
        frames: Iterable[AnyFrame],
        detections: Detector | None = None,
        online: bool = True,
        read_ahead: bool = False,
    ) -> Iterator[Tracks]:
        """The objects of each frame, in order.

        detections: gives a frame's detections, as `update` takes them
        online:     if False, results come a few seconds late, with gaps filled and boxes smoothed
        read_ahead: the frames are pictures of one size from a file, so a GPU may take them in batches
        """
        yield from self._settled(ended=False)
        if read_ahead and detections is None and self.device.type == "cuda":
            pictures = cast(Iterable[Picture], frames)
            frames = observe_ahead(self._observer, pictures, self._previous(), self._pace.due, self.device)
        for frame in frames:
            report = self._advance(frame if isinstance(frame, Observed) else self._observe(frame, detections))
            if online:
                yield self._causal(report)
            else:
                self._hindsight.push(report)
                yield from self._settled(ended=False)
        yield from self._settled(ended=True)

    def observe(self, frames: Iterable[Picture | Tick], detections: Detector | None = None) -> Iterator[Observed]:
        """Track the frames, and yield the encoder's work, which other trackers can `follow` in place of them."""
        for frame in frames:
            observed = self._observe(frame, detections)
            self._advance(observed)
            yield observed

    def ids_by_key(self) -> dict[int, int]:
        """The IDs in the last result, by the keys of their tracklets."""
        return dict(zip(*self._numbering.latest, strict=True))

    def state_dict(self) -> dict[str, np.ndarray]:
        """All that `load_state_dict` needs to go on from the frame after `last_frame`."""
        clock = [self.last_frame, self._last_time, self._report.time, self._pace.interval]
        tensors = self._as_tensors().tensors("tracklets.") | (self._glance.tensors("glance.") if self._glance else {})
        state = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
        state |= {f"hindsight.{name}": array for name, array in self._hindsight.state_dict().items()}
        state |= {f"numbering.{name}": array for name, array in self._numbering.state_dict().items()}
        return state | {"clock": np.array(clock, np.float64), "report": self._report.rows.copy()}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        def part(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}

        def tensors(prefix: str) -> dict[str, torch.Tensor]:
            return {name: torch.tensor(array, device=self.device) for name, array in part(prefix).items()}

        number, self._last_time, reported, self._pace.interval = state["clock"].tolist()
        self.last_frame, self._report = int(number), Report(int(number), reported, state["report"].copy(), None)
        self._tracklets = self._blank.filled(tensors("tracklets."))
        self._glance = Glance(**tensors("glance.")) if part("glance.") else None
        self._hindsight.load_state_dict(part("hindsight."))
        self._numbering.load_state_dict(part("numbering."))

    def _observe(self, frame: Picture | Tick, detector: Detector | None) -> Observed:
        if not math.isfinite(frame.time) or frame.time < self._last_time:
            raise InputError(
                f"Frame {frame.number} has the time {frame.time}, after {self._last_time}. Time can't run backwards."
            )
        if (detector is None or self._rate_was_chosen) and not self._pace.due(frame.time - self._report.time):
            return Observed(frame.number, frame.time)
        table = None if detector is None else as_table(detector(frame))
        if table is not None and (count := (table[:, 4] >= self.config.birth).sum()) > self.config.max_tracks:
            raise InputError(
                f"Frame {frame.number} has {count:,} confident detections, and the limit is {self.config.max_tracks}. "
                "Leave out the weakest, or track parts of the picture apart."
            )
        return self._observer.one(frame, table, self._previous())

    def _previous(self) -> Observed:
        return Observed(self._report.number, self._report.time, glance=self._glance)

    @torch.inference_mode()
    def _advance(self, frame: Observed) -> Report:
        self.last_frame, self._last_time = frame.number, frame.time
        if self.on_step is not None:
            self.on_step(frame, self._as_tensors())
        if frame.given is not None:
            self._tracklets, rows = self._given_step(frame.given, self._tracklets, frame.number)
            self._report, self._glance = Report.of(frame.number, frame.time, rows), frame.glance
            return self._report
        if frame.observation is None:
            return self._report.carried(frame.number, frame.time)
        self._tracklets = self._as_tensors()
        if self.device.type == "cuda" and self._tracklets.alive.shape[1] < self.config.max_tracks:
            self._tracklets = self._tracklets.padded(self.config.max_tracks)
        self._tracklets, table = self._step(frame.observation, self._tracklets, torch.tensor([frame.number]))
        report = Report.of(frame.number, frame.time, table.cpu().numpy())
        self._pace.learn(self._report, report)
        self._report, self._glance = report, frame.glance
        return report

    def _as_tensors(self) -> Tracklets:
        """The exported step leaves the tracklets as arrays."""
        if isinstance(self._tracklets, Tracklets):
            return self._tracklets
        return self._blank.filled({name: torch.from_numpy(array) for name, array in self._tracklets.items()})

    def _tabulated_step(
        self, observation: Observation, tracklets: Tracklets, number: torch.Tensor
    ) -> tuple[Tracklets, torch.Tensor]:
        # Our own track branch is so small that casting would cost more than it saves.
        with half_precision(self.device, wanted=self.model.config.dab):
            after = step(self.model, Manager(self.config, number), observation, tracklets).after
        return after, tabulate(self.model, after, observation)

    def _causal(self, report: Report) -> Tracks:
        return self._numbering.tracks(
            report.number, report.time, report.rows[report.rows[:, SHOWN] > 0], report.rows[:, KEY]
        )

    def _settled(self, ended: bool) -> Iterator[Tracks]:
        while self._hindsight.ready(ended):
            number, time, rows = self._hindsight.pop()
            yield self._numbering.tracks(
                number, time, rows, np.union1d(self._hindsight.keys(), self._report.rows[:, KEY])
            )


def _overridden(config: TrackingConfig, chosen: dict[str, Any]) -> TrackingConfig:
    values = msgspec.structs.asdict(config) | {
        name: np.asarray(value).item() for name, value in chosen.items() if value is not None
    }
    try:
        config = msgspec.convert(values, TrackingConfig)
    except msgspec.ValidationError as error:
        raise InputError(f"A tracker setting is out of range: {error}.") from None
    # Whoever asks for weaker tracks also wants weaker detections to start them.
    return config if chosen["conf"] is None else msgspec.structs.replace(config, birth=min(config.birth, config.conf))
