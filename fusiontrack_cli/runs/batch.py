"""One `track` command: any number of jobs, of which one may fail without harm to the rest."""

import errno
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import filelock

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.runs import plan
from fusiontrack_cli.runs.engine import Engine, open_inputs
from fusiontrack_cli.runs.files import RunFiles
from fusiontrack_cli.runs.folder import RUNS, latest_folder, new_folder
from fusiontrack_cli.runs.job import RECORD, Job, Options
from fusiontrack_cli.runs.progress import console
from fusiontrack_cli.runs.recording import Recording, is_resumable, result_paths
from fusiontrack_cli.runs.region import check_region
from fusiontrack_cli.runtime.processes import ProcessGroup, process_group

FAILED, INTERRUPTED = 1, 130  # exit statuses
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Request:
    """The command's arguments. Unlike `options`, the rest may change when a run is resumed."""

    sources: Sequence[str]
    options: Options
    output: Path | None = None
    device: str | None = None
    force: bool = False
    resume: bool = False
    show: bool = False


def track(request: Request) -> int:
    """Returns the exit status."""
    jobs = plan.new_jobs(request.sources, request.options)
    with process_group(request.device) as processes:
        if request.output is None and not processes.connected:
            raise InputError(
                f"These {processes.size} processes were not started by torchrun. Give them all one -o DIR."
            )
        folder = request.output or processes.from_first(latest_folder if request.resume else new_folder)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: it is a file. -o takes a folder.")
        made = [folder, RUNS] if request.output is None else [p for p in (folder, *folder.parents) if not p.exists()]
        try:
            return Batch(request, folder, processes).run(jobs)
        finally:
            with suppress(OSError):  # one that is not empty stays
                for path in made if processes.size == 1 else []:
                    path.rmdir()


class Batch:
    def __init__(self, request: Request, folder: Path, processes: ProcessGroup) -> None:
        self._request, self._folder, self._processes = request, folder, processes
        self._engine: Engine | None = None
        self._unlisted: list[Job] = []
        self._resume_command = f"fusiontrack track --resume -o {shlex.quote(str(folder))}"

    def run(self, given: list[Job]) -> int:
        jobs, failed = self._own_jobs(given), []
        self._unlisted = list(jobs)
        for count, job in enumerate(jobs, 1):
            try:
                status = self._run(job, job.name if len(jobs) == 1 else f"{job.name} ({count}/{len(jobs)})")
            except _NoModel as error:
                raise InputError(*error.args) from None
            except (InputError, OSError, av.FFmpegError) as error:
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    hint = f" Make room, then run: {self._resume_command}" if is_resumable(job) else ""
                    raise InputError(f"{self._folder}: it can't be written to ({error.strerror}).{hint}") from None
                # FFmpeg's own text would give the URL, password and all.
                cause = f"{job.name}: {error.strerror}." if isinstance(error, av.FFmpegError) else error
                console.print(f"Error: {cause}")
                failed.append(job.name)
                self._give_up(job)
                continue
            if status is not None:
                return status or FAILED * bool(failed)
        if failed and len(jobs) > 1:
            console.print(f"Error: {len(failed)} of {len(jobs)} sources failed: {', '.join(failed)}.")
        return FAILED * bool(failed)

    def _own_jobs(self, given: list[Job]) -> list[Job]:
        """This process's share of what is left to do. Whatever forbids the command is raised before any work."""
        request, folder = self._request, self._folder
        if request.resume and not given:
            given = plan.unfinished_jobs(folder)
            if not given and not any(folder.glob(f"*{RECORD}")):
                raise InputError(f"{folder}: it holds no run to resume.")
        elif not given and self._processes.is_first:
            folder.mkdir(parents=True, exist_ok=True)
            console.print("No source was given, so a generated sample is tracked.")
            given = [plan.sample_job(folder, request.options)]
        elif request.resume and request.output is None and not any(self._is_known(job) for job in given):
            raise InputError(f"{folder}: this latest run is of other sources. Name the run's folder with -o.")
        plan.refuse_overwriting_inputs(given, folder)
        jobs = [job for job in given if job.index % self._processes.size == self._processes.rank]
        if request.resume:
            jobs = [saved for job in jobs if (saved := plan.resumed(job, folder, request.options))]
            if not jobs:
                console.print(f"{folder}: nothing is left to do.")
        elif not request.force:
            for job in jobs:
                plan.refuse_existing(job, folder)
        return jobs

    def _is_known(self, job: Job) -> bool:
        files = RunFiles(self._folder, job.name)
        return files.job.exists() or files.result(RECORD).exists()

    def _enlist(self) -> None:
        """Note the jobs on disk, so that `--resume` finds those too whose turn never comes."""
        while self._unlisted:
            files = RunFiles(self._folder, (job := self._unlisted.pop()).name)
            with suppress(InputError), _locked(files):  # one that is locked fails in its turn
                if not self._request.resume:
                    files.checkpoint.unlink(missing_ok=True)
                if is_resumable(job):
                    job.save(files.job)

    def _run(self, job: Job, title: str) -> int | None:
        """An exit status if the user stopped it."""
        files, options = RunFiles(self._folder, job.name), job.options
        if not is_resumable(job):
            self._load(options)  # live frames would pile up meanwhile
        inputs = open_inputs(job)
        if options.region and inputs.source:
            check_region(options.region, inputs.source.size, job.name)
        engine = self._load(options)
        self._enlist()
        with _locked(files):
            try:
                recording = Recording(job, files, inputs, engine, self._request.show)
                outcome = recording.run(title, with_bar=self._processes.size == 1)
            finally:
                for warning in inputs.source.warnings.values() if inputs.source else ():
                    console.print(f"Warning: {warning}")
        written = ", ".join(str(path) for path in result_paths(job, files)[:-1])
        speed = f"{outcome.frames:,} frames at {outcome.frames / outcome.seconds:.1f} fps"
        print(f"{job.name}: {outcome.totals}; {speed}. Wrote {written}", flush=True)
        if outcome.stopped and is_resumable(job):
            console.print(f"Stopped after frame {outcome.last_frame}. To go on: {self._resume_command}")
            return INTERRUPTED
        _discard(files)
        return None if not outcome.stopped else 0 if inputs.live else INTERRUPTED

    def _load(self, options: Options) -> Engine:
        if self._engine is None or self._engine.options != options:
            try:
                self._engine = Engine(options, self._processes.device)
            except InputError as error:
                raise _NoModel(*error.args) from None
        return self._engine

    def _give_up(self, job: Job) -> None:
        """A job that failed before it wrote anything leaves nothing. One that got further can be resumed."""
        files = RunFiles(self._folder, job.name)
        self._unlisted = [other for other in self._unlisted if other is not job]
        if files.work.is_dir() and not (files.started.exists() and files.job.exists()):
            with suppress(InputError, OSError), _locked(files):
                _discard(files)


class _NoModel(Exception):
    """The model can't be loaded, which would be the same for every job."""


@contextmanager
def _locked(files: RunFiles) -> Iterator[None]:
    files.work.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(files.work / "lock", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"{files.result('.txt')}: another process is writing it.") from None
    with held:
        yield


def _discard(files: RunFiles) -> None:
    files.job.unlink(missing_ok=True)  # first, so that a kill in between leaves a complete run
    shutil.rmtree(files.work, ignore_errors=True)
