"""Launch the Triton kernels."""

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fusiontrack_ops import cuda_kernels


class Tile(NamedTuple):
    """The work of one program at 32 channels a head; wider heads take fewer queries."""

    queries: int
    samples: int
    warps: int


FEW_ROWS = 32768  # below this many (batch, query, head) rows, a GPU is filled only by running samples side by side
TILES = {
    ("forward", "few"): Tile(1, 16, 1),
    ("forward", "many"): Tile(16, 2, 4),
    ("backward", "few"): Tile(1, 4, 1),
    ("backward", "many"): Tile(1, 16, 4),
}


def forward(value: Tensor, shapes: Tensor | list[int], locations: Tensor, weights: Tensor) -> Tensor:
    batch, _, heads, dim = value.shape
    output = value.new_empty((batch, weights.shape[1], heads * dim))
    _launch("forward", value, shapes, locations, weights, output)
    return output


def backward(
    grad_output: Tensor, value: Tensor, shapes: Tensor | list[int], locations: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    if torch.are_deterministic_algorithms_enabled():
        message = "ms_deform_attn has no deterministic backward pass on CUDA: it sums with atomic additions."
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=1)
    grad_value = value.new_zeros(value.shape, dtype=torch.float32)
    grad_locations, grad_weights = locations.new_empty(locations.shape), weights.new_empty(weights.shape)
    _launch(
        "backward",
        value,
        shapes,
        locations,
        weights,
        grad_output.contiguous(),
        grad_value,
        grad_locations,
        grad_weights,
    )
    return grad_value.to(value.dtype), grad_locations, grad_weights


def _launch(
    name: str, value: Tensor, shapes: Tensor | list[int], locations: Tensor, weights: Tensor, *rest: Tensor
) -> None:
    batch, pixels, heads, dim = value.shape
    _, queries, _, levels, points = weights.shape
    tile = TILES[name, "few" if batch * queries * heads < FEW_ROWS else "many"]
    block_d = 1 << (dim - 1).bit_length()
    block_q = max(1, tile.queries * 32 // max(32, block_d))
    grid = (batch * heads * -(-queries // block_q), 1 if name == "forward" else -(-levels * points // tile.samples))
    # Sizes travel as launch arguments, so nothing is copied. Triton would compile a new kernel for each pattern of
    # integers that are 1 or multiples of 16, but never specialises on floats.
    sizes: Any = shapes.contiguous() if isinstance(shapes, Tensor) else tuple(map(float, shapes))
    with torch.cuda.device_of(value):
        getattr(cuda_kernels, name)[grid](
            value.contiguous(),
            sizes,
            locations.contiguous(),
            weights.contiguous(),
            *rest,
            queries,
            pixels,
            heads,
            dim,
            levels,
            points,
            isinstance(shapes, Tensor),
            block_q,
            tile.samples,
            block_d,
            num_warps=tile.warps,
            num_stages=1,
        )
