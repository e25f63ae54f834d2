import pytest

from fusiontrack_cli.data.seqinfo import SeqInfo, read_seqinfo
from fusiontrack_cli.data.sequences import find_sequences
from fusiontrack_cli.errors import InputError


def sequence(folder, gt, labels=None):
    (folder / "gt").mkdir(parents=True)
    (folder / "gt/gt.txt").write_text(gt)
    if labels is not None:
        (folder / "gt/labels.txt").write_bytes(labels.encode())
    return find_sequences(folder)[0]


def rows(*endings):
    return "".join(f"1,{id_},10,20,30,40,{ending}\n" for id_, ending in enumerate(endings, 1))


@pytest.mark.parametrize(("name", "ignored"), [("MOT17-02-SDP", [2, 3]), ("MOT20-01", [2, 3, 6])])
def test_benchmarks_count_pedestrians_and_ignore_what_looks_like_one(tmp_path, name, ignored):
    found = sequence(tmp_path / name, rows("1,1,0.25", "0,1,1", "0,7,1", "0,3,1", "0,9,1", "0,6,1"))
    assert (found.targets.ids.tolist(), found.targets.visibility.tolist()) == ([1], [0.25])
    assert found.ignored.ids.tolist() == ignored
    assert found.class_names == ["person"]


def test_world_coordinates_are_not_classes_and_a_fractional_flag_counts(tmp_path):
    found = sequence(tmp_path, rows("1,7,-3.5,0", "0.9,4.48,0.5,0", "0,-1,-1,-1"))
    assert (found.targets.ids.tolist(), found.targets.visibility.tolist()) == ([1, 2], [1, 1])


def test_labels_txt_names_the_classes(tmp_path):
    gt = rows("1,2,1", "1,1,1", "0,2,1") + "1,-1,5,5,9,9,1,1,1\n" * 2 + "1,1,5,5,9,9,1,1,1\n"
    found = sequence(tmp_path, gt, "\ufeffred fish \r\ncrab\r\n\r\n")
    assert found.class_names == ["red fish", "crab"]
    assert sorted(zip(found.targets.ids, found.targets.classes, strict=True)) == [(1, 0), (1, 1), (2, 0)]
    assert (len(found.ignored), len(found.truth.untracked)) == (3, 2)


@pytest.mark.parametrize(
    ("gt", "labels", "cause"),
    [
        (rows("1,3,1", "1,3,1"), None, "line 1: class 3 is not scored.*labels.txt"),
        (rows("1,1,1", "1,0,1"), None, "line 2: class 0 is not scored"),
        (rows("1,0,-1,-1", "1,2,-1,-1"), None, "line 1: class 0 is not scored"),
        (rows("1,1,1", "1,3,1"), "a\nb", "line 2: class 3 has no name"),
        (rows("1,-1,1"), "a\nb", "line 1: class -1 has no name"),
        (rows("1,1,1"), "\n", "names no class"),
        (rows("0,1,1", "0,1,1"), None, "line 1: column 7 is 0"),
        (rows("1,1,1") * 2, None, "line 2: ID 1 appears twice in frame 1"),
        ("1,1,10,20,-3,40,1,1,1", None, "line 1: .*negative width"),
    ],
)
def test_labels_that_would_score_wrongly_are_refused(tmp_path, gt, labels, cause):
    with pytest.raises(InputError, match=cause):
        len(sequence(tmp_path, gt, labels).targets)


def test_a_box_with_no_area_is_not_trained_on(tmp_path):
    assert sequence(tmp_path, "1,1,10,20,0,40,1,1,1\n1,2,10,20,5,40,1,1,1").targets.ids.tolist() == [2]


def test_partial_labels(tmp_path):
    found = sequence(tmp_path, "".join(f"{frame},1,10,20,30,40\n" for frame in (11, 12, 20, 500, 501)))
    assert found.scored_frames == range(11, 502)
    assert found.labelled_spans() == [range(11, 21), range(500, 502)]


def test_one_copy_of_each_mot17_video_and_sequences_without_labels(tmp_path):
    for name in ("MOT17-02-DPM", "MOT17-02-FRCNN", "MOT17-02-SDP", "MOT17-04-SDP"):
        (tmp_path / name / "det").mkdir(parents=True)
        (tmp_path / name / "det/det.txt").write_text("1,-1,1,2,3,4,0.5\n")
    (tmp_path / "seqmaps").mkdir()
    assert len(find_sequences(tmp_path)) == 4
    first, second = find_sequences(tmp_path, one_copy=True)
    assert (first.name, second.name) == ("MOT17-02-FRCNN", "MOT17-04-SDP")
    assert (len(first.targets), len(first.detections), first.pixels, first.fps) == (0, 1, None, None)


def test_seqinfo_as_typed(tmp_path):
    text = (
        "\ufeff[sequence]\r\nname = 100% fun\r\n  FrameRate = 29.97 ; NTSC\r\nseqLength=5.0\r\nimWidth=4\r\nimHeight=3"
    )
    (tmp_path / "seqinfo.ini").write_bytes(text.encode())
    assert read_seqinfo(tmp_path) == SeqInfo("100% fun", 29.97, 5, (4, 3))


@pytest.mark.parametrize("text", ["frameRate=30", "[Other]", "[Sequence]\nframeRate=0", "[Sequence]\nseqLength=many"])
def test_bad_seqinfo(tmp_path, text):
    (tmp_path / "seqinfo.ini").write_text(text)
    with pytest.raises(InputError, match=r"seqinfo\.ini"):
        read_seqinfo(tmp_path)
