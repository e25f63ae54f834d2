"""What the exporter can't get right, it refuses."""

import numpy as np
import pytest
import torch

from fusiontrack_cli.tracking.export.runtime import Example, _Session
from fusiontrack_cli.tracking.export.tracing import export


def exported(function):
    examples = [Example({"x": torch.ones(n, 4)}, {"gain": n / 8}, (n,)) for n in (2, 3, 5)]
    return export(lambda inputs, settings: {"y": function(inputs["x"], settings["gain"])}, examples)


@pytest.mark.parametrize("count", [1, 4, 40])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, gain: x[:, None, 0] * x[None, :, 1] + gain,
        lambda x, gain: x.new_zeros(2 * len(x) + 1) + torch.arange(2 * len(x) + 1),
        lambda x, gain: torch.asinh(x * 1e9) + torch.asinh(x * 1e-3) + torch.expm1(x * gain),
        lambda x, gain: (x > gain).float().argsort(dim=0, descending=True, stable=True),
    ],
)
def test_the_graph_serves_other_sizes_and_settings(function, count):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(0))
    found = _Session(exported(function), {"gain": 0.9})({"x": x.numpy()}, (count,))["y"]
    np.testing.assert_allclose(found, function(x, 0.9).numpy(), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, gain: x.cumsum(0), "no rule for cumsum"),
        (lambda x, gain: x.div(2, rounding_mode="floor"), "lacks an argument"),
        (lambda x, gain: x.clone()[:, 0].fill_(1), "no rule for fill_"),
        (lambda x, gain: x * x[0, 0].item(), "no rule for"),
        (lambda x, gain: x * (2 * gain), "worked out"),
        (lambda x, gain: x / len(x), "worked out"),
        (lambda x, gain: x.new_zeros(len(x) ** 2), "not linear"),
        (lambda x, gain: x.exp() if len(x) > 2 else x.log(), "different paths"),
        (lambda x, gain: x + torch.from_numpy(x.numpy().sum(0)), "outside|no rule"),
        (lambda x, gain: x.view(torch.int32), "another type"),
    ],
)
def test_it_refuses(function, cause):
    with pytest.raises(NotImplementedError, match=cause):
        exported(function)
