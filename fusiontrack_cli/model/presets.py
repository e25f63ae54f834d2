"""The models by name. `FusionTrack(PRESETS[name])` builds one with random weights."""

from msgspec.structs import replace

from fusiontrack_cli.model.config import GroupConfig, ModelConfig, PredictorConfig, TrackingConfig

_DAB_DEFORMABLE_DETR = ModelConfig(
    encoder="deformable",
    dab=True,
    dim=256,
    ffn_dim=2048,
    heads=8,
    levels=4,
    layers=6,
    queries=300,
    iou_aware=False,
    pair_bias=False,
    assignment=False,
    reid_dim=0,
    camera_motion=False,
)
# Every frame, at the area of 800×1333. A lost track lives for 30 frames of DanceTrack, as in MeMOTR.
_PLAIN_TRACKING = TrackingConfig(
    size=1377, rate=None, top_rate=None, confirmation_threshold=0, tentative_age=None, max_lost=1.5
)
_OURS = ModelConfig(
    coco=True,
    reid_dim=128,
    appearance_memory=True,
    timed_history=True,
    tracking=TrackingConfig(size=736, update_rate=6, conf=0.36, newborn_iou=0.5),
)

PRESETS = {
    "default": _OURS,
    # Our scores estimate IoU, so they run lower than the paper's.
    "tgformer": replace(
        _OURS,
        group=GroupConfig(
            high=0.72,
            mid=0.55,
            low=0.25,
            update=0.25,
            memory_rate=0.5,
            distinct=True,
            level_embedding=True,
            level_head=True,
        ),
        predictor=PredictorConfig(first_frame=2),
    ),
    "fusiontrack-paper": replace(
        _DAB_DEFORMABLE_DETR,
        tracking=replace(_PLAIN_TRACKING, new_track_threshold=0.6, conf=0.4, nms_iou=0.3, duplicate_iou=0.9),
    ),
    # The detect queries leave tracked objects alone, so nothing is suppressed by overlap.
    "tgformer-paper": replace(
        _DAB_DEFORMABLE_DETR,
        decoder="shared",
        head_layers=3,
        fuser=False,
        propagation=False,
        group=GroupConfig(distinct=True),
        predictor=PredictorConfig(),
        tracking=replace(_PLAIN_TRACKING, new_track_threshold=0.5, conf=0.5, nms_iou=1, duplicate_iou=1),
    ),
}

TUNINGS: dict[str, dict[str, float | None]] = {
    "accurate": {"rate": 15.0, "top_rate": 30.0},
    "fast": {"size": 416, "rate": 2.0, "top_rate": 4.0},
}
"""Shipped models that are the default's weights with other tracking settings."""
