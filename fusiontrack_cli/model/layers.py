"""Small building blocks."""

import itertools
import math

import torch
from torch import Tensor, nn

MASKED = -1e4
"""A logit that softmax turns into zero. It is finite, so a row with nothing to attend to gives no NaN."""


def mlp(*dims: int, zeroed: bool = False) -> nn.Sequential:
    """Linear layers with ReLU between them. A zeroed one starts by giving zeros."""
    linears = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(dims)]
    if zeroed:
        nn.init.zeros_(linears[-1].weight)
        nn.init.zeros_(linears[-1].bias)
    return nn.Sequential(*[module for linear in linears for module in (linear, nn.ReLU())][:-1])


class SineEmbedding(nn.Module):
    """Values in [0, 1] as interleaved sines and cosines: (...) to (..., dim)."""

    frequencies: Tensor
    phases: Tensor

    def __init__(self, dim: int, temperature: float = 10_000, scale: float = 2 * math.pi) -> None:
        super().__init__()
        index = torch.arange(dim)
        self.register_buffer("frequencies", scale / temperature ** (2 * (index // 2) / dim), persistent=False)
        self.register_buffer("phases", index % 2 * math.pi / 2, persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.phases, values[..., None], self.frequencies).sin()


def score_embedding(dim: int) -> nn.Sequential:
    """A sinusoidal embedding and one layer (FusionTrack, section 3.4): (...) to (..., dim)."""
    return nn.Sequential(SineEmbedding(dim), nn.Linear(dim, dim))
