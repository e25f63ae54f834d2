"""Tiny models of each preset, and hand-made frames for them."""

import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torch.nn import functional as F

from fusiontrack_cli.data.classes import COCO
from fusiontrack_cli.model.encoders import deformable, frozen
from fusiontrack_cli.model.encoders.trunk import CHANNELS, STRIDES
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.presets import PRESETS
from fusiontrack_cli.model.queries import Objects, Observation
from fusiontrack_cli.tracking.camera import at_rest


def pooled(images, channels):
    """Stands in for a trunk: the picture at each stride, with its colours repeated."""
    maps = (F.avg_pool2d(images, stride) for stride in STRIDES)
    return [level.repeat(1, count // 3 + 1, 1, 1)[:, :count] for level, count in zip(maps, channels, strict=True)]


def detr_finds(*objects):
    """Stands in for DETR's decoder. objects: each a class's name, its probability, and cxcywh as shares"""
    logits, boxes = torch.full((100, 92), -30.0), torch.zeros(100, 4)
    logits[:, -1] = 0
    for index, (name, probability, cxcywh) in enumerate(objects):
        logits[index, COCO[name]], boxes[index] = torch.tensor(probability).logit(), torch.tensor(cxcywh).logit()
    return lambda grids: [tensor.expand(len(grids), -1, -1) for tensor in (logits, boxes, torch.ones(100, 256))]


@pytest.fixture
def detr(monkeypatch, tiny):
    """Sets what DETR's decoder finds, for models that have not run yet."""
    return lambda *objects: monkeypatch.setattr(frozen, "load_decoder", lambda _: detr_finds(*objects))


class SmallResNet(nn.Module):
    channels = (6, 6, 6)

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 3, 1)

    def forward(self, images):
        return pooled(self.conv1(images), self.channels)

    def fold_batch_norm(self):
        pass


@pytest.fixture
def tiny(monkeypatch):
    """Shrinks a config, and puts small stand-ins in place of both ResNets."""
    monkeypatch.setattr(deformable, "ResNet50", SmallResNet)
    monkeypatch.setattr(frozen, "load_trunk", lambda _: lambda x: pooled(x.permute(0, 3, 1, 2) / 255, CHANNELS))
    nothing = detr_finds()
    monkeypatch.setattr(frozen, "load_decoder", lambda _: nothing)
    small = {"dim": 64, "ffn_dim": 32, "heads": 4, "layers": 2, "encoder_layers": 1, "queries": 10}
    return lambda config, **changes: replace(config, **small | changes)


@pytest.fixture
def build(tiny):
    """A tiny model of a preset in which no weight is zero, so that every path has an effect."""

    def build(preset="default", **changes):
        torch.manual_seed(0)
        model = FusionTrack(tiny(PRESETS[preset], **changes)).eval().requires_grad_(False)
        for name, parameter in model.named_parameters():
            parameter.add_(0.03 * torch.randn_like(parameter))
            if name.endswith("classify.bias"):
                parameter.zero_()
        return model

    return build


@pytest.fixture
def see():
    """A model's observation of a random picture."""

    def see(model, seed=0):
        images = torch.randint(256, (1, 64, 96, 3), generator=torch.Generator().manual_seed(seed)).byte()
        size, elapsed = torch.tensor([[96.0, 64.0]]), torch.tensor([0.1])
        with torch.no_grad():
            features = model.encoder(images, size)
            objects = model.detect(features).objects
        return Observation(objects, features, size, elapsed, at_rest(1, size.device), elapsed < 0)

    return see


@pytest.fixture
def objects_at():
    """Objects with these boxes and scores, and random queries."""

    def objects_at(model, xyxy, scores, classes=None):
        config, scores = model.config, torch.as_tensor(scores).float()[None]
        classes = torch.zeros_like(scores).long() if classes is None else torch.as_tensor(classes)[None]
        queries = torch.randn(*scores.shape, config.layers + 1, config.dim)
        embeddings, xyxy = torch.zeros(*scores.shape, config.reid_dim), torch.as_tensor(xyxy).float()[None]
        return Objects(scores >= 0, scores, classes, xyxy, embeddings, queries, queries[:, :, 1:], queries[:, :, :-1])

    return objects_at
