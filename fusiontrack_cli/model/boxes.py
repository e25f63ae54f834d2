"""Box geometry for batches. Boxes are xyxy in pixels unless a name says otherwise, and all shapes broadcast.

Nothing here depends on the values for its shapes, so it runs inside a CUDA graph.
"""

import torch
from torch import Tensor

TINY = 1e-6
STACKED_IOU = 0.75
"""Boxes of two classes that overlap by more are on one object. A rider and the bicycle overlap by less."""


def sizes(xyxy: Tensor) -> Tensor:
    """(..., 2) width and height."""
    return xyxy[..., 2:] - xyxy[..., :2]


def heights(xyxy: Tensor) -> Tensor:
    """(..., 1), never zero: the unit in which distances between boxes are measured."""
    return (xyxy[..., 3:] - xyxy[..., 1:2]).clamp(min=1e-3)


def areas(xyxy: Tensor) -> Tensor:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def to_cxcywh(xyxy: Tensor) -> Tensor:
    first, last = xyxy.chunk(2, -1)
    return torch.cat([(first + last) * 0.5, last - first], -1)


def to_xyxy(cxcywh: Tensor) -> Tensor:
    centre, size = cxcywh.chunk(2, -1)
    half = size * 0.5
    return torch.cat([centre - half, centre + half], -1)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    (left_a, top_a, right_a, bottom_a), (left_b, top_b, right_b, bottom_b) = a.unbind(-1), b.unbind(-1)
    width = torch.minimum(right_a, right_b) - torch.maximum(left_a, left_b)
    height = torch.minimum(bottom_a, bottom_b) - torch.maximum(top_a, top_b)
    return width.clamp(min=0) * height.clamp(min=0)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (areas(a) + areas(b) - shared).clamp(min=TINY)


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """(batch, n, 4) and (batch, m, 4) give (batch, n, m)."""
    return iou(a[:, :, None], b[:, None])


def giou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    union = (areas(a) + areas(b) - shared).clamp(min=TINY)
    hull = torch.cat([torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])], -1)
    return shared / union + union / areas(hull).clamp(min=TINY) - 1


def refined(xyxy: Tensor, offsets: Tensor) -> Tensor:
    """Move boxes by a share of their size and scale them. Unlike a sigmoid, this lets a box leave the picture."""
    centre, size = to_cxcywh(xyxy).chunk(2, -1)
    shift, growth = offsets.chunk(2, -1)
    return to_xyxy(torch.cat([centre + shift * size, size * growth.clamp(-2, 2).exp()], -1))


def refined_within(xyxy: Tensor, offsets: Tensor, size: Tensor) -> Tensor:
    """DETR's refinement: (batch, n, 4) offsets to the logits of cxcywh, as shares of pictures of `size`, (batch, 2)."""
    scale = size.repeat(1, 2)[:, None]
    return to_xyxy(((to_cxcywh(xyxy) / scale).logit(1e-5) + offsets).sigmoid() * scale)


def warped(xyxy: Tensor, camera: Tensor) -> Tensor:
    """Where boxes are after the camera has moved. They stay upright.

    xyxy:   (batch, ..., 4)
    camera: (batch, 4), the a, b, x, y that take a point z, as a complex number, to (a + bi) z + (x + yi)
    """
    a, b, x, y = camera.view(len(camera), *[1] * (xyxy.ndim - 2), 4).unbind(-1)
    cx, cy, width, height = to_cxcywh(xyxy).unbind(-1)
    zoom = torch.hypot(a, b)
    return to_xyxy(torch.stack([a * cx - b * cy + x, b * cx + a * cy + y, zoom * width, zoom * height], -1))


def duplicates(overlaps: Tensor, same_class: Tensor, threshold: float) -> Tensor:
    """Which pairs of boxes are on one object, by their IoU. `threshold` is that within a class."""
    return overlaps > torch.where(same_class, threshold, STACKED_IOU)


def non_maximum(xyxy: Tensor, scores: Tensor, classes: Tensor, valid: Tensor, threshold: float) -> Tensor:
    """Which boxes survive non-maximum suppression, by two rounds of Cluster-NMS.

    xyxy: (batch, n, 4); the others and the result: (batch, n)
    """
    rank = scores.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    beats = duplicates(pairwise_iou(xyxy, xyxy), classes[:, :, None] == classes[:, None], threshold)
    beats &= rank[:, :, None] < rank[:, None]
    kept = valid
    for _ in range(2):
        kept = valid & ~(beats & kept[:, :, None]).any(1)
    return kept
