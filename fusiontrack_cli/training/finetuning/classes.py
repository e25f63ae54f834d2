"""Giving a trained model the user's classes."""

import math
from collections.abc import Sequence

import msgspec
import torch

from fusiontrack_cli.evaluation.metrics import same_class
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.proposals import FLOOR

PRIOR = FLOOR / 2
"""A new class's score in every cell. It proposes nothing yet, and a few updates lift its objects over the floor."""


def new_classes(model: FusionTrack, names: Sequence[str]) -> list[str]:
    return [name for name in names if same_class(name, model.config.classes) is None]


def with_classes(model: FusionTrack, names: Sequence[str]) -> FusionTrack:
    """A copy with a score for each of these classes. Those that it knows keep their weights.

    The first stage says what an object is, so a new class starts blank there. The decoder's scores say how well a
    box fits and whether a track holds, which carries over, so it starts from the mean of the known classes.
    """
    known = list(model.config.classes)
    rows = [same_class(name, known) for name in names]
    weights = model.state_dict()
    for key, tensor in weights.items():
        if ".classify." in key:
            start = tensor.mean(0)
            if key.startswith("proposals."):
                start = torch.full_like(start, math.log(PRIOR / (1 - PRIOR)) if key.endswith(".bias") else 0)
            weights[key] = torch.stack([start if row is None else tensor[known.index(row)] for row in rows])
    copy = FusionTrack(msgspec.structs.replace(model.config, classes=tuple(names)))
    copy.load_state_dict(weights)
    return copy.eval()
