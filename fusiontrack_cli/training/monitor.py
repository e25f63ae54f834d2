"""What a run shows while it trains: a bar with the time left, its losses and scores, and TensorBoard's event files."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from fusiontrack_cli.training.loop import Record
from fusiontrack_cli.training.recipe import Stage


class Monitor:
    """Without a writer it shows nothing, as suits every process but the first."""

    def __init__(self, bars: Progress, writer: Any) -> None:
        self._bars, self._writer = bars, writer
        self._tasks: dict[str, TaskID] = {}

    def say(self, text: str) -> None:
        if self._writer is not None:
            self._bars.console.print(text)

    def progress(self, stage: Stage, done: float) -> None:
        if stage.name not in self._tasks:
            self._tasks[stage.name] = self._bars.add_task(stage.name, total=1)
        self._bars.update(self._tasks[stage.name], completed=done)

    def plot(self, name: str, value: float, step: int) -> None:
        if self._writer is not None:
            self._writer.add_scalar(name, value, step)
            self._writer.flush()

    def record(self, record: Record, recipe_stages: tuple[Stage, ...]) -> None:
        stage = record["stage"]
        if "val_HOTA" in record:
            self.plot("validation/HOTA", record["val_HOTA"], 1 + [s.name for s in recipe_stages].index(stage))
            self.say(f"{stage}: val HOTA {record['val_HOTA']:.1f}")
            return
        for name, value in (record["losses"] | {"learning rate": record["learning_rate"]}).items():
            self.plot(f"{stage}/{name}", value, record["batch"])
        losses = ", ".join(f"{name} {value:.3f}" for name, value in record["losses"].items())
        skipped = f" ({record['skipped']} updates skipped: not finite)" if "skipped" in record else ""
        self.say(f"{stage}, batch {record['batch']}: {losses}{skipped}")


@contextmanager
def monitored(logs: Path, shown: bool) -> Iterator[Monitor]:
    """logs: the folder for TensorBoard, which is only ever written to"""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    disable = not (shown and console.is_terminal)
    bars = Progress(*columns, "left", console=console, transient=True, refresh_per_second=1, disable=disable)
    if not shown:
        yield Monitor(bars, None)
        return
    from torch.utils.tensorboard import SummaryWriter

    with closing(SummaryWriter(str(logs))) as writer, bars:
        yield Monitor(bars, writer)
