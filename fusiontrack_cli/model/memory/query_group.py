"""The track query group and its updater (TGFormer, equations 1 to 3)."""

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.config import GroupConfig, ModelConfig
from fusiontrack_cli.model.layers import mlp
from fusiontrack_cli.model.memory.fused import FusedMemory
from fusiontrack_cli.model.rows import choose

SLOTS = 3
"""High, mid and low scores: fully exposed, slightly occluded and heavily occluded."""


class GroupUpdater(nn.Module):
    """The short-term memory aggregator, occlusion-aware memory attention, and the long-term residual (Figure 3)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.aggregator = nn.Sequential(mlp(2 * config.dim, 2 * config.dim, config.dim), nn.LayerNorm(config.dim))
        self.attention = nn.MultiheadAttention(config.dim, config.heads, batch_first=True)
        # Queries start close to the long-term memory, which a trained decoder can already read.
        nn.init.normal_(self.attention.out_proj.weight, std=0.2 / config.dim**0.5)

    def forward(self, output: Tensor, group: Tensor, long_term: Tensor) -> Tensor:
        """output, long_term: (batch, tracks, 1, dim);  group, returns: (batch, tracks, SLOTS, dim)"""
        short_term = self.aggregator(torch.cat([output.expand_as(group), group], -1)).flatten(0, 1)
        attended, _ = self.attention(short_term, short_term, short_term, need_weights=False)
        return attended.view_as(group) + long_term


class GroupMemory(FusedMemory):
    """TGFormer's: a query for each level of occlusion, then the long-term memory.

    The output embedding O is the decoder's last query, or the fuser's output where there is one.
    """

    length = SLOTS + 1
    floors: Tensor
    levels: Tensor

    def __init__(self, config: ModelConfig, group: GroupConfig) -> None:
        super().__init__(config)
        self.group = group
        self.updater = GroupUpdater(config) if group.updater else None
        self.level_embedding = nn.Parameter(0.5 * torch.randn(SLOTS, config.dim)) if group.level_embedding else None
        self.register_buffer("floors", torch.tensor([group.high, group.mid, group.low]), persistent=False)
        self.register_buffer("levels", torch.arange(SLOTS), persistent=False)

    def level(self, scores: Tensor) -> Tensor:
        """Each score's slot: 0 for high, 1 for mid, 2 for low, and SLOTS for one under τ_low."""
        return (scores[..., None] < self.floors).sum(-1)

    def begin(self, queries: Tensor, scores: Tensor) -> Tensor:
        """A newborn fills the slot of its score, and the others start at zero."""
        output = super().begin(queries, scores)
        group = output * (self.level(scores).clamp(max=SLOTS - 1)[..., None] == self.levels)[..., None]
        return self._renewed(output, group, output)

    def update(self, memory: Tensor, queries: Tensor, scores: Tensor) -> Tensor:
        """The output takes the slot of its score, and the updater renews all three. Under τ_update nothing changes."""
        output = super().update(memory, queries, scores)
        group, long_term = memory.split(SLOTS, 2)
        group = torch.where((self.level(scores)[..., None] == self.levels)[..., None], output, group)
        long_term = torch.lerp(long_term, output, self.group.memory_rate)
        return choose(scores >= self.group.update, self._renewed(output, group, long_term), memory)

    def recall(self, memory: Tensor, scores: Tensor, lost: Tensor) -> Tensor:
        group = memory[:, :, :SLOTS]
        if self.level_embedding is not None:
            group = group + self.level_embedding
        if self.propagation is None:
            return group
        return self.propagation(group, *(tensor[..., None].repeat(1, 1, SLOTS) for tensor in (scores, lost)))

    def _renewed(self, output: Tensor, group: Tensor, long_term: Tensor) -> Tensor:
        return torch.cat([group if self.updater is None else self.updater(output, group, long_term), long_term], 2)
