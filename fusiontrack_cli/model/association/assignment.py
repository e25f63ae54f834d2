"""Reading identity from the track-to-object block of the self-attention."""

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.layers import MASKED
from fusiontrack_cli.model.queries import Affinity

ROUNDS = 3


class AffinityHead(nn.Module):
    """Normalises the block along its rows and its columns, each with a slot for "none"."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.no_object = nn.Linear(config.dim, 1)
        self.no_track = nn.Parameter(torch.zeros(1))

    def forward(self, logits: Tensor, queries: Tensor, possible: Tensor) -> Affinity:
        """logits, possible: (batch, tracks, objects), the mean over heads;  queries: (batch, tracks, dim)"""
        logits = logits.masked_fill(~possible, MASKED)
        rows = torch.cat([logits, self.no_object(queries).float()], 2)
        columns = torch.cat([logits, self.no_track.expand(len(logits), 1, logits.shape[2])], 1)
        return Affinity(rows.log_softmax(2), columns.log_softmax(1))


def assign(weights: Tensor, least: float) -> Tensor:
    """Give each row at most one column, and each column at most one row, the heaviest pairs first.

    Pairs that prefer each other are matched in rounds, which needs no wait for the device.

    weights: (batch, rows, columns), not negative
    returns: (batch, rows), a column whose weight is above `least`, or -1
    """
    rows = torch.arange(weights.shape[1], device=weights.device)
    chosen = torch.full(weights.shape[:2], -1, device=weights.device)
    for _ in range(ROUNDS):
        weight, column = weights.max(2)
        mutual = (weights.argmax(1).gather(1, column) == rows) & (weight > least)
        chosen = torch.where(mutual, column, chosen)
        weights = weights * (~mutual[..., None] & ~taken(chosen, weights.shape[2])[:, None])
    return chosen


def taken(chosen: Tensor, columns: int) -> Tensor:
    """Which columns were given to a row: (batch, rows) gives (batch, columns) bool."""
    return chosen.new_zeros(len(chosen), columns + 1, dtype=torch.bool).scatter(1, chosen + 1, True)[:, 1:]
