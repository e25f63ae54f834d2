"""The values of `track`'s options, from the text that people type."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import typer

NUMBER = r"(?:\d+\.?\d*|\.\d+)"


def seconds(text: str) -> float:
    """From `90`, `90s`, `1:30` or `0:01:30.5`."""
    if not re.fullmatch(rf"(\d+:){{0,2}}{NUMBER}s?", text := text.strip()):
        raise typer.BadParameter(f"'{text}' is not a time. Give seconds, or minutes and seconds as in 1:30.")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.removesuffix("s").split(":"))))


def polygon(text: str) -> tuple[tuple[float, float], ...]:
    """Corners in pixels, with any commas, semicolons, spaces or brackets between the numbers."""
    words = re.sub(r"[,;()\[\]]", " ", text).split()
    if len(words) < 4 or len(words) % 2 or not all(re.fullmatch(f"-?{NUMBER}", word) for word in words):
        raise typer.BadParameter("Give its corners in pixels, as in '0,400 1920,400 1920,1080'.", param_hint="--region")
    xs, ys = list(map(float, words[::2])), list(map(float, words[1::2]))
    if max(xs + ys) <= 1:
        raise typer.BadParameter("Give its corners in pixels, not as fractions of the picture.", param_hint="--region")
    if len(xs) == 2:
        xs, ys = [xs[0], xs[1], xs[1], xs[0]], [ys[0], ys[0], ys[1], ys[1]]
    if not sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs))):
        raise typer.BadParameter("It has no area. Give its corners in order around it.", param_hint="--region")
    return tuple(zip(xs, ys, strict=True))


def names(texts: Sequence[str] | None) -> tuple[str, ...]:
    """From an option that may be repeated, and may hold commas."""
    return tuple(dict.fromkeys(name.strip() for text in texts or () for name in text.split(",") if name.strip()))


def classes(texts: Sequence[str] | None, detections: str | None) -> tuple[str, ...]:
    """With a file of detections, `--classes` names its boxes, and `all` is no name."""
    return tuple(name for name in names(texts) if not (detections and name.casefold() == "all"))


def formats(texts: Sequence[str] | None, known: Sequence[str]) -> tuple[str, ...]:
    """Those beyond the MOT file, which is always written."""
    chosen = {name.lower() for name in names(texts)}
    if unknown := chosen - set(known):
        raise typer.BadParameter(f"'{min(unknown)}' is not one of {', '.join(known)}.", param_hint="--format")
    return tuple(name for name in known if name in chosen - {"mot"})


def name_or_path(text: str, is_kind: Callable[[Path], bool]) -> str:
    """A path is made absolute, so that the run can be resumed from anywhere."""
    return str(Path(text).absolute()) if is_kind(Path(text)) else text
