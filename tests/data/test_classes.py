import pytest

from fusiontrack_cli.data.classes import COCO, same_class


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Car", "car"),
        ("cars", "car"),
        ("buses", "bus"),
        ("cell_phone", "cell phone"),
        ("Traffic-Lights", "traffic light"),
        ("pedestrian", "person"),
        ("aeroplane", "airplane"),
        ("skis", "skis"),
        ("carr", None),
        ("hot", None),
    ],
)
def test_other_words_for_a_class(typed, meant):
    assert same_class(typed, list(COCO)) == meant


def test_the_very_name_wins():
    assert same_class("people", ["person", "people"]) == "people"
