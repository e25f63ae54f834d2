"""Folders of images."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import Frame, Size, Source

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}


def list_images(folder: Path) -> list[Path]:
    """The folder's images in natural order: `2.jpg` comes before `10.jpg`."""
    paths = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith(".")]
    return sorted(paths, key=lambda p: [int(t) if t.isdecimal() else t.lower() for t in re.split(r"(\d+)", p.stem)])


@dataclass
class ImageFrame(Frame):
    path: Path

    def rgb(self, size: Size | None = None) -> np.ndarray:
        with Image.open(self.path) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
        return np.array(upright.resize(size or self.size, Image.Resampling.BILINEAR))


class ImageFolder(Source):
    def __init__(self, folder: Path, name: str, fps: float | None = None) -> None:
        self.paths = list_images(folder)
        if not self.paths:
            raise InputError(f"{folder}: no images in this folder.")
        self.name, self.fps, self.length = name, fps or 30.0, len(self.paths)
        with Image.open(self.paths[0]) as image:
            self.size = ImageOps.exif_transpose(image).size

    def frames(self, first: int = 1) -> Iterator[Frame]:
        for number, path in enumerate(self.paths[first - 1 :], first):
            yield ImageFrame(number, (number - 1) / self.fps, self.size, path)
