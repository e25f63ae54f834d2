"""Giving a trained model the user's classes."""

import math
from collections.abc import Sequence

import msgspec
import torch

from fusiontrack_cli.data.classes import same_class
from fusiontrack_cli.model.network import FusionTrack

PRIOR = 0.1
"""A new class's score in every cell. It proposes nothing yet, and a few updates lift its objects over the floor."""


def new_classes(model: FusionTrack, names: Sequence[str]) -> list[str]:
    """Those that the model finds neither itself nor through DETR."""
    return [name for name in names if same_class(name, model.config.known_classes) is None]


def with_classes(model: FusionTrack, names: Sequence[str]) -> FusionTrack:
    """A copy with a score for each of these classes, which finds those that it knows as well as before.

    The first stage says what an object is, so a class without weights starts blank there. The decoder's scores say how
    well a box fits and whether a track holds, which carries over, so it starts from the mean of the others. One of
    COCO's is left to DETR, and once that ends, its detections start from DETR's scores.
    """
    config, own = model.config, list(model.config.classes)
    rows = [same_class(name, own) for name in names]
    new = new_classes(model, names)
    detr_only = tuple(name for name in names if name not in new and not same_class(name, config.learnt_classes))
    weights = model.state_dict()
    for key, tensor in weights.items():
        if ".classify." in key:
            start = from_detr = tensor.mean(0)
            if key.startswith("proposals."):
                start = from_detr = torch.full_like(start, math.log(PRIOR / (1 - PRIOR)) * key.endswith(".bias"))
            elif ".detection." in key:
                from_detr = torch.zeros_like(start)
            starts = [from_detr if name in detr_only else start for name in names]
            weights[key] = torch.stack(
                [tensor[own.index(row)] if row else blank for row, blank in zip(rows, starts, strict=True)]
            )
    copy = FusionTrack(msgspec.structs.replace(config, classes=tuple(names), detr_only=detr_only))
    copy.load_state_dict(weights)
    return copy.eval()
