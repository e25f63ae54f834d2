import numpy as np
import pytest
from PIL import Image

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.source import open_source


def grey(level, size=(64, 48)):
    return Image.new("RGB", size, (level,) * 3)


def test_natural_order_mixed_kinds_and_stray_files(tmp_path):
    for name, level in {"10.JPG": 100, "2.png": 20, "1.jpeg": 10, "9.bmp": 90}.items():
        grey(level, (64, 48) if level != 90 else (32, 24)).save(tmp_path / name)
    Image.fromarray(np.full((48, 64), 110 * 257, np.uint16)).save(tmp_path / "11.png")
    for stray in ("._1.jpeg", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("x")
    source = open_source(tmp_path, fps=5)
    assert [(f.number, f.time, f.rgb()[47, 63, 0]) for f in source] == [
        (1, 0, 10),
        (2, 0.2, 20),
        (3, 0.4, 90),
        (4, 0.6, 100),
        (5, 0.8, 110),
    ]
    assert [frame.number for frame in source.frames(2, end=0.6)] == [2, 3] and not source.warnings


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation(tmp_path, suffix):
    image, exif = grey(0), Image.Exif()
    image.paste((255, 255, 255), (0, 0, 16, 16))
    exif[0x0112] = 6  # turn a quarter clockwise
    image.save(tmp_path / f"1.{suffix}", exif=exif)
    (frame,) = open_source(tmp_path)
    assert frame.size == (48, 64) and frame.rgb()[4, 44, 0] > 240 and frame.rgb((12, 16))[1, 10, 0] > 240


def test_damaged_images_keep_their_numbers(tmp_path):
    for number in range(1, 5):
        grey(10 * number).save(tmp_path / f"{number}.jpg")
    (tmp_path / "1.jpg").write_bytes(b"")
    (tmp_path / "3.jpg").write_bytes((tmp_path / "3.jpg").read_bytes()[:-30])
    source = open_source(tmp_path)
    assert [(frame.number, frame.rgb()[0, 0, 0]) for frame in source] == [(2, 20), (4, 40)]
    assert "2 damaged images" in source.warnings["damage"] and "3.jpg" in source.warnings["damage"]


def test_a_sequence_folder_has_its_name_and_rate(tmp_path):
    (tmp_path / "seq.1/img1").mkdir(parents=True)
    grey(0).save(tmp_path / "seq.1/img1/000001.jpg")
    (tmp_path / "seq.1/seqinfo.ini").write_text("[Sequence]\nframeRate=7\n")
    source = open_source(tmp_path / "seq.1")
    assert (source.name, source.fps, source.length) == ("seq.1", 7, 1)


@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "1.ppm").write_bytes(f"P6 {side} {side} 255\n".encode())
    with pytest.raises(InputError, match=r"1\.ppm: .*limit"):
        open_source(tmp_path)
