"""Folders of images."""

import io
import math
import re
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import DEFAULT_FPS, TOO_LARGE, Frame, Size, Source, Span, check_size

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".avif", ".ppm", ".pgm"}
UNREADABLE = (OSError, SyntaxError, ValueError)  # what Pillow raises for a damaged file
JPEG_END = b"\xff\xd9"


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts `2.jpg` before `10.jpg`."""
    parts = re.split(r"(\d+)", str(path.with_suffix("")).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def list_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """In natural order, without hidden files such as macOS's `._1.jpg`."""
    paths = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith("."))
    return sorted(filter(Path.is_file, paths), key=natural_order)


@dataclass
class ImageFrame(Frame):
    """Holds the file's bytes. A JPEG is decoded only as finely as each call needs."""

    path: Path
    data: bytes

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def rgb(self, size: Size | None = None) -> np.ndarray:
        size = size or self.size
        try:
            image: Image.Image = Image.open(io.BytesIO(self.data))
            image.draft("RGB", size[::-1] if _is_sideways(image) else size)
            ImageOps.exif_transpose(image, in_place=True)
        except UNREADABLE as error:
            raise InputError(f"{self.path}: the image is damaged ({error}).") from None
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return np.array(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))


class ImageFolder(Source):
    """The first image sets the size, and the others are scaled to it."""

    def __init__(self, folder: Path, name: str, fps: float | None = None) -> None:
        self.paths = list_files(folder, IMAGE_SUFFIXES)
        first = next(filter(None, map(_read, self.paths)), None)
        if first is None:
            raise InputError(f"{folder}: it holds no video, and no image that can be read.")
        super().__init__(name, first[1], fps or DEFAULT_FPS, len(self.paths))

    def frames(self, first: int = 1, start: float = 0.0, end: float = math.inf) -> Generator[Frame, None, None]:
        lost = 0
        for number, time in Span(first, start, end).at_steady_rate(len(self.paths), self.fps):
            if found := _read(path := self.paths[number - 1]):
                yield ImageFrame(number, time, self.size, path, found[0])
            else:
                lost += 1
                self.warnings["damage"] = (
                    f"{path.parent}: skipped {lost} damaged image{'s' * (lost > 1)}, the last of them {path.name}."
                )


def _read(path: Path) -> tuple[bytes, Size] | None:
    """The file's bytes and its upright size, or None if it is damaged."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            check_size(image.size, path)
            size, data = image.size[::-1] if _is_sideways(image) else image.size, path.read_bytes()
            if not (image.format == "JPEG" and data.endswith(JPEG_END)):  # libjpeg decodes whatever has its end
                image.load()
            return data, image.size if image.format == "TIFF" else size  # Pillow turns a TIFF by itself
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the picture is {TOO_LARGE}") from None
    except UNREADABLE:
        return None


def _is_sideways(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
