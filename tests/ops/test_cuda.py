"""What only a GPU can show: full sizes, CUDA graphs, compilation, and no waiting on the device."""

import pytest
import torch
from fusiontrack_ops import ms_deform_attn, op

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

PYRAMID = ((100, 167), (50, 84), (25, 42), (13, 21))


def test_triton_is_in_use():
    assert not op._MISSING_FOR_TRITON, "without Triton, these tests would compare the reference with itself"


@pytest.mark.parametrize("queries", [350, 22223])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_full_size(problem, queries, dtype):
    dtypes = dtype, torch.float32, torch.float32
    case = problem(PYRAMID, batch=1, queries=queries, heads=8, dtypes=dtypes, device="cuda")
    case.check()


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_pairs_of_ints_never_wait_for_the_device(problem):
    case = problem(device="cuda")
    case.run()
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = case.run()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    case.check(results)


@pytest.mark.parametrize("shapes_on", [None, "cpu", "cuda"])
def test_cuda_graph_replays_on_new_inputs(problem, shapes_on):
    case, other = problem(device="cuda"), problem(device="cuda", seed=1)
    if shapes_on:
        case.shapes = torch.tensor(case.shapes, device=shapes_on)
    case.run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = case.run()
    for name in ("value", "locations", "weights", "grad_output"):
        getattr(case, name).copy_(getattr(other, name))
    graph.replay()
    graph.replay()
    other.check(results)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile(problem, mode):
    torch.compiler.reset()
    compiled = torch.compile(ms_deform_attn, fullgraph=True, mode=mode)
    for seed in range(3):  # CUDA graphs warm up, record, then replay
        torch.compiler.cudagraph_mark_step_begin()
        case = problem(device="cuda", seed=seed)
        case.check([result.clone() for result in case.run(compiled)])


def test_float64_takes_the_reference(problem):
    problem(dtypes=(torch.float64,) * 3, device="cuda").check()


def test_without_triton(problem, monkeypatch):
    monkeypatch.setattr(op, "_MISSING_FOR_TRITON", "Triton")
    monkeypatch.setattr(op, "_backend", None)
    problem(device="cuda").check()


def test_backward_refuses_to_pass_for_deterministic(problem):
    case = problem(device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(RuntimeError, match="no deterministic backward"):
            case.run()
    finally:
        torch.use_deterministic_algorithms(False)
