from fractions import Fraction

import av
import numpy as np
import pytest

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import planes
from fusiontrack_cli.media.source import open_source

KINDS = {
    "a.mp4": {},
    "a: b [é].mov": {},
    "a.mkv": {},
    "a.ts": {},
    "a.h264": {},
    "b-frames.avi": {},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "qmax": "2"}},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "grey.mkv": {"codec": "ffv1", "pix_fmt": "gray"},
    "ten-bit.mp4": {"pix_fmt": "yuv420p10le"},
    "full-range.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "odd.mkv": {"codec": "ffv1", "size": (97, 65)},
    "open-gop.mp4": {"options": {"x264-params": "open-gop=1:keyint=8:b-adapt=0:scenecut=0"}},
}


def packets_of(path):
    with av.open(str(path)) as container:
        return [(packet.pos, bytes(packet), packet.pts) for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_file_gives_the_same_frames(make_video, number_shown, name):
    source = open_source(make_video(name, 80, **KINDS[name]))
    frames = list(source)
    assert source.fps == 10 and source.size == KINDS[name].get("size", (96, 64)) and not source.warnings
    assert [frame.number for frame in frames] == list(range(1, 81))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(80) / 10)
    assert [number_shown(frame) for frame in frames] == [number % 44 for number in range(1, 81)]
    assert planes(frames[9].yuv())[0][32, 48] == pytest.approx(16 + 70 * 219 / 255, abs=2)
    for first in (2, 16, 17, 41, 80):
        later = list(source.frames(first))
        assert [(f.number, f.time) for f in later] == [(f.number, f.time) for f in frames[first - 1 :]]
        assert np.array_equal(later[0].rgb(), frames[first - 1].rgb())
    assert [frame.number for frame in source.frames(start=4.0, end=4.3)] == [41, 42, 43]
    assert not source.warnings


def test_a_gif(make_video):
    frames = list(open_source(make_video("a.gif", 5, codec="gif", pix_fmt="rgb8", options={})))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert frames[0].rgb()[4, 4, 0] > 240 and frames[0].yuv().width == 96


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_phone_video_is_upright(make_video, turns, mirrored):
    expected = np.rot90(next(iter(open_source(make_video("plain.mp4", 1)))).rgb(), turns)
    expected = expected[:, ::-1] if mirrored else expected
    path = make_video(count=1, prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored))
    (frame,) = open_source(path)
    assert frame.size == expected.shape[1::-1]
    assert np.array_equal(frame.rgb(), expected)
    assert np.abs(frame.yuv().to_ndarray(format="rgb24").astype(int) - expected).mean() < 2


def test_wide_pixels_are_stretched(make_video):
    (frame,) = open_source(
        make_video(count=1, prepare=lambda s: setattr(s.cctx, "sample_aspect_ratio", Fraction(3, 2)))
    )
    assert frame.size == (144, 64) and (frame.rgb()[4, :, 0] > 128).sum() == 36


def test_an_interlaced_picture_shows_one_field(make_video):
    def combed(_, size):
        return np.broadcast_to(np.array([200, 40] * 32, np.uint8)[:, None, None], (64, 96, 3)).copy()

    (frame,) = open_source(make_video(count=1, picture=combed, options={"flags": "+ildct+ilme"}))
    assert frame.size == (96, 64) and np.abs(frame.rgb().astype(int) - 200).max() < 10


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)])
def test_hdr_white_is_bright_and_highlights_survive(make_video, transfer, white):
    def steps(_, size):
        return np.broadcast_to(np.repeat(np.array([0, white, 0.9]) * 255, 32)[None, :, None], (64, 96, 3)).astype("u1")

    path = make_video(
        count=1, pix_fmt="yuv420p10le", picture=steps, options={"x264-params": f"transfer={NAMES[transfer]}"}
    )
    black, paper, highlight = next(iter(open_source(path))).rgb()[32, 16::32, 1]
    assert black < 5 and 220 < paper < 243 and highlight > paper + 10


NAMES = {16: "smpte2084", 18: "arib-std-b67"}


def test_shrinking_is_anti_aliased(make_video):
    def stripes(_, size):
        return np.broadcast_to(np.array([255, 0] * 48, np.uint8)[None, :, None], (64, 96, 3)).copy()

    (frame,) = open_source(make_video(count=1, picture=stripes))
    assert np.abs(frame.rgb((19, 13))[:, 1:-1].astype(int) - 127).max() < 12


def test_a_size_and_clock_that_change_mid_stream(make_video, number_shown, tmp_path):
    path = tmp_path / "both.ts"
    path.write_bytes(make_video("a.ts", 12).read_bytes() + make_video("b.ts", 12, size=(192, 128)).read_bytes())
    frames = list(open_source(path))
    assert [number_shown(frame) for frame in frames] == [*range(1, 13)] * 2
    assert [frame.number for frame in frames] == list(range(1, 25))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(24) / 10)
    assert {frame.rgb().shape for frame in frames} == {(64, 96, 3)} and frames[-1].yuv().width == 96


def test_times_are_the_files_own_unless_a_rate_is_given(make_video):
    times = [0, 0.02, 0.04, 0.5, 0.53, 2.0]
    path = make_video("variable.mkv", 6, times=times)
    assert [(frame.number, frame.time) for frame in open_source(path)] == list(enumerate(times, 1))
    assert [frame.time for frame in open_source(path, fps=2)] == [0, 0.5, 1, 1.5, 2, 2.5]
    *_, last = open_source(make_video(count=301, rate=Fraction(30000, 1001)))
    assert last.time == pytest.approx(10.01, abs=1e-6)


@pytest.mark.parametrize("cores", [2, 8])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_damaged_frame_shifts_no_number(make_video, number_shown, monkeypatch, name, cores):
    monkeypatch.setattr("fusiontrack_cli.media.video.usable_cores", lambda: cores)
    path = make_video(name, options={"g": "1"})
    position, packet, _ = packets_of(path)[9]
    data = path.read_bytes()
    path.write_bytes(data[:position] + data[position:].replace(packet, b"\xff" * len(packet), 1))
    source = open_source(path)
    assert {frame.number: number_shown(frame) for frame in source} == {n: n for n in range(1, 31) if n != 10}
    assert "1 damaged frame" in source.warnings["damage"] and "number 10" in source.warnings["damage"]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_a_hole_in_the_container_shifts_no_number(make_video, number_shown, name):
    path = make_video(name, 40, options={"g": "1"}, muxing={"cluster_time_limit": "500"} if name == "a.mkv" else {})
    packets, data = packets_of(path), bytearray(path.read_bytes())
    data[packets[9][0] + 20 : packets[13][0]] = bytes(packets[13][0] - packets[9][0] - 20)
    path.write_bytes(data)
    shown = {frame.number: number_shown(frame) for frame in open_source(path)}
    assert len(shown) < 40 and [shown[number] for number in range(25, 41)] == list(range(25, 41))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_a_truncated_file_says_where_it_stopped(make_video, name):
    path = make_video(name, options={"bf": "0"}, muxing={"movflags": "faststart"} if name == "a.mp4" else {})
    path.write_bytes(path.read_bytes()[: packets_of(path)[20][0] + 3])
    source = open_source(path)
    assert [frame.number for frame in source] == list(range(1, 21))
    assert "cut short" in source.warnings["end"] and "frame 20" in source.warnings["end"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_metadata_that_is_not_utf_8_does_no_harm(make_video, name):
    def describe(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = stream.metadata["handler_name"] = "Caf?"

    path = make_video(name, prepare=describe)
    assert path.read_bytes().count(b"Caf?") >= 2
    path.write_bytes(path.read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    assert len(list(open_source(path))) == 30


def with_cover(path, video=None):
    with av.open(str(path), "w") as container:
        cover = container.add_stream("png", 1)
        cover.cctx.width, cover.cctx.height, cover.cctx.pix_fmt = 32, 32, "rgb24"
        cover.disposition = av.stream.Disposition.attached_pic
        stream = container.add_stream("libx264", 10, width=96, height=64) if video else container.add_stream("aac")
        container.mux(cover.encode(av.VideoFrame(32, 32, "rgb24")) + cover.encode(None))
        frame = av.VideoFrame(96, 64) if video else av.AudioFrame.from_ndarray(np.zeros((2, 4096), "f4"), "fltp")
        if not video:
            frame.rate = 48000
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def test_cover_art_is_not_the_video(tmp_path):
    assert open_source(with_cover(tmp_path / "film.mp4", video=True)).size == (96, 64)
    with pytest.raises(InputError, match="sound, but no picture"):
        open_source(with_cover(tmp_path / "song.mp4"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", None, "no such file"),
        ("a.mp4", b"", "empty"),
        ("a.mp4", b"not a video" * 99, "not a video"),
        ("det.txt", b"1,-1,10,10,20,40,0.9\n" * 500, "not a video"),
        ("huge.y4m", b"YUV4MPEG2 W12000 H12000 F25:1 Ip C420\nFRAME\n", "limit"),
    ],
)
def test_bad_files_are_named_with_their_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        open_source(tmp_path / name)


def test_a_colon_in_a_relative_path_is_no_protocol(make_video, tmp_path, monkeypatch):
    make_video("cam:1.mp4", 2)
    monkeypatch.chdir(tmp_path)
    assert len(list(open_source("cam:1.mp4"))) == 2
