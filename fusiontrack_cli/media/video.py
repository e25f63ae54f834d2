"""Video files."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import av
from av.container import InputContainer

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.container import frame_rate, open_container, picture_stream
from fusiontrack_cli.media.display import Display, VideoFrame
from fusiontrack_cli.media.frame import Frame, Source, Span, check_size
from fusiontrack_cli.media.timeline import REORDER, Timeline
from fusiontrack_cli.runtime.threads import usable_cores

MOV, MATROSKA, AVI, TS = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "avi", "mpegts"
TS_PACKET_SIZES = (188, 192, 204)
SEEKABLE_CODECS = {"h264", "hevc", "vp9", "av1", "mjpeg", "prores"}  # in MOV or Matroska, one packet is one frame
MATROSKA_OVERHEAD = 256  # bytes: more than this between two packets were passed over as damaged

Stamped = tuple[av.Packet, float | None]


@dataclass
class _Reading:
    """How far the container could be read: the end of its latest packet in seconds, and whether that was whole."""

    reached: float = 0.0
    whole: bool = True


class Video(Source):
    """location: an absolute path, or the URL of a recording. label: what messages call it.

    `origin` is the first frame's timestamp in seconds, which the sound is aligned to.
    """

    def __init__(self, location: str, label: str, name: str, fps: float | None = None) -> None:
        self.location, self.label = location, label
        with self._open() as container:
            stream = picture_stream(container, label)
            self._format, self._own_fps = container.format.name, frame_rate(stream)
            flags = av.format.Flags(container.format.flags)
            self._untimed, self._discontinuous = (
                av.format.Flags.no_timestamps in flags,
                av.format.Flags.ts_discont in flags,
            )
            self._ragged = self._format == TS and all((container.size or 0) % size for size in TS_PACKET_SIZES)
            self._declared_end = self._end_of(container, stream)
            packets = self._packets(container, stream, self._timeline(False), _Reading())
            self.origin, first = self._first_picture(packets)
            self._display = Display.of(stream, first)
            self._one_to_one = (
                self._format in (MOV, MATROSKA)
                and stream.cctx.codec.canonical_name in SEEKABLE_CODECS
                and not first.interlaced_frame
            )
            length = stream.frames or round((container.duration or 0) / av.time_base * self._own_fps)
        check_size(self._display.size, label)
        self.retimed = fps is not None and not math.isclose(fps, self._own_fps, rel_tol=1e-3)
        self._counted = fps is not None or self._untimed
        super().__init__(name, self._display.size, fps or self._own_fps, length or None)

    def frames(self, first: int = 1, start: float = 0.0, end: float = math.inf) -> Generator[Frame, None, None]:
        span = Span(first, start, end)
        entry = self._entry(span)
        timeline, reading, latest, lost = self._timeline(self._one_to_one), _Reading(), 0, 0
        with self._open() as container:
            stream = picture_stream(container, self.label)
            if self._one_to_one and usable_cores() > 2:  # they cost CPU time, and errors come late
                stream.cctx.thread_type = "AUTO"
            else:
                stream.cctx.thread_count = 1
            for picture in self._pictures(self._packets(container, stream, timeline, reading), timeline, entry):
                number, time = timeline.number, self._time(timeline)
                if span.is_after(time):
                    return
                if not span.is_before(number, time):
                    if missing := number - max(latest + 1, first):
                        lost += missing
                        self.warnings["damage"] = (
                            f"{self.label}: skipped {lost} damaged frame{'s' * (lost > 1)}, "
                            f"the last of them number {number - 1}."
                        )
                    yield VideoFrame(number, time, self.size, picture, self._display)
                latest = number
        if self._ragged or not reading.whole or reading.reached < self._declared_end - max(0.2, 3 * timeline.period):
            self.warnings["end"] = (
                f"{self.label}: the file is cut short. "
                f"It stops at frame {timeline.number}, after {self._time(timeline):.2f} s."
            )

    def _open(self) -> InputContainer:
        try:
            return open_container(self.location)
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not a video, or it is damaged or cut short"
            raise InputError(f"{self.label}: {cause}.") from None

    def _timeline(self, one_to_one: bool) -> Timeline:
        return Timeline(1 / self._own_fps, one_to_one, self._discontinuous)

    def _time(self, timeline: Timeline) -> float:
        return (timeline.number - 1) / self.fps if self._counted else timeline.time

    def _end_of(self, container: InputContainer, stream: av.VideoStream) -> float:
        """The length in seconds that the header promises."""
        if self._format == AVI:  # FFmpeg shortens an AVI's duration to fit the file, but not its frame count
            return float(stream.frames * (stream.time_base or 0))
        return (container.duration or 0) / av.time_base if self._format in (MOV, MATROSKA) else 0.0

    def _packets(
        self, container: InputContainer, stream: av.VideoStream, timeline: Timeline, reading: _Reading
    ) -> Generator[Stamped, None, None]:
        """The picture's packets and last an empty one, each with its stamp if it is a frame of the video."""
        opening, count, stamp, position, torn = math.inf, 0, -timeline.period, None, False
        try:
            for packet in container.demux():
                if not packet.size:
                    continue
                ticks = packet.dts if self._format == AVI or packet.pts is None else packet.pts
                if ticks is not None:
                    reading.reached = max(reading.reached, float((ticks + (packet.duration or 0)) * packet.time_base))
                if self._format == MATROSKA and packet.pos is not None:
                    torn |= position is not None and packet.pos - position > MATROSKA_OVERHEAD
                    position = packet.pos + packet.size
                if packet.stream_index != stream.index:
                    continue
                stamp = stamp + timeline.period if ticks is None or self._untimed else float(ticks * packet.time_base)
                if torn:
                    timeline.tear(stamp)
                torn, reading.whole = False, not packet.is_corrupt
                if not count and packet.is_keyframe:
                    opening = stamp
                count += opening < math.inf
                # Nothing can be shown before the first key frame, and an edit list may hide more.
                yield packet, None if packet.is_discard or (count < REORDER and stamp < opening) else stamp
        except av.FFmpegError:
            reading.whole = False
        flush: av.Packet = av.Packet()
        flush.stream, flush.time_base = stream, stream.time_base
        yield flush, None

    def _pictures(self, packets: Iterator[Stamped], timeline: Timeline, entry: int = 0) -> Iterator[av.VideoFrame]:
        """Decode from packet number `entry` on. `timeline` stands at each picture as it is yielded."""
        for index, (packet, stamp) in enumerate(packets):
            if stamp is not None:
                timeline.expect(stamp)
            if index < entry:
                timeline.skip()
                continue
            try:
                pictures = packet.decode()
            except av.FFmpegError:
                pictures = []
                if stamp is not None:
                    timeline.fail(stamp)
            for picture in pictures:
                # AVI stores no presentation times, and those that FFmpeg makes up are in decoding order.
                stamped = picture.pts is not None and self._format != AVI and not self._untimed
                timeline.show(float(picture.pts * packet.time_base) if stamped else None)
                yield picture

    def _first_picture(self, packets: Generator[Stamped, None, None]) -> tuple[float, av.VideoFrame]:
        timeline = self._timeline(False)
        with closing(packets):
            for picture in self._pictures(packets, timeline):
                return timeline.origin, picture
        raise InputError(f"{self.label}: none of its frames can be decoded.")

    def _entry(self, span: Span) -> int:
        """The index of the last key packet safely before `span`. Packets are read, which keeps the count exact."""
        if not self._one_to_one or not span.is_before(1, 0.0):
            return 0
        entry, timeline = 0, self._timeline(True)
        with self._open() as container:
            packets = self._packets(container, picture_stream(container, self.label), timeline, _Reading())
            keys: list[tuple[int, float]] = []
            for index, (packet, stamp) in enumerate(packets):
                if stamp is None:
                    continue
                timeline.expect(stamp)
                timeline.skip()
                if packet.is_keyframe:
                    keys.append((index, stamp))
                if timeline.number and not span.is_before(timeline.number, self._time(timeline)):
                    break
                while keys and timeline.stamp is not None and keys[0][1] <= timeline.stamp:
                    entry = keys.pop(0)[0]
        return entry
