import pytest
import torch
import torchvision

from fusiontrack_cli.model.encoders.resnet import FrozenBatchNorm, ResNet50, _has_fused_convolutions


@pytest.fixture
def resnet():
    torch.manual_seed(0)
    resnet = ResNet50()
    for name, buffer in resnet.named_buffers():
        buffer.uniform_(0.5, 1.5) if name.endswith(("weight", "var")) else buffer.normal_(0, 0.1)
    return resnet


def test_it_is_torchvisions_resnet_under_the_same_names(resnet):
    reference = torchvision.models.resnet50().eval()
    result = reference.load_state_dict(resnet.state_dict(), strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["fc.weight", "fc.bias"], [])
    expected = []
    for stage in (reference.layer2, reference.layer3, reference.layer4):
        stage.register_forward_hook(lambda _module, _inputs, output: expected.append(output))
    images = torch.randn(1, 3, 64, 96)
    reference(images)
    torch.testing.assert_close(resnet(images), expected, atol=1e-4, rtol=1e-4)


def test_folding_batch_norm_changes_no_output(resnet):
    images = torch.randn(1, 3, 64, 96)
    expected = resnet(images)
    resnet.fold_batch_norm()
    assert not any(isinstance(module, FrozenBatchNorm) for module in resnet.modules())
    torch.testing.assert_close(resnet(images), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_rocm_takes_plain_convolutions_and_says_so_once(resnet, monkeypatch, caplog, request):
    images = torch.randn(1, 3, 32, 32)
    resnet.fold_batch_norm()
    expected = resnet(images)
    request.addfinalizer(_has_fused_convolutions.cache_clear)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: True)
    monkeypatch.setattr(torch.version, "hip", None)
    with pytest.raises(RuntimeError, match="cudnn_convolution_relu"):  # a CPU lacks it, as ROCm does
        resnet(images)
    _has_fused_convolutions.cache_clear()
    monkeypatch.setattr(torch.version, "hip", "7.0")
    torch.testing.assert_close(resnet(images), expected)
    (line,) = caplog.messages
    assert "plain convolutions" in line


def test_training_reaches_every_convolution_and_no_batch_norm(resnet):
    before = [buffer.clone() for buffer in resnet.buffers()]
    resnet.train()(torch.randn(2, 3, 64, 64))[-1].sum().backward()
    assert [bool(parameter.grad.any()) for parameter in resnet.parameters()] == [True] * 53
    torch.testing.assert_close(list(resnet.buffers()), before, atol=0, rtol=0)
