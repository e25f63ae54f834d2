"""Track query propagation (FusionTrack, section 3.6)."""

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.layers import mlp, score_embedding

TIME_BINS = 16


class QueryPropagation(nn.Module):
    edges: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.score_embedding = score_embedding(config.dim)
        # The paper counts frames. Bins of seconds mean the same at every frame rate.
        self.register_buffer("edges", torch.logspace(-1.6, 0.6, TIME_BINS - 1), persistent=False)
        self.time_embedding = nn.Embedding(TIME_BINS, config.dim)
        nn.init.normal_(self.time_embedding.weight, std=0.1)
        self.layers = mlp(3 * config.dim, config.dim, config.dim)

    def forward(self, appearance: Tensor, scores: Tensor, lost: Tensor) -> Tensor:
        """The next frame's track queries.

        appearance, returns: (batch, tracks, dim)
        scores, lost:        (batch, tracks): the score at the last update, and the seconds since
        """
        time = self.time_embedding(torch.bucketize(lost, self.edges))
        return self.layers(torch.cat([appearance, self.score_embedding(scores), time], -1))
