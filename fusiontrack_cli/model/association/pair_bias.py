"""Learned features of nearby track–object pairs, which bias the shared self-attention."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.association import pair_features
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.layers import MASKED, mlp
from fusiontrack_cli.model.queries import Objects, Observation, TrackQueries
from fusiontrack_cli.model.rows import take

PAIR_DIM = 64
BLOCKS_PER_LAYER = 2


@dataclass(frozen=True)
class Pairs:
    """neighbours, valid: (batch, tracks, k), indices of objects;  states: (batch, tracks, k, PAIR_DIM)"""

    neighbours: Tensor
    valid: Tensor
    states: Tensor

    def of(self, matches: Tensor) -> Tensor:
        """The state of each track's pair with the object that it matched, or zero: (batch, tracks, PAIR_DIM)."""
        return (self.states * ((self.neighbours == matches[..., None]) & self.valid)[..., None]).sum(2)


class PairEmbedding(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.tracks = mlp(pair_features.TRACK_FEATURES, 2 * config.dim, config.dim)
        self.track_to_pair = nn.Linear(config.dim, 2 * PAIR_DIM)
        self.objects = mlp(pair_features.OBJECT_FEATURES, PAIR_DIM, 2 * PAIR_DIM)
        self.pairs = nn.Linear(pair_features.PAIR_FEATURES, 2 * PAIR_DIM)
        self.output = nn.Sequential(nn.ReLU(), nn.Linear(2 * PAIR_DIM, PAIR_DIM))

    def forward(self, observation: Observation, tracks: TrackQueries, possible: Tensor) -> tuple[Pairs, Tensor]:
        """The pairs, and a summary (batch, tracks, dim) of each track's own history for its query."""
        measured = pair_features.measure(observation, tracks, possible)
        summary = self.tracks(measured.tracks)
        objects = take(self.objects(measured.objects), measured.neighbours)
        states = self.output(self.pairs(measured.pairs) + self.track_to_pair(summary)[:, :, None] + objects)
        return Pairs(measured.neighbours, measured.valid, states), summary


class CompetitionBlock(nn.Module):
    """Tells each pair about its rivals: the same track's other objects, and the same object's other tracks."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(PAIR_DIM)
        self.own, self.row, self.column = (nn.Linear(PAIR_DIM, 2 * PAIR_DIM) for _ in range(3))
        self.output = nn.Sequential(nn.ReLU(), nn.Linear(2 * PAIR_DIM, PAIR_DIM))

    def forward(self, pairs: Pairs, objects: int) -> Pairs:
        states = self.norm(pairs.states)
        present = states.relu() * pairs.valid[..., None]
        index = pairs.neighbours.flatten(1)[..., None].expand(-1, -1, PAIR_DIM)
        columns = present.new_zeros(len(states), objects, PAIR_DIM).scatter_reduce(
            1, index, present.flatten(1, 2), "amax"
        )
        rivals = self.row(present.amax(2))[:, :, None] + take(self.column(columns), pairs.neighbours)
        return replace(pairs, states=pairs.states + self.output(self.own(states) + rivals))


class PairBias(nn.Module):
    """One decoder layer's update of the pairs, and the bias that it reads from them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.queries = nn.Linear(config.dim, PAIR_DIM)
        self.anchors = nn.Linear(pair_features.OFFSET_FEATURES, PAIR_DIM)
        self.blocks = nn.ModuleList(CompetitionBlock() for _ in range(BLOCKS_PER_LAYER))
        self.bias = nn.Linear(PAIR_DIM, config.heads)

    def forward(self, pairs: Pairs, objects: Objects, queries: Tensor, anchors: Tensor) -> tuple[Pairs, Tensor]:
        """Update the pairs with this layer's track queries and anchors.

        queries: (batch, tracks, dim);  anchors: (batch, tracks, 4)
        returns: the pairs, and a bias (batch, heads, tracks, objects) that masks all other objects
        """
        count = objects.valid.shape[1]
        moved = pair_features.offsets(take(objects.xyxy, pairs.neighbours), anchors[:, :, None])
        pairs = replace(pairs, states=pairs.states + self.queries(queries)[:, :, None] + self.anchors(moved))
        for block in self.blocks:
            pairs = block(pairs, count)
        near = self.bias(pairs.states).float().masked_fill(~pairs.valid[..., None], MASKED).permute(0, 3, 1, 2)
        everywhere = torch.full((*near.shape[:-1], count), MASKED, device=near.device)
        return pairs, everywhere.scatter(3, pairs.neighbours[:, None].expand_as(near), near)
