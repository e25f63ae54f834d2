import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.mot import MAX_BOXES_IN_FRAME, mot_rows, read_detections, read_results
from fusiontrack_cli.data.text import MAX_FILE_BYTES
from fusiontrack_cli.data.tracks import Tracks
from fusiontrack_cli.data.truth import read_ground_truth
from fusiontrack_cli.errors import InputError

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
READERS = [read_detections, read_results, lambda path, length=None: read_ground_truth(path, length).targets]
HEADER = ["frame", "id", "bb_left", "bb_top", "bb_width", "bb_height", "conf", "class", "visibility"]
GOOD = "1,1,10,20,30,40,1,1,1\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    def write(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    path = tmp_path_factory.mktemp("mot") / "rows.txt"
    return write


quarters = st.integers(-400, 8000).map(lambda value: value / 4)
sides = st.integers(5, 2000).map(lambda value: value / 4)
tables = st.dictionaries(
    st.tuples(st.integers(1, 9), st.integers(0, 5) | st.integers(2**62, 2**62 + 3)),
    st.tuples(quarters, quarters, sides, sides),
    max_size=12,
)


@st.composite
def as_people_save_it(draw, table):
    delimiter = draw(st.sampled_from([",", ", ", " ,", ";", "; ", "\t", " ", "   "]))
    whole, quote = draw(st.sampled_from(["{}", "{}.0"])), draw(st.sampled_from(["{}", '"{}"']))
    tail = draw(st.sampled_from([[], ["1"], ["1", "1", "1"], ["1", "-1", "-1"], ["1", "-1", "-1", "-1"]]))
    rows = [[*map(whole.format, key), *map(str, box), *tail] for key, box in draw(st.permutations(list(table.items())))]
    if ";" in delimiter and draw(st.booleans()):
        rows = [[field.replace(".", ",") for field in row] for row in rows]
    if draw(st.booleans()):
        rows.insert(0, HEADER[: 6 + len(tail)])
    lines = [delimiter.join(map((quote if len(delimiter) == 1 else "{}").format, row)) for row in rows]
    lines = [line + draw(st.sampled_from(["", " ", delimiter])) for line in lines]
    for _ in range(draw(st.integers(0, 2))):
        lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from(["", "  ", ",,,,,"])))
    return draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines)


@SEEDED
@given(table=tables, data=st.data())
def test_any_way_of_saving_gives_the_same_boxes(file, table, data):
    path = file(data.draw(as_people_save_it(table)))
    expected = [(frame, id_, [x, y, x + w, y + h]) for (frame, id_), (x, y, w, h) in sorted(table.items())]
    for reader in READERS[1:]:
        boxes = reader(path)
        assert list(zip(boxes.frames.tolist(), boxes.ids.tolist(), boxes.xyxy.tolist(), strict=True)) == expected
    detections = read_detections(path)
    found = sorted(zip(detections.frames.tolist(), detections.xyxy.tolist(), strict=True))
    assert found == sorted((frame, xyxy) for frame, _, xyxy in expected)


@SEEDED
@given(st.binary(max_size=60) | st.text('0123456789,,,;.-e \t\n"#naif', max_size=80).map(str.encode))
def test_any_bytes_give_boxes_or_a_message_that_names_the_file(file, content):
    for path in (file(content), file(GOOD.encode() + content)):
        for reader in READERS:
            try:
                assert np.isfinite(reader(path).xyxy).all()
            except InputError as error:
                assert str(path) in str(error)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,1,10,abc,30,40,1,1,1", "'abc' is not a number"),
        ("2,1,10,,30,40,1,1,1", "'' is not a number"),
        ("2,1,10,20,30", "has 5 values, and the first has 9"),
        ("2,1,10,20,nan,40,1,1,1", "not a finite number"),
        ("2,1.5,10,20,30,40,1,1,1", "the ID is 1.5"),
        ("0,1,10,20,30,40,1,1,1", "frames count from 1"),
        ("6,1,10,20,30,40,1,1,1", "frame 6 is past the end of the video, which has 5"),
        ("2,1,1e30,20,30,40,1,1,1", "far outside"),
        ("1," * 9000, "too long"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_row_is_named_by_its_line(file, reader, row, cause):
    with pytest.raises(InputError, match=f"rows.txt, line 4: .*{cause}"):
        reader(file(f"{','.join(HEADER)}\n{GOOD}\n{row}\n3,1,10,20,30,40,1,1,1\n"), 5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frame,id,x1,y1,x2,y2\n1,1,10,20,30,40", "line 1: column 5 is 'x2'"),
        ("id,frame,x,y,w,h\n1,1,10,20,30,40", "line 1: column 1 is 'id'"),
        ("1,1,0.1,0.2,0.3,0.4", "in pixels"),
        ("Not found", "line 1: a row needs at least 6 values"),
        ("These are more than six words of plain prose", "line 1"),
        ("1,1,10,5,20,5,30,5,40,5,0,9,-1,-1,-1", "line 1: .*decimal commas"),
        (GOOD.encode("utf-16"), "not UTF-8"),
        (f"{GOOD}1,2,9,9,9,9,1,1,1\n{GOOD}", "line 3: ID 1 appears twice in frame 1"),
        ("1,-1,10,20,30,40", "detections"),
        ("99999999999,1,10,20,30,40", "over the limit"),
        ("".join(f"1,{n},1,2,3,4\n" for n in range(MAX_BOXES_IN_FRAME + 1)), "frame 1 has more than the limit"),
    ],
    ids=range(11),
)
def test_what_would_be_misread_is_refused(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_results(file(text))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.txt").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read_results(tmp_path / "big.txt")


def test_ids_past_64_bits_stay_apart(file):
    assert read_results(file(f"1,{10**30},1,2,3,4\n1,{10**30 + 1},1,2,3,4\n2,{10**30},1,2,3,4")).ids.tolist() == [
        1,
        2,
        1,
    ]


def test_detections_keep_scores_and_lose_empty_boxes(file):
    boxes = read_detections(file("2,-1,1,2,3,4,0.5\n1,-1,1,2,0,4,0.9\n1,-1,5,6,7,8,0.25\n"))
    assert boxes.detections_at(1).tolist() == [[5, 6, 12, 14, 0.25]]
    assert boxes.detections_at(3).shape == (0, 5)


def test_detection_scores_end_up_between_0_and_1(file):
    assert read_detections(file("1,-1,1,2,3,4,-1")).scores.tolist() == [1]
    assert read_detections(file("1,-1,1,2,3,4,-1\n1,-1,1,2,3,4,2")).scores == pytest.approx([0.269, 0.881], abs=1e-3)
    with pytest.raises(InputError, match="line 2: the score is 87"):
        read_detections(file("1,-1,1,2,3,4,0.5\n1,-1,1,2,3,4,87"))


def test_result_rows_have_no_class_and_read_back(file):
    tracks = Tracks(3, 0.1, np.array([7]), np.array([[-1.5, 2, 10, 22.25]]), np.array([0.5]), np.array([4]))
    assert mot_rows(tracks) == "3,7,-1.50,2.00,11.50,20.25,0.500,-1,-1,-1\n"
    assert np.array_equal(read_results(file(mot_rows(tracks))).xyxy, Boxes.from_tracks([tracks]).xyxy)
