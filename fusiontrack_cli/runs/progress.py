"""What the terminal shows while videos are tracked, and how it is asked to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Speed(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed:.1f} fps" if task.speed else "", style="progress.data.speed")


@contextmanager
def progress_bar(title: str, total: int | None, done: int = 0, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Frames done, fps and time left, on a terminal. Call what it gives after each frame."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), _Speed()
    with Progress(
        *columns,
        *([TimeRemainingColumn(), TextColumn("left")] if total else []),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not (shown and console.is_terminal),
    ) as progress:
        task = progress.add_task(title, total=total, completed=done)
        yield lambda: progress.advance(task)


@contextmanager
def on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal calls `stop`, so that work can end between two frames.

    A second Ctrl-C does not wait.
    """
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN]
    times: list[float] = []

    def handle(number: int, _: object) -> None:
        times.append(monotonic())
        if number == signal.SIGINT and times[-1] - times[0] > 0.5:  # a launcher may pass the same one on
            raise KeyboardInterrupt
        stop()

    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
