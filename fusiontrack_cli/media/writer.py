"""H.264 video that plays in a browser."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np


class VideoWriter:
    """Writes RGB pictures to an MP4 file: `with VideoWriter(path, (w, h), fps) as video: video.write(rgb)`."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float, crf: int = 20) -> None:
        self.container = av.open(str(Path(path).absolute()), "w", format="mp4")
        rate = Fraction(fps).limit_denominator(1001)
        self.stream = self.container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": str(crf)})
        self.stream.width, self.stream.height = (side + side % 2 for side in size)
        self.stream.pix_fmt = "yuv420p"

    def write(self, rgb: np.ndarray) -> None:
        """Add one (height, width, 3) uint8 picture."""
        self.container.mux(self.stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))

    def close(self) -> None:
        self.container.mux(self.stream.encode(None))
        self.container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
