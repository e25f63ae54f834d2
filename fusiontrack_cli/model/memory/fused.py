"""What a tracklet remembers between frames, and how that becomes its next queries."""

from torch import Tensor, nn

from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.memory.fuser import QueryFuser
from fusiontrack_cli.model.memory.propagation import QueryPropagation


class FusedMemory(nn.Module):
    """FusionTrack's: one appearance feature, made by a fuser for each branch, and propagated into one query.

    A memory is (batch, tracks, length, dim), with a length of 1 here. In the methods, `queries` is
    (batch, tracks, layers + 1, dim), and `scores` and `lost` are (batch, tracks).
    """

    length = 1

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.detection_fuser = QueryFuser(config) if config.fuser else None
        self.track_fuser = QueryFuser(config) if config.fuser else None
        self.propagation = QueryPropagation(config) if config.propagation else None

    def begin(self, queries: Tensor, scores: Tensor) -> Tensor:
        """The memory of a newborn, from its object query."""
        return _fused(self.detection_fuser, queries, scores)

    def update(self, memory: Tensor, queries: Tensor, scores: Tensor) -> Tensor:
        """The memory after a frame. The old one is already in the input query."""
        return _fused(self.track_fuser, queries, scores)

    def recall(self, memory: Tensor, scores: Tensor, lost: Tensor) -> Tensor:
        """The track queries, (batch, tracks, slots, dim)."""
        return memory if self.propagation is None else self.propagation(memory[:, :, 0], scores, lost)[:, :, None]


def _fused(fuser: QueryFuser | None, queries: Tensor, scores: Tensor) -> Tensor:
    return queries[:, :, -1:] if fuser is None else fuser(queries, scores)[:, :, None]
