from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.training.batches import Batch, Batches
from fusiontrack_cli.training.criterion import Carried, Criterion
from fusiontrack_cli.training.noise import NOISE
from fusiontrack_cli.training.scale import Scale
from fusiontrack_cli.training.update import Updater

CPU = torch.device("cpu")


def part(recipe, sources, stage, slots):
    return Batches(stage, sources, 0, recipe.model, [slots])[0][0]


def test_clips_count_by_their_objects_and_frames_equally(model, recipe, sources):
    stage, rng = recipe.stages[0], np.random.default_rng(0)
    batches, counts = Batches(stage, sources, 0, recipe.model, []), np.array([[1, 3], [1, 1]])  # frames, clips
    clips = [batches.pixel_clip(rng, 0, slot) for slot in range(2)]
    for slot, clip in enumerate(clips):
        clip.truth.present[clip.truth.present.cumsum(1) > torch.tensor(counts[:, slot, None])] = False
        assert clip.truth.present.sum(1).tolist() == counts[:, slot].tolist()

    def loss(clips, frames):
        window = Batch.of(clips, [], torch.zeros(2, len(clips), NOISE)).window(frames, CPU)
        return Criterion(model, stage)(window, Carried())[0]["proposals"].item()

    alone = np.array([[loss([clip], slice(frame, frame + 1)) for clip in clips] for frame in range(2)])
    together = loss(clips, slice(2))
    assert together == pytest.approx(np.average(alone, 1, counts).mean(), rel=1e-5)
    assert together not in (pytest.approx(np.average(alone, weights=each), rel=1e-3) for each in (None, counts))


def test_accumulated_gradients_are_those_of_the_whole_batch(model, recipe, sources):
    stage, gradients = msgspec.structs.replace(recipe.stages[0], learning_rate=0, max_gradient=1e9), []
    for scale in (Scale(), Scale(accumulate=2)):
        updater = Updater(model, stage, scale, CPU, {})
        updater.learn([part(recipe, sources, stage, slots) for slots in scale.slots(stage)], 0, 0)
        gradients.append([parameter.grad for parameter in updater.parameters])
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_checkpointing_keeps_far_fewer_activations(model, recipe, sources):
    criterion, batch = Criterion(model, recipe.stages[1]), part(recipe, sources, recipe.stages[1], range(4))

    def kept(checkpointing):
        criterion.scale, sizes = Scale(checkpointing=checkpointing), []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.nbytes), lambda _: None):
            criterion(batch, Carried())
        return sum(sizes)

    assert kept(True) < kept(False) / 2


@pytest.mark.parametrize("fault", ["empty frames", "boxes without size"])
def test_losses_and_gradients_stay_finite(model, recipe, sources, fault):
    batch = part(recipe, sources, recipe.stages[1], range(4))
    truth, found = batch.truth, batch.detections
    if fault == "empty frames":
        truth, found = truth.map(torch.zeros_like), found.map(torch.zeros_like)
        batch = replace(batch, counts=batch.counts.map(torch.zeros_like))
    else:
        truth, found = (rows.replace(xyxy=rows.xyxy[..., :2].repeat(1, 1, 1, 2)) for rows in (truth, found))
    terms, _ = Criterion(model, recipe.stages[1])(replace(batch, truth=truth, detections=found), Carried())
    sum(terms.values()).backward()
    assert all(term.isfinite() for term in terms.values())
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None)


def test_an_update_that_is_not_finite_is_left_out_and_reported(model, recipe, sources):
    stage = recipe.stages[0]
    updater, batch = Updater(model, stage, Scale(), CPU, {}), part(recipe, sources, stage, range(2))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.proposals.classify.bias.register_hook(lambda gradient: gradient * torch.nan)
    updater.learn([batch], 0, 0)
    assert updater.report()["skipped"] == 1
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_track_is_taught_only_the_score_of_its_own_class(small_trunk, recipe, sources):
    model = FusionTrack(msgspec.structs.replace(recipe.model, classes=("person", "dog")))
    terms, _ = Criterion(model, recipe.stages[1])(part(recipe, sources, recipe.stages[1], range(2, 4)), Carried())
    terms["tracking"].backward()
    person, dog = model.decoder.layers[-1].tracking.classify.bias.grad
    assert person != 0 and dog == 0
