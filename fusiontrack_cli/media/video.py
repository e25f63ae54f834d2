"""Video files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import Frame, Size, Source


@dataclass
class VideoFrame(Frame):
    picture: av.VideoFrame

    def rgb(self, size: Size | None = None) -> np.ndarray:
        width, height = size or self.size
        return self.picture.to_ndarray(width=width, height=height, format="rgb24", threads=1)


class Video(Source):
    def __init__(self, path: Path, name: str, fps: float | None = None) -> None:
        self.path, self.name = path.absolute(), name
        try:
            with av.open(str(self.path)) as container:
                stream = container.streams.video[0]
                self.size = (stream.width, stream.height)
                self.fps = fps or float(stream.guessed_rate or 30)
                self.length = stream.frames or None
        except (av.FFmpegError, IndexError) as error:
            raise InputError(f"{path}: not a video that can be read.") from error

    def frames(self, first: int = 1) -> Iterator[Frame]:
        with av.open(str(self.path)) as container:
            for index, picture in enumerate(container.decode(video=0)):
                if index + 1 >= first:
                    yield VideoFrame(index + 1, index / self.fps, self.size, picture)
