"""Any frame of a sequence, quickly. A video is unpacked into pictures once, since seeking in it is slow."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, takewhile
from pathlib import Path

from filelock import FileLock
from PIL import Image

from fusiontrack_cli.data.spans import spans_of
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import Frame, Source
from fusiontrack_cli.media.images import ImageFolder
from fusiontrack_cli.media.source import open_source, pixels_of

CHUNK = 32


class FrameStore:
    """The frames in `numbers`, as pictures.

    folder: where videos are unpacked; each keeps a subfolder there, which other processes and later runs find again
    spans:  unpack only these frames
    """

    def __init__(self, pixels: Path, folder: Path, spans: Sequence[range] | None = None) -> None:
        source = open_source(pixels)
        self.fps = source.fps
        self._images = source if isinstance(source, ImageFolder) else None
        if self._images is not None:
            self.numbers = set(range(1, (source.length or 0) + 1))
            return
        with pixels_of(pixels).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(repr(spans).encode() if spans is not None else b"")
        self._folder = folder / digest.hexdigest()[:16]
        if not self._folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder.with_suffix(".lock")):
                if not self._folder.is_dir():
                    _unpack(iter(source) if spans is None else frames_in(source, spans), self._folder)
        self.numbers = {int(path.stem) for path in self._folder.iterdir()}

    def readable(self, frames: range) -> list[range]:
        """The runs among these frames that have pictures."""
        return spans_of([number for number in frames if number in self.numbers])

    def picture(self, number: int) -> Image.Image:
        if self._images is None:
            with Image.open(self._folder / f"{number}.jpg") as picture:
                picture.load()
                return picture
        frame = next(self._images.frames(number), None)
        if frame is None or frame.number != number:
            raise InputError(f"{self._images.name}: the picture of the labelled frame {number} can't be read.")
        return Image.fromarray(frame.rgb())


def frames_in(source: Source, spans: Sequence[range]) -> Iterator[Frame]:
    """The frames of these ascending spans, in one pass."""
    wanted = takewhile(lambda frame: frame.number < spans[-1].stop, source.frames(spans[0].start))
    return (frame for frame in wanted if any(frame.number in span for span in spans))


def _unpack(frames: Iterator[Frame], folder: Path) -> None:
    """The folder appears whole or not at all."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    pictures = ((partial / f"{frame.number}.jpg", Image.fromarray(frame.rgb())) for frame in frames)
    with ThreadPoolExecutor() as pool:
        while chunk := list(islice(pictures, CHUNK)):
            list(pool.map(lambda item: item[1].save(item[0], quality=93), chunk))
    partial.rename(folder)
