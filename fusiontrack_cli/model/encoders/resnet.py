"""ResNet-50 (He and others, 2016) with frozen batch norm, under the tensor names of torchvision and timm."""

import functools
import logging
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_log = logging.getLogger(__name__)


class FrozenBatchNorm(nn.Module):
    """Batch norm whose statistics and affine terms never change. It has no `num_batches_tracked`."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.ones(channels))
        self.register_buffer("bias", torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def affine(self) -> tuple[Tensor, Tensor]:
        """The scale and the shift of each channel."""
        scale = self.weight * (self.running_var + 1e-5).rsqrt()
        return scale, self.bias - self.running_mean * scale

    def forward(self, x: Tensor) -> Tensor:
        scale, shift = self.affine()
        return torch.addcmul(shift.to(x.dtype)[:, None, None], x, scale.to(x.dtype)[:, None, None])


@functools.cache
def _has_fused_convolutions() -> bool:
    """On ROCm, `torch.backends.cudnn` answers for MIOpen, but the cuDNN operators fail."""
    if torch.version.hip:
        _log.warning("Using plain convolutions, because ROCm lacks cuDNN's fused ones.")
    return not torch.version.hip


def _conv_relu(conv: nn.Conv2d, norm: nn.Module, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
    """relu(norm(conv(x)) + shortcut); one cuDNN kernel once the norm is folded and no gradient is wanted."""
    inference = isinstance(norm, nn.Identity) and not torch.is_grad_enabled()
    if inference and torch.backends.cudnn.is_acceptable(x) and _has_fused_convolutions():
        geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, conv.weight, conv.bias, *geometry)  # type: ignore[arg-type]
        return torch.cudnn_convolution_add_relu(x, conv.weight, shortcut, 1, conv.bias, *geometry)  # type: ignore[arg-type]
    x = norm(conv(x))
    return F.relu(x if shortcut is None else x + shortcut, inplace=True)


class Bottleneck(nn.Module):
    """1×1, 3×3 and 1×1 convolutions beside a shortcut, with the stride on the 3×3."""

    def __init__(self, channels: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, width, 1, bias=False)
        self.bn1 = FrozenBatchNorm(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, padding=1, bias=False)
        self.bn2 = FrozenBatchNorm(width)
        self.conv3 = nn.Conv2d(width, 4 * width, 1, bias=False)
        self.bn3 = FrozenBatchNorm(4 * width)
        self.downsample = nn.Sequential()
        if channels != 4 * width:
            self.downsample.extend([nn.Conv2d(channels, 4 * width, 1, stride, bias=False), FrozenBatchNorm(4 * width)])

    def forward(self, x: Tensor) -> Tensor:
        y = _conv_relu(self.conv1, self.bn1, x)
        y = _conv_relu(self.conv2, self.bn2, y)
        return _conv_relu(self.conv3, self.bn3, y, self.downsample(x))


def _stage(channels: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    rest = (Bottleneck(4 * width, width) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(channels, width, stride), *rest)


class ResNet50(nn.Module):
    """The convolutions can be trained; batch norm cannot."""

    channels = (512, 1024, 2048)

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = FrozenBatchNorm(64)
        self.layer1 = _stage(64, 64, blocks=3, stride=1)
        self.layer2 = _stage(256, 128, blocks=4, stride=2)
        self.layer3 = _stage(512, 256, blocks=6, stride=2)
        self.layer4 = _stage(1024, 512, blocks=3, stride=2)

    def forward(self, images: Tensor) -> list[Tensor]:
        """images:  (batch, 3, h, w), RGB in [0, 1], less IMAGENET_MEAN, over IMAGENET_STD
        returns: C3 (batch, 512, h/8, w/8), C4 (batch, 1024, h/16, w/16) and C5 (batch, 2048, h/32, w/32)
        """
        x = F.max_pool2d(_conv_relu(self.conv1, self.bn1, images), 3, stride=2, padding=1)
        c3 = self.layer2(self.layer1(x))
        c4 = self.layer3(c3)
        return [c3, c4, self.layer4(c4)]

    @torch.no_grad()
    def fold_batch_norm(self) -> None:
        """Merge each batch norm into the convolution before it, for inference."""
        for parent in list(self.modules()):
            for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, FrozenBatchNorm):
                    scale, shift = norm.affine()
                    conv.weight = nn.Parameter(conv.weight * scale[:, None, None, None], conv.weight.requires_grad)
                    conv.bias = nn.Parameter(shift, requires_grad=False)
                    setattr(parent, name, nn.Identity())
