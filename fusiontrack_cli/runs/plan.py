"""Which jobs a `track` command means, and whether they may write where they would."""

import glob
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.address import is_address, redacted
from fusiontrack_cli.media.source import pixels_of
from fusiontrack_cli.runs.files import UNFINISHED, RunFiles
from fusiontrack_cli.runs.job import GIVEN, RECORD, Job, Options
from fusiontrack_cli.runs.recording import result_paths
from fusiontrack_cli.runs.sources import find_sources

SAMPLE_SECONDS = 8


def new_jobs(arguments: Sequence[str], options: Options) -> list[Job]:
    """One for each source, or one for detections alone. None if there is neither."""
    sources = find_sources(arguments)
    if options.detections not in (None, GIVEN) and len(sources) > 1:
        raise InputError(f"--detections fits one source, and there are {len(sources)}. Try --detections given.")
    if options.detections == GIVEN and not sources:
        raise InputError("--detections given needs a sequence folder, whose det/det.txt it reads.")
    if options.detections and not sources:
        return [Job(Path(options.detections).stem, None, options)]
    return [Job(name, source, options, index) for index, (name, source) in enumerate(sources.items())]


def sample_job(folder: Path, options: Options) -> Job:
    """Generates a short labelled video in `folder`."""
    from fusiontrack_cli.data.synthetic.sample import FIRST_SEED, FPS, write_scene
    from fusiontrack_cli.data.synthetic.scenes import Scene

    sequence = folder.absolute() / "sample-input"
    if not sequence.exists():
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            write_scene(Scene(FIRST_SEED, walkers=6), Path(scratch, sequence.name), SAMPLE_SECONDS * FPS, FPS)
            Path(scratch, sequence.name).rename(sequence)
    return Job("sample", str(sequence), options)


def unfinished_jobs(folder: Path) -> list[Job]:
    jobs = []
    for path in glob.glob(f".*{UNFINISHED}/job.json", root_dir=folder):  # noqa: PTH207
        try:
            jobs.append(Job.load(folder / path))
        except FileNotFoundError:  # another process has just finished it
            continue
    return sorted(jobs, key=lambda job: job.index)


def resumed(job: Job, folder: Path, options: Options) -> Job | None:
    """The job as it was first given, or None if it is complete. `options` may repeat its own, but not change them."""
    files = RunFiles(folder, job.name)
    earlier = next((path for path in (files.job, files.result(RECORD)) if path.exists()), None)
    if earlier is None:
        refuse_existing(job, folder)
        return job
    saved = Job.load(earlier)
    if saved.source != (job.source and redacted(job.source)):
        raise InputError(f"{files.result('.txt')}: it is from another source, {saved.source}. Choose another -o.")
    for name, value in options.chosen().items():
        if saved.options.chosen().get(name) != value:
            option = f"--{name.replace('_', '-')}"
            raise InputError(f"{job.name}: {option} differs from the run's. Leave it out, or start again with --force.")
    return saved if earlier == files.job else None


def refuse_existing(job: Job, folder: Path) -> None:
    files = RunFiles(folder, job.name)
    existing = [path for path in result_paths(job, files) if path.exists() or path.is_symlink()]
    if existing and files.job.exists():
        raise InputError(f"{existing[0]}: its run is unfinished. Add --resume to go on, or --force to start again.")
    if existing:
        raise InputError(f"{existing[0]}: it exists already. Add --force to replace it, or choose another -o.")


def refuse_overwriting_inputs(jobs: Sequence[Job], folder: Path) -> None:
    sources = [Path(job.source) for job in jobs if job.source and not is_address(job.source)]
    inputs = [*map(pixels_of, sources), *(job.detections for job in jobs if job.detections)]
    identities = {_identity(path) for path in inputs} - {None}
    for job in jobs:
        for path in result_paths(job, RunFiles(folder, job.name)):
            if _identity(path) in identities:
                raise InputError(f"{path}: the results would overwrite this input. Choose another -o.")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name and link of one file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
