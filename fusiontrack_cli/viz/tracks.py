"""`viz tracks`: any tracker's results over their video, and all paths on one picture."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from fusiontrack_cli.data.classes import same_class
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import GT, open_sequence
from fusiontrack_cli.data.truth import GroundTruth, read_ground_truth
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.blur import Blurred, check_blur
from fusiontrack_cli.media.drawing import Look
from fusiontrack_cli.media.frame import Frame, Source
from fusiontrack_cli.media.prefetch import prefetch
from fusiontrack_cli.runs.engine import Engine, replay
from fusiontrack_cli.runs.progress import progress_bar
from fusiontrack_cli.viz import style
from fusiontrack_cli.viz.crop import Crop
from fusiontrack_cli.viz.ground import Ground, camera_steps
from fusiontrack_cli.viz.mistakes import Mistakes
from fusiontrack_cli.viz.output import Target, named_file, write_video
from fusiontrack_cli.viz.overlay import Overlay
from fusiontrack_cli.viz.paths import paths
from fusiontrack_cli.viz.results import read_with_classes
from fusiontrack_cli.viz.subject import Subject, frames_of, spoken


@style.styled()
def show_tracks(
    subject: Subject,
    results_file: Path | None = None,
    truth_file: Path | None = None,
    look: Look | None = None,
    blur: bool = False,
    crop: bool = False,
) -> list[Path]:
    """Without a file of results: the latest run's, or else those of tracking the video now."""
    source, name, options = subject.inputs.source, subject.job.name, subject.job.options
    if source is None:
        raise InputError(f"{name}: this run tracked detections without a video. Name the video.")
    drawn, figure = _targets(subject, crop)
    frames, length = subject.frames or subject.extent, subject.extent[-1] if options.end is None else None
    truth = None if crop else _truth(subject, truth_file, length)
    everyone, names = read_with_classes(results_file, length) if results_file else _own_results(subject, frames)
    subject.check_track(everyone)
    if blur or options.blur:
        check_blur(options.classes or names, options.region)
        source = Blurred(source, everyone, names)

    results, mistakes = everyone.within(frames), None
    if truth is not None:
        labelled = range(max(truth[1].start, subject.extent.start), min(truth[1].stop, frames.stop))
        mistakes = Mistakes.of(truth[0], replace(everyone, classes=np.zeros_like(everyone.classes)), labelled)
    if subject.track is not None:
        results, mistakes = results[results.ids == subject.track], mistakes and mistakes.of_track(subject.track)
        frames = subject.frames or range(results.frames[0], results.frames[-1] + 1)
    if next((frame.number for frame in source.frames(frames[0])), 0) not in frames:
        raise InputError(f"{name}: {spoken(frames)} can't be decoded.")

    arrays = {"frames": results.frames, "ids": results.ids, "xyxy": results.xyxy, "scores": results.scores}
    if drawn and crop:
        cropped = Crop(results, frames, source.fps)
        return [_write(drawn, source, frames, cropped), *drawn.write_arrays(arrays | {"views": cropped.views})]
    ground, written = Ground.of(frames, source, camera_steps(source, frames, everyone)), []
    if drawn:
        overlay = Overlay(results, mistakes, source.size, source.fps, names, look, drawn.bare)
        written += [_write(drawn, source, frames, lambda f: overlay(f, ground.steps[f.number - frames.start]))]
    if figure:
        written += [figure.write_figure(paths(name, results, mistakes, source.fps, ground))]
    arrays["feet"] = ground.places(results)
    return written + [path for target in (drawn, figure) if target for path in target.write_arrays(arrays)]


def _targets(subject: Subject, crop: bool) -> tuple[Target | None, Target | None]:
    """For the frames and for the paths. A file given to -o is only one of them."""
    several, file = subject.frames is None or len(subject.frames) > 1, named_file(subject)
    if not crop and several and file is None:
        return Target.of(subject, "tracks", moving=True, arrays=False), Target.of(subject, "paths")
    target = Target.of(subject, "crop" if crop else "tracks", several)
    if target.is_video or not several:
        return target, None
    if crop:
        raise InputError(f"{target.path}: --crop writes a clip. Give -o an .mp4 file, or --frames one frame.")
    return None, target


def _write(target: Target, source: Source, frames: range, draw: Callable[[Frame], np.ndarray]) -> Path:
    pictures = ((frame.time, draw(frame)) for frame in frames_of(source, frames, source.name))
    if target.is_video:
        with closing(prefetch(pictures, depth=2)) as drawn:  # beside the encoder
            return write_video(target.path, drawn, source.fps, quick=True)
    [(_, rgb)] = pictures
    return target.write_picture(rgb)


def _own_results(subject: Subject, frames: range) -> tuple[Boxes, list[str]]:
    if subject.rows_file is not None:
        return read_with_classes(subject.rows_file)
    engine, parts = Engine(subject.job.options, subject.request.device), []
    with progress_bar(subject.job.name, frames.stop - subject.extent.start) as advance:
        for tracks in takewhile(lambda tracks: tracks.frame < frames.stop, replay(subject.job, engine)):
            parts.append(tracks)
            advance()
    boxes, names = Boxes.from_tracks(parts), engine.tracker.class_names
    present, classes = np.unique(boxes.classes, return_inverse=True)
    return replace(boxes, classes=classes), [names[kind] for kind in present]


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
