"""`viz tracks`: any tracker's results over their video, and all paths on one picture."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from fusiontrack_cli.data.classes import same_class
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.mot import read_results
from fusiontrack_cli.data.sequences import GT, open_sequence
from fusiontrack_cli.data.truth import GroundTruth, read_ground_truth
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.runs.engine import Engine, replay
from fusiontrack_cli.runs.progress import progress_bar
from fusiontrack_cli.viz import style
from fusiontrack_cli.viz.mistakes import Mistakes
from fusiontrack_cli.viz.output import reserve, write_picture, write_video
from fusiontrack_cli.viz.overlay import Overlay
from fusiontrack_cli.viz.paths import paths
from fusiontrack_cli.viz.subject import Subject, spoken


@style.styled()
def show_tracks(subject: Subject, results_file: Path | None = None, truth_file: Path | None = None) -> list[Path]:
    """Without a file of results: the latest run's, or else those of tracking the video now."""
    source = subject.inputs.source
    if source is None:
        raise InputError(f"{subject.job.name}: this run tracked detections without a video. Name the video.")
    moving = subject.frames is None or len(subject.frames) > 1
    path, paths_path = reserve(subject, "tracks", moving), reserve(subject, "paths") if moving else None
    frames = subject.frames or subject.extent
    length = subject.extent[-1] if subject.job.options.end is None else None
    truth = _truth(subject, truth_file, length)
    results = read_results(results_file, length) if results_file else _own_results(subject, frames)
    subject.check_track(results)

    mistakes = None
    if truth is not None:
        labelled = range(max(truth[1].start, subject.extent.start), min(truth[1].stop, frames.stop))
        mistakes = Mistakes.of(truth[0], results, labelled)
    results = results.within(frames)
    if subject.track is not None:
        results, mistakes = results[results.ids == subject.track], mistakes and mistakes.of_track(subject.track)
        frames = subject.frames or range(results.frames[0], results.frames[-1] + 1)
    ground, overlay = subject.picture(frames[0]), Overlay(results, mistakes, source.size, source.fps)
    if ground is None or next(source.frames(frames[0])).number not in frames:
        raise InputError(f"{subject.job.name}: {spoken(frames)} can't be decoded.")

    def pictures() -> Iterator[tuple[float, np.ndarray]]:
        with progress_bar(subject.job.name, len(frames)) as advance:
            for frame in takewhile(lambda frame: frame.number in frames, source.frames(frames[0])):
                yield frame.time, overlay(frame)
                advance()

    if paths_path is None:
        return [write_picture(path, rgb) for _, rgb in pictures()]
    figure = paths(subject.job.name, results, mistakes, frames, source.fps, ground)
    return [write_video(path, pictures(), source.fps, quick=True), write_picture(paths_path, style.pixels(figure))]


def _own_results(subject: Subject, frames: range) -> Boxes:
    if subject.rows is not None:
        return subject.rows
    tracked, parts = replay(subject.job, Engine(subject.job.options, subject.request.device)), []
    with progress_bar(subject.job.name, frames.stop - subject.extent.start) as advance:
        for tracks in takewhile(lambda tracks: tracks.frame < frames.stop, tracked):
            parts.append(tracks)
            advance()
    return Boxes.from_tracks(parts)


def _truth(subject: Subject, file: Path | None, length: int | None) -> tuple[GroundTruth, range] | None:
    """The labels and the frames that they cover. By default the sequence folder's, if they have the tracked classes."""
    video = Path(subject.job.source or "").absolute()
    sequence = open_sequence(video.parent if video.name in ("video.mp4", "img1") else video)
    if sequence.has_labels and (file is None or file.samefile(sequence.folder / GT)):
        fits = all(same_class(name, sequence.class_names) for name in subject.job.options.classes)
        return (sequence.truth, sequence.scored_frames) if file or fits else None
    if file is None:
        return None
    truth = read_ground_truth(file, length, mot20=sequence.name.startswith("MOT20"))
    return truth, range(int(truth.rows.frames.min(initial=truth.rows.last_frame + 1)), truth.rows.last_frame + 1)
