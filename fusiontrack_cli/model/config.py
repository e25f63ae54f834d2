"""What defines a model. A config is stored inside each weights file."""

from typing import Annotated, Literal

import msgspec

from fusiontrack_cli.data.classes import COCO, same_class

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(gt=0)]

SLOTS = 3
"""Of a track query group. High, mid and low scores: fully exposed, slightly occluded and heavily occluded."""


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A typed, frozen set of values, in which a misspelt key is an error."""


class TrackingConfig(Config, frozen=True):
    """The settings that can change without training again. The θ are those of FusionTrack's Table 1."""

    size: Count = 672
    """How many pixels the encoder sees, as the long side of a 16:9 picture of that area."""
    rate: Positive | None = 4.0
    """How many frames a second the encoder sees while motion is predictable; None for all."""
    top_rate: Positive | None = 15.0
    """How far the rate rises when it is not; None to keep it fixed. A GPU always runs at this rate."""
    update_rate: Positive | None = None
    """About how many keyframes a second may update the tracklets, while nothing moves fast; None for all."""
    floor: Share = 0.2
    """IoU-aware proposals under this score are left out, so that the decoder's work follows the number of people."""
    new_track_threshold: Share = 0.38
    """θ_det: a detection above it may start a tracklet."""
    confirmation_threshold: Share = 0.55
    """A new tracklet above it is reported at once; the others wait until the track branch confirms them."""
    conf: Share = 0.45
    """θ_conf: a track above it is reported."""
    nms_iou: Share = 0.5
    """θ_IoU: a detection that overlaps a track by more starts no tracklet."""
    duplicate_iou: Share = 0.9
    """θ_NMS, for detections and for tracks."""
    newborn_iou: Share | None = None
    """In place of θ_NMS between detections that would start tracklets in the same frame."""
    match_threshold: Share = 0.3
    """The least probability at which a track is matched to an object."""
    max_lost: Positive = 4.0
    """Seconds without an update after which a tracklet ends."""
    reid: Positive | None = None
    """Seconds for which someone whose tracklet has ended may come back and get their ID again."""
    tentative_age: Positive | None = 0.5
    """A young tracklet ends sooner: after this many seconds for each time that it was matched."""
    max_tracks: Count = 4096
    """Hidden ones included. Past it, those that have been lost for longest end."""


class GroupConfig(Config, frozen=True):
    """TGFormer's track query group. The defaults are the paper's."""

    high: Share = 0.85
    mid: Share = 0.7
    low: Share = 0.5
    """τ_high, τ_mid and τ_low: the least score of each slot."""
    update: Share = 0.5
    """τ_update: an output under it leaves the group as it was."""
    memory_rate: Share = 0.01
    """The share of the long-term memory that each output replaces."""
    updater: bool = True
    """Without it, each slot holds the last output of its level as it was."""
    distinct: bool = False
    """Each slot keeps what was saved at its level. Without it, the updater rewrites all three, and they grow alike."""
    level_embedding: bool = False
    """Our addition: a learned vector for each slot, which tells the decoder what level of occlusion it stands for."""
    level_head: bool = False
    """Our addition: a head says how well each slot's level fits the target now, which weighs the slot's score.
    The level embedding is then added after the propagation, which would otherwise learn to drop it."""

    def __post_init__(self) -> None:
        if not self.high > self.mid > self.low:
            raise ValueError("the slots' thresholds must fall from `high` to `mid` to `low`")


class PredictorConfig(Config, frozen=True):
    """TGFormer's position predictor."""

    hidden: Count = 64
    first_frame: Annotated[int, msgspec.Meta(ge=2)] = 6
    """It forecasts once a track has been matched this many times. Until then the anchor is the last box."""


class ModelConfig(Config, frozen=True):
    """The architecture. A key that a weights file lacks takes its default here."""

    classes: tuple[str, ...] = ("person",)
    """Those that the heads score, and that are tracked unless others are asked for."""
    encoder: Literal["frozen", "deformable"] = "frozen"
    """A frozen COCO trunk under a neck, or the papers' ResNet-50 and deformable encoder."""
    decoder: Literal["joint", "shared"] = "joint"
    """FusionTrack's two branches over two-stage proposals, or MeMOTR's one decoder with learnable detect queries."""
    dab: bool = False
    """DAB-Deformable-DETR's layers to the letter: positions scaled by the query, and boxes refined in a sigmoid."""
    dim: Count = 128
    ffn_dim: Count = 256
    heads: Count = 4
    levels: Count = 3
    points: Count = 4
    layers: Count = 2
    encoder_layers: Count = 6
    """Of the deformable encoder."""
    head_layers: Count = 2
    fuser_layers: Count = 2
    queries: Count = 300

    # The papers' modules, each of which can be left out for an ablation.
    fuser: bool = True
    propagation: bool = True
    detection_to_track: bool = True
    group: GroupConfig | None = None
    """A track query group in place of the single track query."""
    predictor: PredictorConfig | None = None
    """An LSTM in place of the Kalman filter."""

    # Our additions. The paper presets have none of them.
    iou_aware: bool = True
    """Scores estimate the box's IoU with the truth, and proposals are trained one-to-many and pass through NMS."""
    pair_bias: bool = True
    """Learned features of each nearby track and object bias the self-attention between them."""
    assignment: bool = True
    """Each track is matched to at most one object, and refines its box from that object's."""
    reid_dim: int = 64
    """The length of an object's ReID embedding; 0 for none."""
    appearance_memory: bool = False
    """The fuser and the propagation decide what a tracklet remembers of its ReID embeddings, which a ResNet makes.
    Without it, they are a tiny network's, and are averaged at fixed rates."""
    timed_history: bool = False
    """A track's history spans seconds, whatever the frame rate. Without it, it spans a number of matches."""
    camera_motion: bool = True
    coco: bool = False
    """DETR's own decoder is a second source of proposals, and finds the COCO classes that are not among `classes`."""
    detr_only: tuple[str, ...] = ()
    """Those of `classes` that are left to DETR's decoder all the same."""

    tracking: TrackingConfig = TrackingConfig()

    @property
    def associates(self) -> bool:
        """The decoder has an association module. The papers leave identity to the self-attention alone."""
        return self.pair_bias or self.assignment

    @property
    def takes_given_boxes(self) -> bool:
        """A box that is refined in a sigmoid needs a picture to be a share of, and given boxes may have none."""
        return not self.dab

    @property
    def projects_values(self) -> bool:
        """Over the frozen encoder, projecting every cell's value would cost more than the rest of the decoder."""
        return self.encoder != "frozen"

    @property
    def steps_in_half_precision(self) -> bool:
        """On a GPU. Without that projection, the track branch is so small that casting costs more than it saves."""
        return self.projects_values

    @property
    def finds_coco(self) -> bool:
        """DETR's decoder reads the frozen trunk, and its objects are scored and adopted in our way."""
        return self.coco and self.encoder == "frozen" and self.iou_aware and self.takes_given_boxes

    @property
    def known_classes(self) -> tuple[str, ...]:
        """All that the model can find, by their numbers."""
        return self.classes + tuple(name for name in COCO if self.finds_coco and not same_class(name, self.classes))

    @property
    def learnt_classes(self) -> tuple[str, ...]:
        """Those that the detection branch finds."""
        return tuple(name for name in self.classes if name not in self.detr_only)

    def __post_init__(self) -> None:
        if not all(
            self.finds_coco and name in self.classes and same_class(name, list(COCO)) for name in self.detr_only
        ):
            raise ValueError("`detr_only` needs `coco`, and names classes of the model that COCO has too")
        levels, multiple = (3, 2) if self.encoder == "frozen" else (4, 32)
        if self.levels != levels:
            raise ValueError(f"the {self.encoder} encoder has {levels} levels")
        if self.dim % multiple or self.dim % self.heads:
            raise ValueError(f"`dim` must be a multiple of {multiple} and of `heads`")
        additions = self.iou_aware or self.associates or self.reid_dim
        if self.decoder == "shared" and (additions or self.fuser or not self.dab or self.layers < 2):
            raise ValueError(
                "the shared decoder needs `dab` and two layers or more, and goes without "
                "`fuser`, `iou_aware`, `pair_bias`, `assignment` and `reid_dim`"
            )
        if self.decoder == "shared" and self.group and self.group.level_head:
            raise ValueError("`group.level_head` needs the joint decoder")
