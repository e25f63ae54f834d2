"""What every kernel must do: Numba, Triton on a GPU, and Triton in its interpreter (see test_interpreter.py)."""

import os

import pytest
import torch
from fusiontrack_ops import ms_deform_attn, op

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16


@pytest.fixture(params=["interpreter"] if os.environ.get("TRITON_INTERPRET") == "1" else ["cpu", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    if request.param == "interpreter":
        from fusiontrack_ops import cuda

        monkeypatch.setattr(op, "_backend", lambda is_cuda: cuda)
        monkeypatch.setattr(op, "_levels", lambda value, shapes, sizes: sizes if shapes is None else shapes)
        return "cpu"
    return request.param


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"shapes": ((1, 1), (1, 6), (5, 1)), "batch": 1, "heads": 3, "dim": 5, "points": 7, "queries": 4},
        {"shapes": ((16, 3),), "batch": 1, "heads": 1, "dim": 71, "points": 1, "queries": 3},
    ],
    ids=["usual", "odd", "single"],
)
def test_values_and_gradients_match_grid_sample(problem, device, layout):
    problem(**layout, device=device).check()


@pytest.mark.parametrize("dtypes", [(F16, F16, F16), (BF16, BF16, BF16), (BF16, F32, F32), (F32, F32, F16)], ids=str)
def test_half_and_mixed_precision(problem, device, dtypes):
    problem(batch=1, queries=3, dtypes=dtypes, device=device).check()


def test_shapes_as_a_tensor(problem, device):
    case = problem(batch=1, queries=3, device=device)
    case.shapes = torch.tensor(case.shapes, device=device)
    case.check()


def test_strided_inputs(problem, device):
    case = problem(queries=3, device=device)
    case.value = case.value.repeat(1, 1, 1, 2)[..., 1:33]
    case.locations = case.locations.transpose(1, 2).contiguous().transpose(1, 2)
    case.weights = case.weights[:1].expand_as(case.weights)
    case.grad_output = case.grad_output[:1, :1].expand_as(case.grad_output)
    case.check()


def test_centres_edges_and_corners_by_hand(device):
    value = torch.tensor([1.0, 2, 3, 4], device=device).view(1, 4, 1, 1).expand(1, 4, 1, 71)
    xy = [(0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.5, 0.5), (0, 0), (1, 1), (1, 0.25), (-0.25, 0.5), (0.5, 1.25)]
    locations = torch.tensor(xy, device=device).view(1, -1, 1, 1, 1, 2)
    output = ms_deform_attn(value, [(2, 2)], locations, torch.ones_like(locations[..., 0]))
    assert output[0, :, 70].tolist() == [1, 2, 3, 2.5, 0.25, 1, 1, 0, 0]


def test_wild_locations_count_as_outside(problem, device):
    case = problem(queries=7, batch=1, device=device)
    wild = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -3e38, 2.0**31, -(2.0**32)], device=device)
    case.locations[0, :, :, :, 0, 0] = case.locations[0, :, :, :, 1, 1] = wild[:, None, None]
    results = case.run()
    case.locations[..., :2, :] = 5.0
    case.check(results)


def test_pixels_that_are_not_sampled_do_not_leak(problem, device):
    case = problem(queries=3, batch=1, device=device)
    unread = case.run()[1] == 0
    assert unread.any()
    clean, case.value = case.value, case.value.masked_fill(unread, torch.nan)
    results, case.value = case.run(), clean
    case.check(results)


@pytest.mark.parametrize("layout", [{"queries": 0}, {"batch": 0}, {"points": 0}], ids=str)
def test_nothing_to_sample(problem, device, layout):
    case = problem(**layout, device=device)
    results = case.run()
    sources = case.grad_output, case.value, case.locations, case.weights
    assert [result.shape for result in results] == [source.shape for source in sources]
    assert not any(result.any() for result in results)


def test_autocast(problem, device):
    case = problem(batch=1, queries=3, dtypes=(BF16, F32, F32), device=device)
    with torch.autocast(device, BF16):
        results = case.run()
    case.check(results)


def test_triton_tiles_for_many_queries(problem, device, request, monkeypatch):
    if request.node.callspec.params["device"] == "cpu":
        pytest.skip("Triton only")
    monkeypatch.setattr("fusiontrack_ops.cuda.FEW_ROWS", 0)
    problem(queries=33, heads=1, dim=32, points=1, device=device).check()
