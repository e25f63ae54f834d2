"""What a GPU replays as a graph, run on a CPU: padding and fixed shapes must change no loss and no gradient."""

import msgspec
import pytest
import torch

from fusiontrack_cli.model.rows import FIXED_SHAPES
from fusiontrack_cli.training.batches import Batches
from fusiontrack_cli.training.criterion import Carried
from fusiontrack_cli.training.replay import Replay, can_replay
from fusiontrack_cli.training.scale import Scale
from fusiontrack_cli.training.stages import criterion_for, trainable

CPU = torch.device("cpu")


@pytest.fixture
def stage(recipe):
    last = recipe.stages[-1]
    return msgspec.structs.replace(last, trains="tracking", teaching=msgspec.structs.replace(last.teaching, rows=32))


def test_it_gives_the_losses_and_gradients_of_a_plain_pass(model, recipe, sources, stage):
    criterion, parameters = criterion_for(model.train(), stage), list(trainable(model, stage).values())
    (batch,) = Batches(stage, sources, 0, recipe.model, Scale().slots(stage))[0]
    replay, plain, replayed = Replay(criterion, parameters, CPU), Carried(), Carried()
    for frames in (slice(0, 2), slice(2, 4)):  # the second window takes over the tracks of the first
        model.zero_grad()
        expected, plain = criterion(batch.window(frames, CPU), plain)
        sum(expected.values()).backward()
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.clone() for p in parameters]
        assert any(gradient.any() for gradient in gradients)
        model.zero_grad()
        token = FIXED_SHAPES.set(True)
        try:
            losses, replayed = replay(batch, frames, replayed)
        finally:
            FIXED_SHAPES.reset(token)
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=1e-5)
        found = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        for ours, plain_one in zip(found, gradients, strict=True):  # rounding can tip a ReLU, so not entry by entry
            assert (ours - plain_one).norm() <= 1e-2 * plain_one.norm() + 1e-5


def test_work_on_the_host_rules_it_out(model, stage):
    def replays(scale=None, trains="tracking", **teaching):
        changed = msgspec.structs.replace(stage.teaching, **teaching)
        criterion = criterion_for(model, msgspec.structs.replace(stage, trains=trains, teaching=changed))
        criterion.scale = scale or Scale()
        return can_replay(criterion)

    assert replays()
    assert not replays(trains="all") and not replays(hungarian_births=True) and not replays(rows=None)
    assert not replays(Scale(accumulate=2)) and not replays(Scale(checkpointing=True))
