import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from fusiontrack_cli.data import archive
from fusiontrack_cli.data.dataset import read_dataset
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.writer import VideoWriter


def gt(frames, class_number=1, box="10,10,8,20"):
    return "".join(f"{frame},1,{box},1,{class_number},1.0\n" for frame in frames)


def images(numbers):
    picture = io.BytesIO()
    Image.new("RGB", (64, 48)).save(picture, "PNG")
    return {f"img1/{number:06d}.png": picture.getvalue() for number in numbers}


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in files.items():
            file.writestr(name, content)
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "reef.mp4"
    with VideoWriter(path, (64, 48), 10) as writer:
        for _ in range(12):
            writer.write(np.zeros((48, 64, 3), np.uint8))
    return path


@pytest.mark.parametrize("prefix", ["", "task/", "task\\"])
def test_a_cvat_zip_with_part_of_a_separate_video(tmp_path, video, prefix):
    files = {f"{prefix}gt/gt.txt": gt(range(3, 8), 2), f"{prefix}gt/labels.txt": "unused\nfish", "__MACOSX/._gt": "x"}
    dataset = read_dataset(zipped(tmp_path / "task.zip", files), video)
    (sequence,) = dataset.sequences
    assert (dataset.class_names, sequence.targets.classes.tolist()) == (["fish"], [0] * 5)
    assert (sequence.pixels, sequence.scored_frames) == (video, range(3, 8))
    assert (
        dataset.describe()
        == "Found 1 video. Classes: fish (5 boxes).\n  task: 64x48, 10 fps, 1 track in frames 3-7 of 12"
    )


@pytest.mark.parametrize("first", [0, 1, 301])
def test_cvat_numbers_frames_by_the_images_names(tmp_path, first):
    files = {"gt/gt.txt": gt([first, first + 2]), "gt/labels.txt": "fish", **images(range(first, first + 4))}
    assert read_dataset(folder(tmp_path, files)).sequences[0].targets.frames.tolist() == [1, 3]


def test_only_the_training_split_is_read_and_classes_are_merged_by_name(tmp_path):
    for name, labels in (("train/a", "fish\ncrab"), ("train/b", "crab\nfish"), ("val/c", "eel")):
        folder(tmp_path / name, {"gt/gt.txt": gt([1]), "gt/labels.txt": labels, **images([1])})
    folder(tmp_path / "train/unlabelled", images([1]))
    dataset = read_dataset(tmp_path)
    assert [dataset.class_names[s.targets.classes[0]] for s in dataset.sequences] == ["fish", "crab"]
    assert "unlabelled has no labelled box" in dataset.describe()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"gt/gt.txt": gt([1, 13])}, r"task.zip/gt/gt.txt, line 2: frame 13 is past the end .* 12 frames"),
        ({"gt/gt.txt": gt(range(1, 9), box="900,500,80,200")}, "8 of 8 boxes lie outside the 64x48"),
        ({"gt/gt.txt": gt([1]), "seqinfo.ini": "[Sequence]\nimWidth=128\nimHeight=96"}, "pictures of 128x96"),
        ({"gt/gt.txt": gt([1], box="10,10,0,0")}, "nothing to learn from"),
        ({"gt/gt.txt": ""}, "nothing to learn from"),
        ({"notes.txt": ""}, "no labels were found"),
        ({"a/gt/gt.txt": gt([1]), "b/gt/gt.txt": gt([1])}, "--video is for one"),
        ({"../escaped.txt": ""}, "outside the zip's folder"),
        ({"gt\\..\\..\\escaped.txt": ""}, "outside the zip's folder"),
    ],
)
def test_unusable_exports(tmp_path, video, files, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(zipped(tmp_path / "task.zip", files), video)


def test_an_export_without_pictures_asks_for_the_video(tmp_path):
    (folder(tmp_path, {"gt/gt.txt": gt([1])}) / "img1").mkdir()
    with pytest.raises(InputError, match="--video FILE"):
        read_dataset(tmp_path)


def test_a_zip_that_is_too_large_or_cut_short(tmp_path, monkeypatch):
    path = zipped(tmp_path / "task.zip", {"gt/gt.txt": gt(range(1, 99))})
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="the limits are"):
        read_dataset(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_dataset(path)
