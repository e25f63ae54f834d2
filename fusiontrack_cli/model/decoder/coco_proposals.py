"""DETR's objects as a second source of proposals, beside the dense head's.

DETR is strong on large and unusual views, and weak on small people and crowds, where the dense head is strong.
"""

import torch
from torch import Tensor, nn

from fusiontrack_cli.data.classes import COCO, same_class
from fusiontrack_cli.model.boxes import areas, intersection, non_maximum
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder.corroboration import Corroboration
from fusiontrack_cli.model.decoder.proposals import NMS_IOU, ObjectQueries
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.encoders.trunk.detr import DIM
from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.model.rows import pack, take

LEAST_PROBABILITY = 0.3
"""DETR's objects under it are neither proposals nor evidence."""
LEAST_SCORE = 0.1
"""Of an object that only DETR knows. As with any detector, a weak box may continue a track, and starts none."""
DUPLICATE_IOU, NESTED = 0.55, 0.9
"""Two such boxes of one class are on one object past this IoU, or with this share of one inside the other."""
ABSENT = -6.0
"""The logit of a proposal for the classes that DETR did not give it."""
RANK, LARGE = 0.8, 0.25
"""Where both sources propose one box, DETR's score counts by RANK, and by less under this share of the picture."""


class CocoProposals(nn.Module):
    numbers: Tensor
    """(80,), each COCO class's number among the model's known classes."""
    learnt: Tensor
    """(known classes,) bool: the detection branch has learnt this class. The others are DETR's alone."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.Linear(DIM, config.dim), nn.LayerNorm(config.dim))
        self.corroboration = Corroboration(config)
        known = config.known_classes
        numbers = [known.index(same_class(name, known)) for name in COCO]
        self.register_buffer("numbers", torch.tensor(numbers), persistent=False)
        self.register_buffer(
            "learnt", torch.tensor([name in config.learnt_classes for name in known]), persistent=False
        )

    def forward(self, features: FeaturePyramid, dense: ObjectQueries, count: int) -> ObjectQueries:
        """The best of the dense head's proposals and DETR's: at most `count`, each with its corroboration."""
        assert dense.logits is not None
        found, queries = self._found(features)
        scores, classes = dense.logits.sigmoid().max(-1)
        own = Detections(dense.valid & self.learnt[classes], scores, classes, dense.anchors, dense.anchors[..., :0])
        boxes = own.extended(found)
        from_detr = torch.cat([torch.zeros_like(own.valid), torch.ones_like(found.valid)], 1)
        extent = areas(features.normalised(found.xyxy)).sqrt()
        rank = torch.cat([scores, RANK * found.scores * (extent / LARGE).clamp(0.3, 1)], 1)
        valid = non_maximum(boxes.xyxy, rank, boxes.classes, boxes.valid & self.learnt[boxes.classes], NMS_IOU)
        index = pack(valid, count, rank)

        is_class = found.classes[..., None] == torch.arange(dense.logits.shape[2], device=index.device)
        logits = torch.cat([dense.logits, torch.where(is_class, found.scores.logit(1e-6)[..., None], ABSENT)], 1)
        queries = torch.cat([dense.queries, self.query(queries)], 1)
        query, logit, anchors = self.corroboration(boxes, from_detr, index, features.size)
        return ObjectQueries(take(queries, index) + query, anchors, take(logits, index) + logit, take(valid, index))

    def unlearnt(self, features: FeaturePyramid) -> Detections:
        """DETR's objects of the classes that the detection branch has not learnt, one box for each. No embeddings."""
        found, _ = self._found(features)
        valid = found.valid & (found.scores > LEAST_SCORE)
        valid = non_maximum(found.xyxy, found.scores, found.classes, valid, DUPLICATE_IOU)
        valid = valid & ~_nested(found.replace(valid=valid)) & ~self.learnt[found.classes]
        return found.replace(valid=valid).take(pack(valid, valid.shape[1]))

    def _found(self, features: FeaturePyramid) -> tuple[Detections, Tensor]:
        """DETR's likelier objects, in pixels and with the model's class numbers, and their queries."""
        assert features.coco is not None, "the encoder of a model with `coco` gives them"
        probabilities = features.coco.probabilities
        coco = features.coco.take(pack(probabilities > LEAST_PROBABILITY, probabilities.shape[1], probabilities))
        xyxy = coco.xyxy * features.size.repeat(1, 2)[:, None]
        valid = coco.probabilities > LEAST_PROBABILITY
        return Detections(valid, coco.scores, self.numbers[coco.classes], xyxy, xyxy[..., :0]), coco.queries


def _nested(boxes: Detections) -> Tensor:
    """(batch, n) bool: a surer box of the same class holds this one, or lies inside it."""
    first, second = boxes.xyxy[:, :, None], boxes.xyxy[:, None]
    nested = intersection(first, second) > NESTED * torch.minimum(areas(first), areas(second))
    surer = boxes.valid[:, None] & (boxes.scores[:, None] > boxes.scores[:, :, None])
    return (nested & surer & (boxes.classes[:, None] == boxes.classes[:, :, None])).any(2)
