"""Opening whatever the user names as a source of frames."""

from pathlib import Path

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import Frame, Source
from fusiontrack_cli.media.images import ImageFolder
from fusiontrack_cli.media.video import Video

__all__ = ["Frame", "Source", "open_source"]


def open_source(source: str | Path, fps: float | None = None) -> Source:
    """Open a video, a folder of images or a MOT sequence folder. `fps` replaces the source's own timing."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if not path.is_dir():
        return Video(path, path.stem, fps)
    name = path.resolve().name
    if (path / "video.mp4").exists() and not (path / "img1").is_dir():
        return Video(path / "video.mp4", name, fps)
    return ImageFolder(path / "img1" if (path / "img1").is_dir() else path, name, fps)
