"""The frozen COCO trunk under the shipped presets: DETR's ResNet-50 and transformer encoder, and its decoder."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.encoders.trunk.checkpoint import find_checkpoint, read_decoder, read_trunk

CHANNELS = (512, 1024, 256)
STRIDES = (8, 16, 32)

Frozen = Callable[[Tensor], list[Tensor]]


def load_trunk(device: torch.device) -> Frozen:
    """The trunk as a function, which keeps no gradients. It computes in int8 on a CPU and in float16 on CUDA.

    takes:   (batch, h, w, 3) uint8 RGB on `device`, h and w any multiples of 32
    returns: a channels-last map (batch, channels, h/stride, w/stride) for each of CHANNELS and STRIDES,
             float16 on CUDA and float32 elsewhere
    """
    if device.type == "cpu":
        from fusiontrack_cli.model.encoders.trunk.int8 import load_int8_trunk

        return load_int8_trunk()
    return _on_device(read_trunk(find_checkpoint()), device)


def load_decoder(device: torch.device) -> Frozen:
    """DETR's decoder as a function of the trunk's last map; see `DetrDecoder.forward`."""
    if device.type == "cpu":
        from fusiontrack_cli.model.encoders.trunk.int8 import load_int8_decoder

        return load_int8_decoder()
    return _on_device(read_decoder(find_checkpoint()), device)


def _on_device(module: nn.Module, device: torch.device) -> Frozen:
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    module.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(inputs: Tensor) -> list[Tensor]:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            return module(inputs)

    return run
