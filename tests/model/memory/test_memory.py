"""The fuser, query propagation, and TGFormer's query group."""

import pytest
import torch

from fusiontrack_cli.model.config import GroupConfig


@pytest.fixture
def queries():
    return torch.randn(1, 4, 3, 64, generator=torch.Generator().manual_seed(1))


SCORES = torch.tensor([[0.9, 0.8, 0.6, 0.3]])
"""High, mid and low by TGFormer's thresholds, and one under τ_update."""


def test_the_fuser_reads_every_layers_query_in_its_order_and_the_score(build, queries):
    fuser = build().memory.track_fuser
    fused = fuser(queries, SCORES)
    for layer in range(3):
        changed = queries.clone()
        changed[:, :, layer] *= -1
        assert not torch.allclose(fuser(changed, SCORES), fused, atol=1e-3)
    assert not torch.allclose(fuser(queries.flip(2), SCORES), fused, atol=1e-3)
    assert not torch.allclose(fuser(queries, 1 - SCORES), fused, atol=1e-3)


def test_the_fuser_takes_each_target_alone(build, queries):
    fuser = build().memory.track_fuser
    torch.testing.assert_close(fuser(queries[:, 1:2], SCORES[:, 1:2]), fuser(queries, SCORES)[:, 1:2])


def test_newborn_and_tracks_have_a_fuser_each(build, queries):
    memory = build().memory
    begun = memory.begin(queries, SCORES)
    torch.testing.assert_close(begun[:, :, 0], memory.detection_fuser(queries, SCORES))
    assert not torch.allclose(memory.update(begun, queries, SCORES), begun, atol=1e-2)


def test_propagation_reads_the_appearance_the_score_and_the_time_lost(build, queries):
    memory = build().memory
    given = [queries[:, :, :1], SCORES, torch.full((1, 4), 0.1)]
    for index, factor in enumerate([-1, 0.5, 10]):
        changed = [value * factor if place == index else value for place, value in enumerate(given)]
        assert not torch.allclose(memory.recall(*changed), memory.recall(*given), atol=1e-3)


def test_without_both_modules_the_last_query_is_passed_on(build, queries):
    memory = build(fuser=False, propagation=False).memory
    assert torch.equal(memory.recall(memory.begin(queries, SCORES), SCORES, SCORES), queries[:, :, -1:])


@pytest.fixture
def group(build):
    """The paper's memory, which notes the slots that its updater is given."""
    memory = build("tgformer-paper").memory
    memory.updater.register_forward_pre_hook(lambda _, inputs: setattr(memory, "slots", inputs[1][0]))
    return memory


def test_a_newborn_fills_the_slot_of_its_score_and_the_others_are_zero(group, queries):
    begun = group.begin(queries, SCORES)
    expected = torch.zeros(4, 3, 64)
    expected[range(4), [0, 1, 2, 2]] = queries[0, :, -1]
    assert torch.equal(group.slots, expected)
    assert torch.equal(begun[:, :, 3], queries[:, :, -1])


def test_an_output_replaces_the_slot_of_its_score_and_no_other(group, queries):
    before = group.begin(-queries, SCORES)
    group.update(before, queries, SCORES)
    expected = before[0, :, :3].clone()
    expected[range(3), range(3)] = queries[0, :3, -1]
    assert torch.equal(group.slots, expected)


def test_the_long_term_memory_is_a_running_mean_and_nothing_changes_under_tau_update(group, queries):
    before = group.begin(-queries, SCORES)
    after = group.update(before, queries, SCORES)
    torch.testing.assert_close(after[:, :3, 3], 0.99 * -queries[:, :3, -1] + 0.01 * queries[:, :3, -1])
    assert torch.equal(after[:, 3], before[:, 3])
    assert (after[:, :3, :3] != before[:, :3, :3]).any(-1).all()


def test_the_updater_is_equations_1_and_2(group, queries):
    updater, (output, long_term) = group.updater, torch.randn(2, 1, 4, 1, 64)
    short_term = torch.stack([updater.aggregator(torch.cat([output[0, 2, 0], slot])) for slot in queries[0, 2]])
    expected = [updater.attention(one[None], short_term, short_term)[0][0] + long_term[0, 2, 0] for one in short_term]
    torch.testing.assert_close(updater(output, queries, long_term)[0, 2], torch.stack(expected))


def test_without_the_updater_a_slot_holds_the_last_output_of_its_level(build, queries):
    memory = build("tgformer-paper", group=GroupConfig(updater=False)).memory
    after = memory.update(memory.begin(-queries, SCORES), queries, SCORES.roll(1))
    output = queries[0, 1, -1]  # born at the mid level, and then seen at the high one
    assert torch.equal(after[0, 1, :3], torch.stack([output, -output, 0 * output]))


def test_our_thresholds_give_clear_and_hidden_people_different_slots(build):
    assert build("tgformer").memory.level(torch.tensor([0.8, 0.62, 0.42, 0.1])).tolist() == [0, 1, 2, 3]


def test_thresholds_out_of_order_are_refused():
    with pytest.raises(ValueError, match="must fall"):
        GroupConfig(high=0.6, mid=0.7)
