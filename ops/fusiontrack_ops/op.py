"""The `fusiontrack::ms_deform_attn` operator: its checks, its gradient, and the choice of a kernel."""

import functools
import importlib
import logging
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from fusiontrack_ops.reference import Shapes, ms_deform_attn_reference
from fusiontrack_ops.toolchain import missing_for_triton

# `torch.library.custom_op` would import the compiler stack on the first call, which takes seconds.
_library = torch.library.Library("fusiontrack", "DEF")
# The levels' sizes come either as a tensor or, with `shapes` None, as `sizes`: h, w, h, w, ...
_ARGUMENTS = "Tensor value, Tensor? shapes, SymInt[] sizes, Tensor locations, Tensor weights"
_library.define(f"ms_deform_attn({_ARGUMENTS}) -> Tensor")
_library.define(f"ms_deform_attn_backward(Tensor grad_output, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)")
_forward_op = torch.ops.fusiontrack.ms_deform_attn.default
_backward_op = torch.ops.fusiontrack.ms_deform_attn_backward.default

_log = logging.getLogger(__name__)
_MISSING_FOR_TRITON = missing_for_triton()
MAX_DIM = 256  # the kernels hold a whole head in registers


def ms_deform_attn(
    value: Tensor, spatial_shapes: Shapes, sampling_locations: Tensor, attention_weights: Tensor
) -> Tensor:
    """Sum bilinear samples of a feature pyramid with attention weights (Deformable DETR's MSDeformAttn).

    value:              (batch, pixels, heads, dim), the levels flattened row by row and joined
    spatial_shapes:     (levels, 2) of (h, w), as a tensor or as pairs of ints
    sampling_locations: (batch, queries, heads, levels, points, 2) of (x, y) in [0, 1]; zeros surround the picture
    attention_weights:  (batch, queries, heads, levels, points)
    returns:            (batch, queries, heads * dim), of value's dtype
    """
    if value.is_cuda and _MISSING_FOR_TRITON and not torch.compiler.is_compiling():
        _report_missing(_MISSING_FOR_TRITON)
    has_kernel = value.is_cpu or (value.is_cuda and not _MISSING_FOR_TRITON and value.dtype != torch.float64)
    if not has_kernel or value.shape[-1] > MAX_DIM:
        return ms_deform_attn_reference(value, spatial_shapes, sampling_locations, attention_weights)
    if isinstance(spatial_shapes, Tensor):
        return _forward_op(value, spatial_shapes, [], sampling_locations, attention_weights)
    sizes = [size for h, w in spatial_shapes for size in (h, w)]
    return _forward_op(value, None, sizes, sampling_locations, attention_weights)


@functools.cache
def _report_missing(part: str) -> None:
    _log.warning("Using the slower grid_sample form of deformable attention, because %s is missing.", part)


@functools.cache
def _backend(is_cuda: bool) -> ModuleType:
    return importlib.import_module("fusiontrack_ops.cuda" if is_cuda else "fusiontrack_ops.cpu")


def _check(value: Tensor, shapes: Tensor | None, sizes: list[int], locations: Tensor, weights: Tensor) -> None:
    """The kernels work on raw memory and rely on all of this."""
    v, w = value.shape, weights.shape
    if len(v) != 4 or len(w) != 5 or locations.shape != (*w, 2) or (v[0], v[2]) != (w[0], w[2]):
        raise ValueError(
            "Expected value (batch, pixels, heads, dim), sampling_locations (batch, queries, heads, levels, points, 2) "
            f"and attention_weights (batch, queries, heads, levels, points), got {tuple(v)}, {tuple(locations.shape)} "
            f"and {tuple(w)}."
        )
    if not value.device == locations.device == weights.device:
        raise ValueError(f"Expected one device, got {value.device}, {locations.device} and {weights.device}.")
    if not (value.is_floating_point() and locations.is_floating_point() and weights.is_floating_point()):
        raise ValueError(f"Expected floating-point tensors, got {value.dtype}, {locations.dtype} and {weights.dtype}.")
    if shapes is not None:
        if shapes.shape != (w[3], 2) or shapes.is_floating_point():
            raise ValueError(
                f"Expected spatial_shapes of ({w[3]}, 2) integers, got {tuple(shapes.shape)} {shapes.dtype}."
            )
        if shapes.is_cuda and torch.cuda.is_current_stream_capturing():
            return  # unreadable during capture; the Triton kernels bound their own accesses
        sizes = shapes.flatten().tolist()
    if len(sizes) != 2 * w[3] or min(sizes, default=1) < 1 or sum(map(int.__mul__, sizes[::2], sizes[1::2])) != v[1]:
        pairs = list(zip(sizes[::2], sizes[1::2], strict=False))
        raise ValueError(f"Expected spatial_shapes of {w[3]} non-empty levels and {v[1]} pixels in all, got {pairs}.")


def _levels(value: Tensor, shapes: Tensor | None, sizes: list[int]) -> Tensor | list[int]:
    """The sizes as a list, unless they are on the GPU beside `value` already."""
    if shapes is None:
        return sizes
    return shapes if shapes.is_cuda and shapes.device == value.device else shapes.flatten().tolist()


def _forward(value: Tensor, shapes: Tensor | None, sizes: list[int], locations: Tensor, weights: Tensor) -> Tensor:
    _check(value, shapes, sizes, locations, weights)
    if not (value.numel() and weights.numel()):
        return _forward_fake(value, shapes, sizes, locations, weights).zero_()
    return _backend(value.is_cuda).forward(value, _levels(value, shapes, sizes), locations, weights)


def _backward(
    grad_output: Tensor, value: Tensor, shapes: Tensor | None, sizes: list[int], locations: Tensor, weights: Tensor
) -> tuple[Tensor, ...]:
    if not (value.numel() and weights.numel()):
        return tuple(grad.zero_() for grad in _backward_fake(grad_output, value, shapes, sizes, locations, weights))
    return _backend(value.is_cuda).backward(grad_output, value, _levels(value, shapes, sizes), locations, weights)


def _forward_fake(value: Tensor, shapes: Tensor | None, sizes: list[int], locations: Tensor, weights: Tensor) -> Tensor:
    return value.new_empty((value.shape[0], weights.shape[1], value.shape[2] * value.shape[3]))


def _backward_fake(
    grad_output: Tensor, value: Tensor, shapes: Tensor | None, sizes: list[int], locations: Tensor, weights: Tensor
) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in (value, locations, weights))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    value, shapes, ctx.sizes, locations, weights = inputs
    ctx.save_for_backward(value, shapes, locations, weights)


@torch.autograd.function.once_differentiable
def _gradient(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    value, shapes, locations, weights = ctx.saved_tensors
    grad_value, grad_locations, grad_weights = _backward_op(grad_output, value, shapes, ctx.sizes, locations, weights)
    return grad_value, None, None, grad_locations, grad_weights


for _device in ("CPU", "CUDA"):
    _library.impl("ms_deform_attn", _forward, _device)
    _library.impl("ms_deform_attn_backward", _backward, _device)
# `torch.library.register_fake` would look through every loaded module for its caller's source.
_library.impl("ms_deform_attn", _forward_fake, "Meta")
_library.impl("ms_deform_attn_backward", _backward_fake, "Meta")
torch.library.register_autograd(_forward_op, _gradient, setup_context=_save, lib=_library)
