"""The default encoder: a frozen COCO trunk under a small neck."""

from torch import Tensor, nn

from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.neck import Neck
from fusiontrack_cli.model.pyramid import FeaturePyramid
from fusiontrack_cli.model.trunk import CHANNELS, Trunk, load_trunk


class FrozenEncoder(nn.Module):
    """The trunk is no part of our weights. It is loaded on first use, so tracking given boxes never needs it."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.neck = Neck(CHANNELS, config.dim)
        self._trunks: dict[str, Trunk] = {}

    def trunk(self, images: Tensor) -> list[Tensor]:
        device = images.device
        if str(device) not in self._trunks:
            self._trunks[str(device)] = load_trunk(device)
        return self._trunks[str(device)](images)

    def forward(self, images: Tensor, size: Tensor) -> FeaturePyramid:
        """images: (batch, height, width, 3) uint8, sides in multiples of 32;  size: (batch, 2), as the boxes have it"""
        return self.neck(self.trunk(images), size)
