"""Deformable attention written with `grid_sample`: the definition that the kernels are tested against."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

Shapes = Tensor | Sequence[Sequence[int]]


def ms_deform_attn_reference(
    value: Tensor, spatial_shapes: Shapes, sampling_locations: Tensor, attention_weights: Tensor
) -> Tensor:
    """`ms_deform_attn` in plain PyTorch, for any device, with the same arguments and result."""
    shapes = spatial_shapes.tolist() if isinstance(spatial_shapes, Tensor) else spatial_shapes
    batch, _, heads, dim = value.shape
    _, queries, _, levels, points = attention_weights.shape
    dtype = torch.promote_types(value.dtype, torch.float32)
    grids = (2 * sampling_locations.to(dtype) - 1).transpose(1, 2).flatten(0, 1)
    samples = []
    for level, (rows, (h, w)) in enumerate(zip(value.split([h * w for h, w in shapes], 1), shapes, strict=True)):
        image = rows.permute(0, 2, 3, 1).reshape(batch * heads, dim, h, w).to(dtype)
        samples.append(F.grid_sample(image, grids[:, :, level], padding_mode="zeros", align_corners=False))
    weights = attention_weights.transpose(1, 2).reshape(batch * heads, 1, queries, levels * points)
    output = (torch.cat(samples, -1) * weights).sum(-1)
    return output.view(batch, heads * dim, queries).transpose(1, 2).to(value.dtype).contiguous()
