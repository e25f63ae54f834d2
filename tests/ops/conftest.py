"""Inputs for the op, and its comparison with the reference, shared by the CPU and CUDA tests."""

import dataclasses

import pytest
import torch
from fusiontrack_ops import ms_deform_attn, ms_deform_attn_reference

TOLERANCE = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


@dataclasses.dataclass
class Problem:
    value: torch.Tensor
    shapes: tuple | torch.Tensor
    locations: torch.Tensor
    weights: torch.Tensor
    grad_output: torch.Tensor

    def run(self, op=ms_deform_attn):
        """The output and the three gradients."""
        inputs = [tensor.detach().requires_grad_() for tensor in (self.value, self.locations, self.weights)]
        output = op(inputs[0], self.shapes, *inputs[1:])
        return output.detach(), *torch.autograd.grad(output, inputs, self.grad_output.to(output.dtype))

    def check(self, results=None):
        """Compare with the reference in float64, relative to each result's largest entry."""
        results = results or self.run()
        exact = dataclasses.replace(
            self, value=self.value.double(), locations=self.locations.double(), weights=self.weights.double()
        )
        sources = self.value, self.value, self.locations, self.weights
        for result, expected, source in zip(results, exact.run(ms_deform_attn_reference), sources, strict=True):
            assert result.dtype == source.dtype
            assert expected.abs().max() > 0
            torch.testing.assert_close(
                result.double(), expected, rtol=0, atol=TOLERANCE[result.dtype] * expected.abs().max().item()
            )


def make_problem(
    shapes=((7, 9), (4, 5), (2, 3)),
    *,
    batch=2,
    queries=5,
    heads=2,
    dim=32,
    points=4,
    dtypes=(torch.float32,) * 3,
    device="cpu",
    seed=0,
):
    """Samples fall inside, on the border and outside, but never on a pixel's centre, where the gradient jumps."""
    generator = torch.Generator().manual_seed(seed)
    shape = batch, queries, heads, len(shapes), points
    wh = torch.tensor(shapes).flip(1)[:, None]
    cells = (torch.rand(*shape, 2, generator=generator) * (wh + 3)).floor() - 2
    locations = (cells + 0.6 + 0.8 * torch.rand(*shape, 2, generator=generator)) / wh
    value = torch.randn(batch, sum(h * w for h, w in shapes), heads, dim, generator=generator)
    weights = torch.rand(shape, generator=generator)
    grad_output = torch.randn(batch, queries, heads * dim, generator=generator)
    return Problem(
        value.to(device, dtypes[0]),
        shapes,
        locations.to(device, dtypes[1]),
        weights.to(device, dtypes[2]),
        grad_output.to(device, dtypes[0]),
    )


@pytest.fixture
def problem():
    return make_problem
