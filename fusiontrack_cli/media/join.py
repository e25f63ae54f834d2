"""One MP4 from the parts of a rendered video and the sound of its source. No picture is encoded again."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer

from fusiontrack_cli.media.container import open_container
from fusiontrack_cli.media.writer import TICK

BROWSER_SOUND = {"aac", "mp3"}
AAC_RATE = 48_000


def join(parts: Sequence[tuple[int, Path]], path: Path, sound: str | None, begin: float, end: float) -> None:
    """parts: each one's first tick and its file. The sound is that of `sound` from its timestamp `begin` to `end`."""
    with ExitStack() as stack:
        output = stack.enter_context(av.open(str(path.absolute()), "w", "mp4", {"movflags": "faststart"}))
        with open_container(str(parts[0][1].absolute())) as first:
            picture = output.add_stream_from_template(first.streams.video[0])
        picture.time_base = TICK
        tracks = [_picture(parts, picture)]
        if sound is not None:
            source = stack.enter_context(open_container(sound))
            stream = source.streams.best("audio")
            if isinstance(stream, av.AudioStream) and stream.cctx is not None and stream.cctx.rate:
                tracks.append(_sound(source, stream, output, begin, end))
        for packet in heapq.merge(*tracks, key=lambda packet: (packet.dts or 0) * packet.time_base):
            output.mux(packet)


def _picture(parts: Sequence[tuple[int, Path]], target: av.VideoStream) -> Iterator[av.Packet]:
    for tick, path in parts:
        with open_container(str(path.absolute())) as part:
            for packet in part.demux(video=0):
                if packet.pts is not None:
                    packet.pts = packet.dts = packet.pts + tick - parts[0][0]  # there are no B-frames
                    packet.stream = target
                    yield packet


def _sound(
    source: InputContainer, stream: av.AudioStream, output: OutputContainer, begin: float, end: float
) -> Iterator[av.Packet]:
    """Adds its stream to `output` at once. What a browser can play is copied, and the rest becomes AAC."""
    packets = _between(source, stream, begin, end)
    # AVI may split sound anywhere.
    if stream.cctx.codec.canonical_name in BROWSER_SOUND and source.format.name != "avi":
        return _copied(packets, output.add_stream_from_template(stream))
    layout = "mono" if stream.cctx.channels == 1 else "stereo"
    return _encoded(packets, output.add_stream("aac", AAC_RATE, layout=layout))


def _between(source: InputContainer, stream: av.AudioStream, begin: float, end: float) -> Iterator[av.Packet]:
    """The packets that sound between two timestamps, with times that rise and count from `begin`."""
    shift, latest = round(begin / (stream.time_base or 1)), None
    with suppress(av.FFmpegError):  # a file that is cut short keeps the sound it has
        for packet in source.demux(stream):
            if packet.pts is None:
                continue
            pts, duration = packet.pts - shift, packet.duration or 0
            if latest is not None and pts <= latest:  # the clock was set back
                shift, pts = packet.pts - latest - max(duration, 1), latest + max(duration, 1)
            latest = packet.pts = packet.dts = pts
            if pts * packet.time_base >= end - begin:
                return
            if pts + duration >= 0:
                yield packet


def _copied(packets: Iterator[av.Packet], target: av.AudioStream) -> Iterator[av.Packet]:
    for packet in packets:
        packet.stream = target
        yield packet


def _encoded(packets: Iterator[av.Packet], target: av.AudioStream) -> Iterator[av.Packet]:
    resampler, form, samples = av.AudioResampler(), None, None
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            continue
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            if form != (form := (frame.format.name, frame.layout.name, frame.rate)):  # broadcasts switch to 5.1
                resampler = av.AudioResampler("fltp", target.cctx.layout, AAC_RATE)
            due = round((packet.pts or 0) * packet.time_base * AAC_RATE)
            samples = due if samples is None or due - samples > AAC_RATE // 5 else samples  # keep a gap
            frame.pts = None
            for piece in resampler.resample(frame):
                piece.pts, piece.time_base = samples, Fraction(1, AAC_RATE)
                samples += piece.samples
                yield from target.encode(piece)
    yield from target.encode(None)
