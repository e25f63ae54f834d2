import json

import pytest

from fusiontrack_cli.data.dataset import read_dataset
from fusiontrack_cli.data.stills import read_stills
from fusiontrack_cli.errors import InputError


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def coco(root, **changes):
    boxes = [(1, [1, 2, 3, 4], 0), (1, [0, 0, 50, 50], 1.0), (3.0, [5, 5, 5, 5], 0), (1, [9, 9, 0, 4], 0)]
    document = {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}, {"id": 4, "name": "unused"}],
        "annotations": [{"image_id": 7, "category_id": c, "bbox": box, "iscrowd": crowd} for c, box, crowd in boxes],
    }
    write(root / "val2017/a.jpg")
    return write(root / "annotations/instances_val2017.json", "\ufeff" + json.dumps(document | changes))


def test_coco_in_its_official_layout(tmp_path):
    (still,) = read_stills(coco(tmp_path))
    assert still.path == tmp_path / "val2017/a.jpg"
    assert (still.xyxy.tolist(), still.ignored.tolist(), still.whole_body) == ([[1, 2, 4, 6]], [[0, 0, 50, 50]], False)


def test_a_users_coco_keeps_every_class_that_has_a_box(tmp_path):
    coco(tmp_path)
    dataset = read_dataset(tmp_path)
    assert (dataset.class_names, dataset.stills[0].classes.tolist()) == (["car", "person"], [1, 0])
    assert dataset.describe().startswith("Found 1 picture. Classes: car (1 box), person (1 box).")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"annotations": [{"image_id": 7, "category_id": 1, "bbox": [1, 2]}]}, r"annotations\[0\]\.bbox"),
        ({"annotations": [{"image_id": 7, "category_id": 1, "bbox": ["nan", 2, 3, 4]}]}, r"annotations\[0\]\.bbox"),
        ({"annotations": [{"image_id": 9, "category_id": 1, "bbox": [1, 2, 3, 4]}]}, "annotation 1: image 9"),
        ({"categories": [{"id": 1, "name": "fish"}]}, "annotation 3: category 3"),
        ({"categories": [{"id": 1, "name": "fish"}, {"id": 3, "name": "crab"}]}, "Its classes are: crab, fish"),
        ({"images": [{"id": 7, "file_name": "gone.jpg"}]}, "gone.jpg was not found"),
    ],
)
def test_bad_coco(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"instances_val2017.json.*{cause}"):
        read_stills(coco(tmp_path, **changes))


def test_crowdhuman(tmp_path):
    boxes = [
        {"tag": "person", "fbox": [-5, 2, 30, 40], "vbox": [0, 2, 9, 9], "extra": {"occ": 1}},
        {"tag": "person", "fbox": [1, 1, 2, 2], "extra": {"ignore": 1}},
        {"tag": "mask", "fbox": [3, 3, 2, 2]},
    ]
    record = json.dumps({"ID": "273,a1", "gtboxes": boxes})
    picture = write(tmp_path / "Images/273,a1.jpg")
    (still,) = read_stills(write(tmp_path / "annotation_train.odgt", f"\ufeff{record}\r\n\r\n"))
    assert (still.path, still.xyxy.tolist(), len(still.ignored), still.whole_body) == (
        picture,
        [[-5, 2, 25, 42]],
        2,
        True,
    )
    with pytest.raises(InputError, match=r"odgt, line 2"):
        read_stills(write(tmp_path / "annotation_train.odgt", f"{record}\n{record[:30]}"))


def test_voc_counts_from_one_and_skips_body_parts(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>11</ymin><xmax>{}</xmax><ymax>20</ymax></bndbox>".format
    objects = [f"<part><name>head</name>{box(3)}</part>{box(10)}", f"<difficult>1</difficult>{box(5)}"]
    xml = "".join(f"<object><name>person</name>{inner}</object>" for inner in objects)
    write(tmp_path / "Annotations/1.xml", f"<annotation><filename>1.jpg</filename>{xml}</annotation>")
    picture = write(tmp_path / "JPEGImages/1.jpg")
    (still,) = read_stills(tmp_path)
    assert (still.path, still.xyxy.tolist(), still.ignored.tolist()) == (picture, [[0, 10, 10, 20]], [[0, 10, 5, 20]])
    write(tmp_path / "Annotations/2.xml", f"<annotation><object>{box('nan')}</object></annotation>")
    with pytest.raises(InputError, match=r"2\.xml"):
        read_stills(tmp_path)
