"""Association, our addition to the track branch: it steers each track's attention, and matches it to one object."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.association.assignment import AffinityHead
from fusiontrack_cli.model.association.pair_bias import PAIR_DIM, PairBias, PairEmbedding, Pairs
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.queries import Affinity, Objects, Observation, TrackQueries
from fusiontrack_cli.model.rows import choose, take

Matcher = Callable[[Affinity], Tensor]
"""Decides which object each track matches: (batch, tracks), -1 for none."""


class Handover(nn.Module):
    """Hands a track the object that it matched: its query, and its box to refine from."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.object = nn.Linear(config.dim, config.dim)
        self.pair = nn.Linear(PAIR_DIM, config.dim) if config.pair_bias else None
        self.trust = nn.Linear(config.dim, 4)
        nn.init.zeros_(self.trust.weight)
        nn.init.constant_(self.trust.bias, 2.0)

    def forward(self, matches: Tensor, objects: Objects, pairs: Pairs | None) -> Tensor:
        """What is added to each track's query: (batch, tracks, dim), zero for one that matched nothing."""
        message = self.object(take(objects.queries[:, :, -1], matches.clamp(min=0)))
        if self.pair is not None and pairs is not None:
            message = message + self.pair(pairs.of(matches))
        return message * (matches >= 0)[..., None]

    def blend(self, queries: Tensor, predicted: Tensor, matched: Tensor) -> Tensor:
        """Weigh the matched box against the track's own prediction, edge by edge. Both are (batch, n, 4)."""
        blended = torch.lerp(predicted, matched, self.trust(queries).float().sigmoid())
        return choose((blended[..., 2:] > blended[..., :2]).all(-1), blended, matched)


class Association(nn.Module):
    """The weights, which `FrameAssociation` runs. The lists have one module for each decoder layer."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.pair_embedding = PairEmbedding(config) if config.pair_bias else None
        self.pair_biases = nn.ModuleList(PairBias(config) for _ in range(config.layers) if config.pair_bias)
        self.affinity_heads = nn.ModuleList(AffinityHead(config) for _ in range(config.layers))
        self.handover = Handover(config) if config.assignment else None


class FrameAssociation:
    """One frame's association, as the track branch goes through its layers. `n` is tracks × slots.

    affinities, matches: what it has found so far, as in `TrackOutputs`
    """

    def __init__(self, weights: Association, observation: Observation, tracks: TrackQueries, match: Matcher) -> None:
        self._weights, self._observation, self._tracks, self._match = weights, observation, tracks, match
        self._possible = tracks.may_be(observation.objects)
        self._pairs: Pairs | None = None
        self.affinities: list[Affinity] = []
        self.matches: Tensor | None = None

    def begin(self, queries: Tensor) -> Tensor:
        """Pair each track with its nearest objects, and add a summary of its history to `queries`, (batch, n, dim)."""
        if self._weights.pair_embedding is None:
            return queries
        self._pairs, summary = self._weights.pair_embedding(self._observation, self._tracks, self._possible)
        return queries + self._tracks.each_slot(summary)

    def bias(self, depth: int, logits: Tensor, queries: Tensor, anchors: Tensor) -> Tensor:
        """Bias a layer's attention to the objects, (batch, heads, n, objects), and read the affinities from it."""
        queries, anchors = self._each_track(queries), self._each_track(anchors)
        if self._pairs is not None:
            pair_bias = self._weights.pair_biases[depth]
            self._pairs, bias = pair_bias(self._pairs, self._observation.objects, queries, anchors)
            logits = logits + self._tracks.each_slot(bias, 2)
        head = self._weights.affinity_heads[depth]
        self.affinities.append(head(self._each_track(logits.mean(1)), queries, self._possible))
        return logits

    def hand_over(
        self, branch: Callable[[Tensor, Tensor], Tensor], queries: Tensor, anchors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Match by the latest affinities, and run the layer's `branch` on the matched objects' queries and boxes.

        queries: (batch, n, dim);  anchors: (batch, n, 4);  returns: both, after the branch
        """
        handover, objects, each_slot = self._weights.handover, self._observation.objects, self._tracks.each_slot
        if handover is None:
            return branch(queries, anchors), anchors
        self.matches = matches = self._match(self.affinities[-1])
        boxes = choose(each_slot(matches >= 0), each_slot(take(objects.xyxy, matches.clamp(min=0))), anchors)
        queries = branch(queries + each_slot(handover(matches, objects, self._pairs)), boxes)
        return queries, handover.blend(queries, anchors, boxes)

    def _each_track(self, tensor: Tensor) -> Tensor:
        """The mean over each track's slots."""
        return tensor if self._tracks.queries.shape[2] == 1 else self._tracks.grouped(tensor).mean(2)
