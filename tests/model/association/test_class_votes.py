import pytest
import torch

from fusiontrack_cli.model.association.class_votes import ClassVotes


def after(classes, matched=True):
    votes = ClassVotes.begun(torch.tensor([classes[:1]]))
    for number in classes[1:]:
        votes = votes.added(torch.tensor([[matched]]), torch.tensor([[number]]))
    return votes


@pytest.mark.parametrize(
    ("classes", "commonest"),
    [([7], 7), ([7, 2], 7), ([7, 2, 2], 2), ([2, 2, 2, 3, 4, 5, 6, 7, 7], 2), ([1, 2, 3, 4, 4], 4)],
)
def test_the_commonest_class_comes_first(classes, commonest):
    assert after(classes).classes[0, 0, 0] == commonest


def test_a_track_remembers_its_other_classes_but_only_from_matches():
    asked = torch.tensor([[0, 2, 7]])
    assert after([7, 7, 2]).include(asked).tolist() == [[[False, True, True]]]
    assert after([7, 2, 2], matched=False).include(asked).tolist() == [[[False, False, True]]]
