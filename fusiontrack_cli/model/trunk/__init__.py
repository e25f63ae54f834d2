"""The frozen COCO trunk under the shipped presets: DETR's ResNet-50 and transformer encoder."""

from collections.abc import Callable

import torch
from torch import Tensor

from fusiontrack_cli.model.trunk.checkpoint import find_checkpoint, read_trunk

CHANNELS = (512, 1024, 256)
STRIDES = (8, 16, 32)

Trunk = Callable[[Tensor], list[Tensor]]


def load_trunk(device: torch.device) -> Trunk:
    """The trunk as a function, which keeps no gradients. It computes in int8 on a CPU and in float16 on CUDA.

    takes:   (batch, h, w, 3) uint8 RGB on `device`, h and w any multiples of 32
    returns: a channels-last map (batch, channels, h/stride, w/stride) for each of CHANNELS and STRIDES,
             float16 on CUDA and float32 elsewhere
    """
    if device.type == "cpu":
        from fusiontrack_cli.model.trunk.int8 import load_int8

        return load_int8()

    module = read_trunk(find_checkpoint())
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    module.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def trunk(images: Tensor) -> list[Tensor]:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            return module(images)

    return trunk
