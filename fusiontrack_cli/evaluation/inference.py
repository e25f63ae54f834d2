"""Tracking a split, in one process or shared among those of `torchrun`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import av
import msgspec
import numpy as np

from fusiontrack_cli.data.dataset import measured
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.mot import mot_rows
from fusiontrack_cli.data.sequences import LabelledSequence
from fusiontrack_cli.data.tracks import Tracks
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.evaluation.metrics import Scores, counterparts, score
from fusiontrack_cli.evaluation.sweep import Grid
from fusiontrack_cli.runs.engine import Engine
from fusiontrack_cli.runs.formats import Summary
from fusiontrack_cli.runs.job import GIVEN
from fusiontrack_cli.runs.progress import progress_bar
from fusiontrack_cli.runs.run import Inputs
from fusiontrack_cli.runs.sharing import Team

CHUNK = 4 << 20  # torchrun's store takes no value over 8 MB


class Tracked(msgspec.Struct, frozen=True):
    """What one video came to, in a form that can travel between machines.

    rows, summary: the text of its result files
    swept: TrackEval's HOTA fields at each point of a sweep
    """

    rows: str = ""
    summary: str = ""
    swept: list[dict[str, list[float] | float]] = []
    warnings: list[str] = []
    error: str | None = None

    def swept_scores(self) -> list[Scores]:
        return [Scores({"HOTA": {key: np.array(value) for key, value in fields.items()}}) for fields in self.swept]


def track_split(
    sequences: list[LabelledSequence], engine: Engine, grid: Grid | None, place: Team
) -> Iterator[tuple[LabelledSequence, Tracked]]:
    """In the first process, every video as it is done. The others hand theirs over, and yield nothing."""
    for count, sequence in place.share(list(enumerate(sequences, 1))):
        title = f"{sequence.name} ({count}/{len(sequences)})" if place.size == 1 else None
        try:
            tracked = _track(sequence, engine, grid, title)
        except (InputError, OSError, av.FFmpegError) as error:
            tracked = Tracked(error=str(error))
        if place.rank == 0:
            yield sequence, tracked
        else:
            _send(place, sequence.name, tracked)
    for rank in range(1, place.size) if place.rank == 0 else ():
        ending = place.store.get(f"eval/ended/{rank}").decode()
        for sequence in replace(place, rank=rank).share(sequences):
            sent = place.store.check([f"eval/video/{sequence.name}"])
            lost = f"{sequence.name}: process {rank} did not track it. {ending}"
            yield sequence, _receive(place, sequence.name) if sent else Tracked(error=lost)


@contextmanager
def taking_part(place: Team) -> Iterator[None]:
    """However a process ends, it says so, or the first would wait for its videos for ever."""
    ending = "Does every machine have the same data?"
    try:
        yield
    except InputError as error:
        ending = str(error)
        raise
    finally:
        if place.rank:
            place.store.set(f"eval/ended/{place.rank}", ending)


def _track(sequence: LabelledSequence, engine: Engine, grid: Grid | None, title: str | None) -> Tracked:
    tracker, options = engine.tracker, engine.options
    if sequence.has_labels:  # find what would spoil the score before spending time on the video
        sequence = sequence if sequence.pixels is None else measured(sequence)
        counterparts(sequence, tracker.class_names)
    inputs = Inputs.of(sequence, options.detections == GIVEN, options.fps)
    tracker.reset()
    history: list[tuple[Tracks, ...]] = []
    with closing(inputs.frames()) as frames, progress_bar(title or "", inputs.length, shown=bool(title)) as advance:
        if grid is None:
            steps: Iterator[tuple[Tracks, ...]] = zip(engine.track(inputs, frames))
        else:
            steps = grid.track(tracker, tracker.pipeline.observe_all(frames, inputs.detector), options.online)
        for step in steps:
            history.append(step)
            advance()
    own, summary = [step[grid.points.index(grid.current) if grid else 0] for step in history], Summary()
    for tracks in own:
        summary.add(tracks)
    swept = []
    for index in range(len(grid.points) if grid and sequence.has_labels else 0):
        scores = score(
            sequence, Boxes.from_tracks(step[index] for step in history), tracker.class_names, hota_only=True
        )
        swept.append({key: np.asarray(value).tolist() for key, value in scores.raw["HOTA"].items()})
    warnings = list(inputs.source.warnings.values()) if inputs.source else []
    return Tracked("".join(map(mot_rows, own)), summary.to_csv(tracker.class_names), swept, warnings)


def _send(place: Team, name: str, tracked: Tracked) -> None:
    message = msgspec.msgpack.encode(tracked)
    for start in range(0, len(message), CHUNK):
        place.store.set(f"eval/video/{name}/{start}", message[start : start + CHUNK])
    place.store.set(f"eval/video/{name}", str(len(message)))


def _receive(place: Team, name: str) -> Tracked:
    starts = range(0, int(place.store.get(f"eval/video/{name}")), CHUNK)
    return msgspec.msgpack.decode(
        b"".join(place.store.get(f"eval/video/{name}/{start}") for start in starts), type=Tracked
    )
