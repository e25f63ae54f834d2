import re

import pytest
import torch
from safetensors.torch import load_file

from fusiontrack_cli.model.encoders.trunk import CHANNELS, STRIDES, load_trunk
from fusiontrack_cli.model.encoders.trunk.checkpoint import read_decoder, read_trunk

RENAMES = [  # from the published names to those of transformers' own ResNet, which needs no timm
    (r"conv_encoder\.model", "model"),
    (r"model\.conv1", "model.embedder.embedder.convolution"),
    (r"model\.bn1", "model.embedder.embedder.normalization"),
    (r"layer(\d)\.", lambda match: f"encoder.stages.{int(match[1]) - 1}.layers."),
    (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
    (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"out_proj", "o_proj"),
    (r"fc(\d)", r"mlp.fc\1"),
]


def renamed(name):
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


@torch.no_grad()
def test_it_is_transformers_detr(random_checkpoint, noise, worst_error):
    transformers = pytest.importorskip("transformers", minversion="5")
    backbone = transformers.ResNetConfig(out_features=["stage2", "stage3", "stage4"])
    reference = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone, num_labels=91))
    tensors = {renamed(name): tensor for name, tensor in load_file(random_checkpoint).items()}
    reference.eval().load_state_dict(tensors)

    images = noise(2, 96, 160)
    pixels = ((images / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).movedim(3, 1)
    c3, c4, _ = reference.model.backbone.model(pixels).feature_maps
    expected = reference(pixels)
    encoded = expected.encoder_last_hidden_state.transpose(1, 2).unflatten(2, (3, 5))
    found = read_trunk(random_checkpoint)(images)
    assert [level.shape for level in found] == [
        (2, c, 96 // s, 160 // s) for c, s in zip(CHANNELS, STRIDES, strict=True)
    ]
    assert worst_error(found, [c3, c4, encoded]) < 1e-4
    logits, cxcywh, queries = read_decoder(random_checkpoint)(found[-1])
    decoded = [expected.logits, expected.pred_boxes, expected.last_hidden_state]
    assert worst_error([logits, cxcywh.sigmoid(), queries], decoded) < 1e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu_and_can_be_captured(random_checkpoint, noise, worst_error, monkeypatch):
    monkeypatch.setenv("FUSIONTRACK_TRUNK", str(random_checkpoint.parent))
    trunk, reference = load_trunk(torch.device("cuda")), read_trunk(random_checkpoint)
    images = noise(2, 96, 160).cuda()
    assert worst_error(trunk(images), reference(images.cpu())) < 0.01
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = trunk(images)
    images.copy_(noise(2, 96, 160, seed=1))
    graph.replay()
    assert worst_error(found, reference(images.cpu())) < 0.01
