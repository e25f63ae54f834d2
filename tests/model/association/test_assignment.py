import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fusiontrack_cli.model.association.assignment import assign, taken
from fusiontrack_cli.model.boxes import giou, iou, non_maximum, refined_within


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 1 << 30), st.integers(1, 7), st.integers(1, 7))
def test_matches_are_those_of_greedy_matching(seed, rows, columns):
    weights = torch.rand(1, rows, columns, generator=torch.Generator().manual_seed(seed))
    greedy = []
    for place in weights.flatten().argsort(descending=True).tolist():
        row, column = divmod(place, columns)
        if weights[0, row, column] > 0.2 and all(row != r and column != c for r, c in greedy):
            greedy.append((row, column))
    chosen = assign(weights, 0.2)
    pairs = {(row, column) for row, column in enumerate(chosen[0].tolist()) if column >= 0}
    assert set(greedy[:3]) <= pairs <= set(greedy)  # three rounds match at least the three heaviest
    assert taken(chosen, columns)[0].tolist() == [any(c == column for _, c in pairs) for column in range(columns)]


def test_of_two_tracks_that_want_one_object_the_loser_takes_its_second_choice():
    assert assign(torch.tensor([[[0.6, 0.5], [0.9, 0.1]]]), 0.2).tolist() == [[1, 0]]


def test_equal_matches_still_give_an_object_to_one_track():
    assert assign(torch.full((1, 3, 1), 0.5), 0.2).tolist() == [[0, -1, -1]]


def test_an_affinity_is_a_distribution_along_rows_and_columns_and_spares_impossible_pairs(build):
    possible = torch.tensor([[[True, False, True], [True, True, True]]])
    affinity = build().decoder.association.affinity_heads[0](torch.randn(1, 2, 3), torch.randn(1, 2, 64), possible)
    torch.testing.assert_close(affinity.rows.exp().sum(2), torch.ones(1, 2))
    torch.testing.assert_close(affinity.columns.exp().sum(1), torch.ones(1, 3))
    assert torch.equal(affinity.mutual() > 0, possible)


def test_iou_and_giou_of_known_boxes():
    square, others = torch.tensor([0.0, 0, 2, 2]), torch.tensor([[0.0, 0, 2, 2], [1, 1, 3, 3], [4, 0, 6, 2]])
    assert iou(square, others).tolist() == pytest.approx([1, 1 / 7, 0])
    assert giou(square, others).tolist() == pytest.approx([1, 1 / 7 - 2 / 9, -1 / 3])


def test_a_box_suppressed_only_by_a_suppressed_one_survives_and_classes_are_apart_unless_stacked():
    xyxy = torch.tensor([[[0.0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10], [0, 2, 10, 12], [0, 1, 10, 11]]])
    scores, classes = torch.tensor([[0.9, 0.8, 0.7, 0.6, 0.5]]), torch.tensor([[0, 0, 0, 1, 2]])
    assert non_maximum(xyxy, scores, classes, scores > 0, 0.5).tolist() == [[True, False, True, True, False]]


def test_detrs_refinement_adds_to_the_logits_of_the_box():
    offsets = torch.tensor([[[3.0, 1, 1, 1 / 3]]]).log()
    refined = refined_within(torch.tensor([[[50.0, 25, 150, 75]]]), offsets, torch.tensor([[200.0, 100]]))
    torch.testing.assert_close(refined, torch.tensor([[[100, 37.5, 200, 62.5]]]))
