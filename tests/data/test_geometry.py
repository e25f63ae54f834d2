import numpy as np
import pytest

from fusiontrack_cli.data.geometry import pairwise_iou, share_inside
from fusiontrack_cli.data.spans import spans_of


def test_overlaps_of_batches_and_of_boxes_without_area():
    boxes = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [1, 1, 1, 1]], np.float32)
    expected = [[1, 1 / 3, 0], [1 / 3, 1, 0], [0, 0, 0]]
    np.testing.assert_allclose(pairwise_iou(np.stack([boxes, boxes + 5]), np.stack([boxes, boxes + 5])), [expected] * 2)
    assert share_inside(boxes, np.array([0, 0, 2, 2])).tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(
    ("numbers", "step", "spans"),
    [([], 1, []), ([1, 2, 4], 1, [range(1, 3), range(4, 5)]), ([1, 3, 6], 2, [range(1, 4), range(6, 7)])],
)
def test_spans(numbers, step, spans):
    assert spans_of(numbers, step) == spans
