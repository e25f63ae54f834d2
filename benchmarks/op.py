"""Time `ms_deform_attn` beside its `grid_sample` form: python benchmarks/op.py [--device cuda]"""

import argparse
import time
from collections.abc import Callable

import torch
from fusiontrack_ops import ms_deform_attn, ms_deform_attn_reference

PYRAMID = ((100, 167), (50, 84), (25, 42), (13, 21))  # 800×1333 at strides 8 to 64
PIXELS = sum(h * w for h, w in PYRAMID)
HEADS, DIM, POINTS = 8, 32, 4
QUERIES = 350, PIXELS  # a decoder's and an encoder's

Step = Callable[[], object]


def make_step(op: Callable[..., torch.Tensor], queries: int, backward: bool, device: str, dtype: torch.dtype) -> Step:
    """One call on seeded inputs. Locations are uniform over the picture, the worst case for caches."""
    torch.manual_seed(0)
    shape = 1, queries, HEADS, len(PYRAMID), POINTS
    value = torch.randn(1, PIXELS, HEADS, DIM, device=device, dtype=dtype, requires_grad=backward)
    locations = torch.rand(*shape, 2, device=device, requires_grad=backward)
    weights = torch.rand(shape, device=device, requires_grad=backward)
    grad_output = torch.randn(1, queries, HEADS * DIM, device=device, dtype=dtype)
    if not backward:
        return lambda: op(value, PYRAMID, locations, weights)
    return lambda: torch.autograd.grad(op(value, PYRAMID, locations, weights), (value, locations, weights), grad_output)


def milliseconds(step: Step, device: str) -> float:
    """The best wall time of a call, over at least three rounds and half a second."""
    calls, wait = (20, torch.cuda.synchronize) if device == "cuda" else (1, torch.cpu.synchronize)
    step()
    rounds: list[float] = []
    while len(rounds) < 3 or sum(rounds) < 0.5:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        wait()
        rounds.append(time.perf_counter() - start)
    return 1000 * min(rounds) / calls


def captured(step: Step) -> Step:
    """The step as a CUDA graph, which leaves out the cost of launching it from Python."""
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32", help="of value")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"

    peers: dict[str, Callable[..., torch.Tensor]] = {"grid_sample": ms_deform_attn_reference}
    if on_gpu:
        peers["compiled"] = torch.compile(ms_deform_attn_reference, fullgraph=True, dynamic=False)
    hardware = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"{hardware}, torch {torch.__version__}, {args.dtype}; milliseconds (and the op's speed-up)")
    print(f"{'queries':>7}  {'pass':<26}{'op':>9}" + "".join(f"{name:>20}" for name in peers))
    for graphed in (False, True) if on_gpu else (False,):
        for backward in (False, True):
            for queries in QUERIES:
                times = []
                for op in (ms_deform_attn, *peers.values()):
                    step = make_step(op, queries, backward, args.device, getattr(torch, args.dtype))
                    times.append(milliseconds(captured(step) if graphed else step, args.device))
                name = "forward" + ", backward" * backward + ", graphed" * graphed
                cells = "".join(f"{f'{peer:.3f} ({peer / times[0]:.1f}×)':>20}" for peer in times[1:])
                print(f"{queries:>7}  {name:<26}{times[0]:>9.3f}{cells}", flush=True)


if __name__ == "__main__":
    main()
