"""The joint track–detection decoder (FusionTrack, section 3.3)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.association.assignment import Identity
from fusiontrack_cli.model.association.pair_bias import PAIR_DIM, PairBias, PairEmbedding, Pairs
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder.attention import SelfAttention
from fusiontrack_cli.model.decoder.branch import AnchorEmbedding, Branch
from fusiontrack_cli.model.decoder.heads import Prediction
from fusiontrack_cli.model.decoder.proposals import ObjectQueries
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.layers import MASKED, score_embedding
from fusiontrack_cli.model.queries import Affinity, Detections, Followed, Objects, Observation, TrackQueries
from fusiontrack_cli.model.rows import choose, take

Settle = Callable[[Affinity], Tensor]
"""Decides which object each track claims: (batch, tracks), -1 for none."""


class DecoderLayer(nn.Module):
    """Shared self-attention, then a branch for each kind of query (Figure 3)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.detection = Branch(config)
        self.tracking = Branch(config) if config.decoder == "joint" else None
        self.pair_bias = PairBias(config) if config.pair_bias else None
        self.identity = Identity(config) if config.pair_bias or config.assignment else None


class Claim(nn.Module):
    """Hands a track the object that it claimed: its query, and its box to refine from."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.object = nn.Linear(config.dim, config.dim)
        self.pair = nn.Linear(PAIR_DIM, config.dim) if config.pair_bias else None
        self.trust = nn.Linear(config.dim, 4)
        nn.init.zeros_(self.trust.weight)
        nn.init.constant_(self.trust.bias, 2.0)

    def forward(self, claims: Tensor, objects: Objects, pairs: Pairs | None) -> Tensor:
        """What is added to each track's query: (batch, tracks, dim), zero for one that claimed nothing."""
        message = self.object(take(objects.queries[:, :, -1], claims.clamp(min=0)))
        if self.pair is not None and pairs is not None:
            message = message + self.pair(pairs.of(claims))
        return message * (claims >= 0)[..., None]

    def blend(self, queries: Tensor, predicted: Tensor, claimed: Tensor) -> Tensor:
        """Weigh the claimed box against the track's own prediction, edge by edge. Both are (batch, n, 4)."""
        blended = torch.lerp(predicted, claimed, self.trust(queries).float().sigmoid())
        return choose((blended[..., 2:] > blended[..., :2]).all(-1), blended, claimed)


class JointDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.anchor_embedding = AnchorEmbedding(config)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.layers))
        self.given_query = None if config.dab else nn.Sequential(score_embedding(config.dim), nn.LayerNorm(config.dim))
        self.pair_embedding = PairEmbedding(config) if config.pair_bias else None
        self.claim = Claim(config) if config.assignment else None

    def detect(
        self, features: FeaturePyramid, proposed: ObjectQueries, whole_body: Tensor | None = None
    ) -> tuple[Objects, list[Prediction]]:
        """The detection branch: the objects, without signatures, and each layer's prediction."""
        return self._decode(features, proposed, self._detecting_layers(), whole_body)

    def _decode(
        self, features: FeaturePyramid, proposed: ObjectQueries, layers: list[DecoderLayer], whole_body: Tensor | None
    ) -> tuple[Objects, list[Prediction]]:
        queries, anchors = [proposed.queries], proposed.anchors
        keys, values, predictions = [], [], []
        for layer in layers:
            positions = self.anchor_embedding(anchors, features, None if layer is self.layers[0] else queries[-1])
            asking, key, value = layer.self_attention.project(queries[-1], positions)
            logits = layer.self_attention.logits(asking, key).masked_fill(~proposed.valid[:, None, None], MASKED)
            attended = layer.self_attention(queries[-1], logits, value)
            queries.append(layer.detection(attended, positions, anchors, features))
            prediction = layer.detection.predict(queries[-1], anchors, features.size, whole_body)
            if self.config.iou_aware and proposed.logits is not None:
                prediction = prediction.replace(logits=prediction.logits + proposed.logits)
            anchors = prediction.xyxy.detach()
            keys.append(key)
            values.append(value)
            predictions.append(prediction)
        scores, classes = predictions[-1].logits.detach().sigmoid().max(-1)
        stacks = (torch.stack(tensors, 2).float() for tensors in (queries, keys, values))
        signatures = scores.new_zeros(*scores.shape, self.config.signature_dim)
        return Objects(proposed.valid, scores, classes, anchors, signatures, *stacks), predictions

    def adopt(self, given: Detections) -> Objects:
        """Object queries whose anchors are another detector's boxes. The boxes and scores stay as they are given."""
        if self.given_query is None:
            raise InputError(
                "The papers' models follow only what they detect. Use the default model for given detections."
            )
        query = self.given_query(given.scores)
        _, keys, values = zip(*(layer.self_attention.project(query, None) for layer in self._layers()), strict=True)
        stacks = (torch.stack(list(tensors), 2).float() for tensors in ([query] * (len(keys) + 1), keys, values))
        return Objects(given.valid, given.scores, given.classes, given.xyxy, given.signatures, *stacks)

    def follow(self, observation: Observation, tracks: TrackQueries, settle: Settle) -> Followed:
        """The track branch. Its queries attend to the objects' and to each other; the last layer makes the claims."""
        objects, features = observation.objects, observation.features
        count, slots = tracks.queries.shape[1:3]

        def each_slot(tensor: Tensor, dim: int = 1) -> Tensor:
            return tensor if slots == 1 else tensor.repeat_interleave(slots, dim)

        def each_track(tensor: Tensor) -> Tensor:
            return tensor if slots == 1 else tensor.unflatten(1, (count, slots)).mean(2)

        current, anchors = tracks.queries.flatten(1, 2), each_slot(tracks.anchors)
        queries, pairs, claims = [current], None, None
        possible, learnt = tracks.may_be(objects), each_slot(tracks.learnt)[..., None]
        if self.pair_embedding is not None:
            pairs, summary = self.pair_embedding(observation, tracks, possible)
            current = current + each_slot(summary)
        hidden = ~torch.cat([objects.valid & self.config.detection_to_track, each_slot(tracks.valid)], 1)[:, None, None]

        predictions, affinities = [], []
        for depth, layer in enumerate(self._layers()):
            assert layer.tracking is not None
            positions = self.anchor_embedding(anchors, features, current if depth else None)
            positions = None if positions is None else positions * learnt
            asking, keys, values = layer.self_attention.project(current, positions)
            to_objects = layer.self_attention.logits(asking, objects.keys[:, :, depth].to(asking.dtype))
            if layer.pair_bias is not None and pairs is not None:
                pairs, bias = layer.pair_bias(pairs, objects, each_track(current), each_track(anchors))
                to_objects = to_objects + each_slot(bias, 2)
            logits = torch.cat([to_objects, layer.self_attention.logits(asking, keys)], 3).masked_fill(hidden, MASKED)
            if layer.identity is not None:
                affinities.append(layer.identity(each_track(to_objects.mean(1)), each_track(current), possible))
            current = layer.self_attention(current, logits, torch.cat([objects.values[:, :, depth], values], 1))

            if self.claim is not None and layer is self.layers[-1]:
                claims = settle(affinities[-1])
                claimed = choose(each_slot(claims >= 0), each_slot(take(objects.xyxy, claims.clamp(min=0))), anchors)
                current = layer.tracking(
                    current + each_slot(self.claim(claims, objects, pairs)), positions, claimed, features, learnt
                )
                anchors = self.claim.blend(current, anchors, claimed)
            else:
                current = layer.tracking(current, positions, anchors, features, learnt)
            prediction = layer.tracking.predict(current, anchors, observation.size)
            anchors = prediction.xyxy.detach()
            queries.append(current)
            predictions.append(prediction.map(lambda tensor: tensor.unflatten(1, (count, slots))))
        return Followed(torch.stack(queries, 2).float().unflatten(1, (count, slots)), predictions, affinities, claims)

    def _detecting_layers(self) -> list[DecoderLayer]:
        return self._layers()

    def _layers(self) -> list[DecoderLayer]:
        return [layer for layer in self.layers if isinstance(layer, DecoderLayer)]
