import math

import pytest
import torch

from fusiontrack_cli.model.decoder.heads import Prediction
from fusiontrack_cli.model.queries import Affinity
from fusiontrack_cli.training import losses, matching
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.clips.clip import PixelClip, Truth
from fusiontrack_cli.training.criterion import Carried
from fusiontrack_cli.training.noise import NOISE
from fusiontrack_cli.training.recipe import LossWeights, Stage, Teaching
from fusiontrack_cli.training.stages import begin_stage, criterion_for, learning_rate, trainable

PICTURE = torch.tensor([[200.0, 100]])


def truth_of(*xyxy, frames=1):
    there = torch.ones(frames, len(xyxy), dtype=torch.bool)
    return Truth(there, ~there, torch.tensor(xyxy).float().repeat(frames, 1, 1), (~there).long(), there.float())


def predicted(*xyxy, score=0.5):
    return Prediction(torch.full((1, len(xyxy), 1), score).logit().requires_grad_(), torch.tensor([xyxy]).float())


def test_the_papers_loss_is_focal_plus_l1_plus_giou_and_background_has_no_box_loss():
    weights = LossWeights(classification=2, iou=3, regression=5)
    prediction = predicted([10, 0, 50, 80], [10, 0, 50, 80], score=0.8)
    loss = losses.prediction_losses(prediction, torch.tensor([[0, -1]]), truth_of([0, 0, 40, 80]), weights, PICTURE)
    matched = 2 * 0.25 * 0.2**2 * -math.log(0.8) + 5 * 10 / 200 + 3 * (1 - 0.6)
    assert loss[0].tolist() == pytest.approx([matched, 2 * 0.75 * 0.8**2 * -math.log(0.2)], rel=1e-5)


@pytest.mark.parametrize(("score", "push"), [(0.5, -1), (0.7, 1)])
def test_an_iou_aware_score_is_pushed_towards_the_boxs_iou(score, push):
    prediction = predicted([10, 0, 50, 80], score=score)
    loss = losses.prediction_losses(prediction, torch.tensor([[0]]), truth_of([0, 0, 40, 80]), LossWeights(), None)
    assert torch.autograd.grad(loss.sum(), prediction.logits)[0].sign() == push


def test_matching_is_one_to_one_and_best_for_all_together():
    prediction = predicted([8, 0, 48, 80], [-12, 0, 28, 80], [150, 0, 190, 80])
    truth, valid = truth_of([0, 0, 40, 80], [20, 0, 60, 80]), torch.ones(1, 3, dtype=torch.bool)
    assert matching.hungarian(prediction, valid, truth, nearby_only=False).tolist() == [[1, 0, -1]]


def test_a_detection_on_an_ignored_region_is_neither_right_nor_wrong():
    truth = truth_of([0, 0, 100, 100])
    truth = truth.replace(present=truth.ignored, ignored=truth.present)
    xyxy = predicted([10, 0, 50, 80], [150, 0, 190, 80]).xyxy
    assert losses.judged(xyxy, torch.tensor([[-1, -1]]), truth).tolist() == [[False, True]]


def test_the_identity_loss_wants_each_track_on_its_own_object_or_on_none():
    rows = torch.tensor([[[0.1, 0.7, 0.2], [0.3, 0.1, 0.6]]])
    columns = torch.tensor([[[0.2, 0.8], [0.3, 0.1], [0.5, 0.1]]])
    uids, owners, all_there = torch.tensor([[4, 5]]), torch.tensor([[6, 4]]), torch.ones(1, 2, dtype=torch.bool)
    loss = losses.identity_loss(Affinity(rows.log(), columns.log()), uids, all_there, owners, all_there)
    assert loss.item() == pytest.approx(-math.log(0.7 * 0.6 * 0.5 * 0.8) / 2)


def clip(people, seed):
    images = torch.randint(256, (2, 64, 96, 3), generator=torch.Generator().manual_seed(seed)).byte()
    boxes = [[10 + 25 * person, 5, 30 + 25 * person, 60] for person in range(people)]
    return PixelClip(truth_of(*boxes, frames=2), 0.1, images, True)


def terms_of(model, clips, trains="all"):
    stage = Stage("test", trains, 1, 1e-3, queries=10, teaching=Teaching(hungarian_births=True, drop=0))
    trainable(model.train(), stage)
    return criterion_for(model, stage)(Batch.of(clips, [], torch.rand(2, len(clips), NOISE)), Carried())[0]


def test_each_clip_of_a_batch_counts_by_its_number_of_objects(build):
    model, one, three = build("fusiontrack-paper"), clip(1, 0), clip(3, 1)
    alone, crowd, both = (terms_of(model, clips, "detection") for clips in ([one], [three], [one, three]))
    for name in ("proposals", "detection"):
        torch.testing.assert_close(both[name], (1 * alone[name] + 3 * crowd[name]) / 4)


@pytest.mark.parametrize(
    ("preset", "parts"),
    [("fusiontrack-paper", ["detection_fuser", "propagation"]), ("tgformer-paper", ["updater"])],
)
def test_the_track_loss_teaches_what_made_the_track_queries(build, preset, parts):
    model = build(preset)
    terms_of(model, [clip(2, 0)])["tracking"].backward()
    for part in parts:
        assert all(parameter.grad.any() for parameter in model.memory.get_submodule(part).parameters())


@pytest.mark.parametrize("preset", ["default", "tgformer", "fusiontrack-paper", "tgformer-paper"])
def test_empty_frames_give_a_finite_loss_and_finite_gradients(build, preset):
    model, empty = build(preset), clip(1, 0)
    empty = PixelClip(empty.truth.map(torch.zeros_like), 0.1, empty.images, True)
    sum(terms_of(model, [empty]).values()).backward()
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


def test_the_track_branch_starts_as_a_copy_and_learns_while_the_detector_is_frozen(build, see):
    model, stage = build("fusiontrack-paper"), Stage("test", "tracking", 1, 1e-3, copy_detection=True)
    begin_stage(model, stage)
    layer = model.decoder.layers[1]
    torch.testing.assert_close(layer.tracking.state_dict(), layer.detection.state_dict())
    before = see(model).objects
    learning = list(trainable(model, stage).values())
    assert set(learning) >= {*layer.tracking.parameters(), *model.memory.parameters()}
    for parameter in learning:
        parameter.data.add_(1)
    torch.testing.assert_close(see(model).objects.tensors(), before.tensors(), atol=0, rtol=0)


def test_the_learning_rate_falls_along_a_cosine_to_a_thousandth():
    stage = Stage("test", "all", 1, 2.0, warm_up=0)
    assert [learning_rate(stage, progress) for progress in (0, 0.5, 1)] == pytest.approx([2, 1.001, 0.002])
