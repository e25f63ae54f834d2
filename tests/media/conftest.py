from fractions import Fraction

import av
import numpy as np
import pytest


def numbered_picture(number, size=(96, 64)):
    """Grey, at a level that tells its number, with a red mark in the top left corner."""
    rgb = np.full((size[1], size[0], 3), 20 + 5 * (number % 44), np.uint8)
    rgb[: size[1] // 4, : size[0] // 4] = (255, 0, 0)
    return rgb


@pytest.fixture
def number_shown():
    return lambda frame: round((float(frame.rgb((32, 32))[14:18, 14:18].mean()) - 20) / 5)


@pytest.fixture
def make_video(tmp_path):
    def make(name="clip.mp4", count=30, *, codec="libx264", pix_fmt="yuv420p", size=(96, 64), rate=10, **more):
        path, options = tmp_path / name, more.get("options", {"g": "8"})
        with av.open(str(path), "w", container_options=more.get("muxing", {})) as container:
            stream = container.add_stream(codec, rate, options)
            stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *size, pix_fmt
            if times := more.get("times"):
                stream.cctx.time_base = Fraction(1, 1000)
            more.get("prepare", lambda _: None)(stream)
            if sound := more.get("sound"):
                audio = container.add_stream(sound, 8000, layout="mono")
                seconds = np.arange(int(8000 * count / rate)) / 8000
                wave = (np.sin(2000 * seconds) * 20000 * (seconds >= 1)).astype(np.int16)  # silent for a second
                frame = av.AudioFrame.from_ndarray(wave[None], "s16", "mono")
                frame.rate, frame.pts = 8000, 0
                container.mux(audio.encode(frame) + audio.encode(None))
            for index in range(count):
                frame = av.VideoFrame.from_ndarray(more.get("picture", numbered_picture)(index + 1, size), "rgb24")
                frame.pts = round(times[index] * 1000) if times else index
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return make
