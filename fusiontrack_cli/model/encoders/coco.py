"""What DETR's own decoder finds: COCO's 80 classes, with no training of ours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusiontrack_cli.model.boxes import to_xyxy
from fusiontrack_cli.model.rows import Rows

TOP, SLOPE, MIDDLE = 0.9, 0.9, 2.0
"""DETR's probabilities bunch near 1. This curve of their logits spreads them over the range of our own scores."""


@dataclass(frozen=True)
class CocoObjects(Rows):
    """DETR's 100 queries, most of which hold nothing.

    probabilities: (batch, 100), of each one's likeliest class
    classes:       (batch, 100), that class's place among the 80
    xyxy:          (batch, 100, 4), as shares of the picture
    queries:       (batch, 100, 256)
    """

    probabilities: Tensor
    classes: Tensor
    xyxy: Tensor
    queries: Tensor

    @staticmethod
    def of(outputs: list[Tensor], categories: Tensor) -> "CocoObjects":
        """outputs: as `DetrDecoder.forward` gives them;  categories: (80,), each class's column of the logits"""
        logits, cxcywh, queries = (output.float() for output in outputs)
        probabilities, classes = logits.softmax(-1).index_select(-1, categories).max(-1)
        return CocoObjects(probabilities, classes, to_xyxy(cxcywh.sigmoid()), queries)

    @property
    def scores(self) -> Tensor:
        return TOP * torch.sigmoid(SLOPE * (self.probabilities.logit(1e-6) - MIDDLE))
