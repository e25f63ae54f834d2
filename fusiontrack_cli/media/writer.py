"""H.264 video that plays in a browser."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorPrimaries, ColorTrc

from fusiontrack_cli.media.frame import Size, even, to_yuv
from fusiontrack_cli.runtime.threads import usable_cores

TICK = Fraction(1, 90_000)  # seconds; a whole number of them make a frame at 29.97 fps
BT709 = 1  # AVCOL_SPC_BT709
COMPACT = {"preset": "veryfast", "crf": "20"}
# A fixed quantiser spares x264 its analysis for rate control, and leaves it no frames to hold back.
QUICK = {"preset": "ultrafast", "qp": "25"}


class VideoWriter:
    """An MP4 file: `with VideoWriter(path, (width, height), fps) as video: video.write(rgb)`.

    quick:      the least CPU time, for a larger file
    fragmented: playable up to its last second at any time, even if it is never closed
    """

    def __init__(self, path: str | Path, size: Size, fps: float, quick: bool = False, fragmented: bool = False) -> None:
        muxing = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000", "flush_packets": "1"}
        self._container = av.open(
            str(Path(path).absolute()), "w", "mp4", container_options=muxing if fragmented else {}
        )
        rate, options = Fraction(fps).limit_denominator(1001), QUICK if quick else COMPACT
        self._stream = self._container.add_stream("libx264", rate, dict(options))
        codec = self._stream.cctx
        codec.width, codec.height = even(size)
        self._stream.time_base = codec.time_base = TICK
        codec.gop_size = max(12, round(4 * fps))
        codec.thread_type = "FRAME"
        if quick:
            codec.thread_count = max(1, min(8, usable_cores() // 2))  # the model needs the rest
        self._fps, self._count, self._tick = fps, 0, -1

    def write(self, picture: np.ndarray | av.VideoFrame, time: float | None = None) -> None:
        """Add (height, width, 3) uint8 RGB or a yuv420p frame, at `time` seconds or else at the frame rate."""
        frame = to_yuv(picture) if isinstance(picture, np.ndarray) else picture
        if not self._count:
            codec = self._stream.cctx
            codec.colorspace, codec.color_range = frame.colorspace, frame.color_range
            if frame.colorspace == BT709:
                codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._tick = max(self._tick + 1, round((self._count / self._fps if time is None else time) / TICK))
        frame.pts, frame.time_base, frame.pict_type = self._tick, TICK, PictureType.NONE
        self._count += 1
        self._mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            if self._count:
                self._mux(self._stream.encode(None))

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = round(1 / self._fps / TICK)  # only the last one's is kept
            self._container.mux(packet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
