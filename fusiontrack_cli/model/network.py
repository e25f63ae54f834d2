"""All the learned parts of a tracker. `tracking.step` runs them over a frame."""

from dataclasses import dataclass

from torch import Tensor, nn

from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder import JointDecoder
from fusiontrack_cli.model.deformable_encoder import DeformableEncoder
from fusiontrack_cli.model.encoder import FrozenEncoder
from fusiontrack_cli.model.heads import Prediction
from fusiontrack_cli.model.kalman import KalmanFilter
from fusiontrack_cli.model.memory import FusedMemory
from fusiontrack_cli.model.position_predictor import PositionPredictor
from fusiontrack_cli.model.proposals import LearnedQueries, Proposals
from fusiontrack_cli.model.pyramid import FeaturePyramid
from fusiontrack_cli.model.queries import Objects
from fusiontrack_cli.model.query_group import GroupMemory
from fusiontrack_cli.model.shared_decoder import SharedDecoder
from fusiontrack_cli.model.signature import Signature


@dataclass(frozen=True)
class Detected:
    """The detection branch's output, with the predictions of the first stage and of each layer for the losses."""

    objects: Objects
    dense: Prediction | None
    layers: list[Prediction]


class FusionTrack(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = FrozenEncoder(config) if config.encoder == "frozen" else DeformableEncoder(config)
        self.proposals = Proposals(config) if config.decoder == "joint" else LearnedQueries(config)
        self.decoder = JointDecoder(config) if config.decoder == "joint" else SharedDecoder(config)
        self.signature = Signature(config) if config.signature_dim else None
        self.memory = FusedMemory(config) if config.group is None else GroupMemory(config, config.group)
        self.motion = KalmanFilter() if config.predictor is None else PositionPredictor(config.predictor)

    def detect(self, features: FeaturePyramid, whole_body: Tensor | None = None, count: int | None = None) -> Detected:
        """Find at most `count` objects. whole_body: (batch,) bool, which kind of box to give; None for whole bodies."""
        if isinstance(self.proposals, LearnedQueries):
            dense, proposed = None, self.proposals(features)
        else:
            dense = self.proposals(features, whole_body)
            proposed = self.proposals.select(features, dense, count or self.config.queries)
        objects, layers = self.decoder.detect(features, proposed, whole_body)
        return Detected(objects, dense, layers)

    def describe(self, images: Tensor, size: Tensor, xyxy: Tensor, features: FeaturePyramid | None) -> Tensor:
        """The signatures (batch, n, signature_dim) of boxes (batch, n, 4) in pictures of `size` (batch, 2)."""
        if self.signature is None:
            return xyxy[..., :0]
        return self.signature(images, xyxy / size.repeat(1, 2)[:, None], features.finest() if features else None)
