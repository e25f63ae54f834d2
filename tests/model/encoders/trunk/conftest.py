import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from fusiontrack_cli.model.encoders.trunk.checkpoint import FILENAME, published_name
from fusiontrack_cli.model.encoders.trunk.detr import DetrTrunk
from fusiontrack_cli.model.encoders.trunk.detr_decoder import DetrDecoder


@pytest.fixture(scope="session")
def random_checkpoint(tmp_path_factory):
    """The published file's layout with random weights, in float16."""
    torch.manual_seed(0)
    trunk = DetrTrunk()
    for module in trunk.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
    parts = trunk, DetrDecoder()
    tensors = {published_name(type(part), name): tensor for part in parts for name, tensor in part.state_dict().items()}
    for name, tensor in tensors.items():
        if tensor.ndim == 1:
            tensor.uniform_(0.7, 1.3) if name.endswith(("weight", "var")) else tensor.normal_(0, 0.1)
    path = tmp_path_factory.mktemp("trunk") / FILENAME
    save_file({name: tensor.half() for name, tensor in tensors.items()}, path)
    return path


@pytest.fixture(scope="session")
def noise():
    def noise(batch, height, width, seed=0):
        generator = torch.Generator().manual_seed(seed)
        return torch.randint(256, (batch, height, width, 3), dtype=torch.uint8, generator=generator)

    return noise


@pytest.fixture(scope="session")
def worst_error():
    def worst_error(found, expected):
        assert [level.shape for level in found] == [level.shape for level in expected]
        return torch.stack(
            [(a.cpu().float() - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]
        ).max()

    return worst_error
