"""DETR's objects: as proposals for the learnt classes, and as detections of all the others."""

import pytest
import torch

from fusiontrack_cli.data.classes import COCO
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder.proposals import ObjectQueries
from fusiontrack_cli.model.network import Detected
from fusiontrack_cli.tracking.tracklets import Tracklets

LEFT, RIGHT = (0.25, 0.5, 0.25, 0.5), (0.75, 0.5, 0.25, 0.5)
LEFT_XYXY = [12.0, 16, 36, 48]
"""In the pictures of `see`."""


def dense_at(xyxy):
    return ObjectQueries(torch.zeros(1, 1, 64), torch.tensor([[xyxy]]), torch.zeros(1, 1, 1), torch.tensor([[True]]))


def unlearnt(model, see):
    found = model.coco_proposals.unlearnt(see(model).features)
    return [model.config.known_classes[number] for number in found.classes[found.valid]]


def test_the_classes_are_cocos_in_their_usual_order():
    known = ModelConfig(coco=True).known_classes
    assert known == tuple(COCO)
    assert (len(known), known[2], known[16], known[79], COCO["toothbrush"]) == (80, "car", "dog", "toothbrush", 90)


def test_a_models_own_classes_come_first_and_stand_for_their_synonyms():
    known = ModelConfig(classes=("fish", "Pedestrians", "motorbike"), coco=True).known_classes
    assert known[:5] == ("fish", "Pedestrians", "motorbike", "bicycle", "car") and len(known) == 81


@pytest.mark.parametrize(("side", "winner"), [(0.5, "detr"), (0.1, "dense")])
def test_of_two_proposals_for_one_person_detrs_wins_if_large(build, see, detr, side, winner):
    detr(("person", 0.99, (0.5, 0.5, side, side)), ("dog", 0.99, (0.9, 0.9, 0.1, 0.1)))
    model, half = build(), torch.tensor([-48, -32, 48, 32]) * side
    boxes = {"detr": torch.tensor([48, 32] * 2) + half, "dense": torch.tensor([48, 32] * 2) + 0.9 * half}
    proposed = model.coco_proposals(see(model).features, dense_at(boxes["dense"].tolist()), 10)
    (anchor,) = proposed.anchors[proposed.valid]
    assert min(boxes, key=lambda name: (boxes[name] - anchor).norm()) == winner
    assert (anchor != boxes[winner]).all(), "the other box has a vote"


def test_a_proposal_hears_only_of_the_boxes_that_overlap_it(build, see, detr):
    def logit_beside(*objects):
        detr(*objects)
        model = build()
        return model.coco_proposals(see(model).features, dense_at(LEFT_XYXY), 10).logits.item()

    assert logit_beside(("dog", 0.99, RIGHT)) == pytest.approx(logit_beside(), abs=1e-5)
    assert logit_beside(("dog", 0.99, LEFT)) != pytest.approx(logit_beside(), abs=1e-3)


def test_one_object_gets_one_box_and_the_learnt_classes_none(build, see, detr):
    detr(("truck", 0.95, LEFT), ("car", 0.99, LEFT), ("car", 0.97, LEFT), ("person", 0.99, RIGHT), ("cat", 0.95, RIGHT))
    assert unlearnt(build(), see) == ["car"]


def test_a_part_of_an_object_is_not_another(build, see, detr):
    detr(("dog", 0.99, LEFT), ("dog", 0.95, (0.25, 0.4, 0.1, 0.2)), ("cup", 0.95, (0.25, 0.6, 0.1, 0.2)))
    assert unlearnt(build(), see) == ["dog", "cup"]


@pytest.mark.parametrize(("score", "names"), [(0.6, ["player"]), (0.2, ["player", "person"])])
def test_a_sure_object_of_a_learnt_class_is_not_one_of_detrs_too(build, see, detr, objects_at, score, names):
    detr(("person", 0.999, LEFT))
    model = build(classes=("player",))
    features = see(model).features
    model.detect = lambda _: Detected(objects_at(model, [LEFT_XYXY], [score]), None, [])
    found = model.objects(features, every_class=True)
    assert [model.config.known_classes[number] for number in found.classes[found.valid]] == names


def test_a_class_that_is_left_to_detr_comes_from_there_alone(build, see, detr):
    detr(("car", 0.99, LEFT))
    learnt, left = build(classes=("cars",)), build(classes=("cars",), detr_only=("cars",))
    assert (unlearnt(learnt, see), unlearnt(left, see)) == ([], ["cars"])
    assert see(learnt).objects.valid.any() and not see(left).objects.valid.any()


@pytest.mark.parametrize(("number", "reads"), [(0, True), (2, False)])
def test_only_the_tracks_of_learnt_classes_read_the_features(build, see, objects_at, number, reads):
    model = build()
    observation, earlier = see(model), objects_at(model, [LEFT_XYXY], [0.9], [number])
    tracks = Tracklets.born(model, earlier, earlier.classes, earlier.valid).queries(model)
    first, second = (
        model.decoder.track_branch(seen, tracks, lambda _: torch.tensor([[-1]])).queries
        for seen in (observation, type(observation)(**vars(observation) | {"features": None}))
    )
    assert torch.allclose(first, second) != reads
