"""How the camera moved between two frames, and whether the shot changed.

Blocks of the background are matched by phase correlation, and a similarity transform is fitted to their shifts.
It is all batched tensor code, so the same function serves training and tracking on any device.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.model.rows import Rows

HEIGHT, WIDTH = 160, 256
BLOCK, BLOCK_STEP = 48, (28, 26)
COARSE = 8
NOISE_PEAK = 0.25
"""Unrelated blocks correlate about this well."""
CUT_SUPPORT, CUT_LIKENESS = 0.02, 0.65
"""A new shot has less of its detail explained by one motion than this, and less alike colours."""


@dataclass(frozen=True)
class ReferenceFrame(Rows):
    """What is kept of a frame, to measure the camera's motion from it.

    detail:     (batch, HEIGHT, WIDTH), grey without its low frequencies
    background: (batch, HEIGHT, WIDTH), falling to 0 inside the detected objects
    colours:    (batch, 3, HEIGHT / COARSE, WIDTH / COARSE)
    """

    detail: Tensor
    background: Tensor
    colours: Tensor

    @staticmethod
    def blank(batch: int = 1) -> "ReferenceFrame":
        """What comes before the first frame: it shows no motion and no cut."""
        grey = torch.zeros(batch, HEIGHT, WIDTH)
        return ReferenceFrame(grey, grey, torch.zeros(batch, 3, HEIGHT // COARSE, WIDTH // COARSE))

    @staticmethod
    def of(images: Tensor, size: Tensor, objects: Detections) -> "ReferenceFrame":
        """images: (batch, height, width, 3) uint8;  size: (batch, 2), as the boxes have it"""
        pixels = images.permute(0, 3, 1, 2)
        small = F.interpolate(
            pixels if pixels.is_cpu else pixels.float(), (HEIGHT, WIDTH), mode="bilinear", antialias=True
        ).float()
        grey = torch.log(small.sum(1, keepdim=True) + 60)  # a logarithm, so that a change of light matters little
        detail = grey - F.interpolate(F.avg_pool2d(grey, COARSE), (HEIGHT, WIDTH), mode="bilinear")

        left, top, right, bottom = (objects.xyxy / size.repeat(1, 2)[:, None])[..., None].unbind(2)
        ys, xs = ((torch.arange(n // 4, device=images.device) + 0.5) / (n // 4) for n in (HEIGHT, WIDTH))
        confident = (objects.valid & (objects.scores > 0.3))[..., None]
        covered = ((ys > top) & (ys < bottom) & confident).float().mT @ ((xs > left) & (xs < right)).float()
        background = F.interpolate((covered == 0).float()[:, None], (HEIGHT, WIDTH), mode="bilinear")
        return ReferenceFrame(detail[:, 0], background[:, 0], F.avg_pool2d(small, COARSE))


def at_rest(batch: int, device: torch.device) -> Tensor:
    """(batch, 4), the motion of a camera that stands still."""
    return torch.eye(1, 4, device=device).expand(batch, 4)


def camera_motion(before: ReferenceFrame, after: ReferenceFrame, size: Tensor) -> tuple[Tensor, Tensor]:
    """The motion (batch, 4), as `boxes.warped` takes it, and whether there was a cut, (batch,) bool."""
    first, second = (frame.detail * frame.background for frame in (before, after))
    overall, _ = _correlate(F.avg_pool2d(first, 2), F.avg_pool2d(second, 2))
    overall = (2 * overall).round()
    shifts, peaks = _correlate(_blocks(first), _blocks(_shifted(second, overall)))
    weights = (peaks - NOISE_PEAK).clamp(min=0) * _blocks(before.background).mean((-2, -1))

    # From here on, points are complex numbers in units of the picture's height, measured from its centre.
    ys, xs = (
        torch.arange(0, n - BLOCK + 1, stride, device=size.device) + (BLOCK - n) / 2
        for n, stride in zip((HEIGHT, WIDTH), BLOCK_STEP, strict=True)
    )
    unit = torch.stack([size[:, 0] / WIDTH, size[:, 1] / HEIGHT], -1)[:, None] / size[:, 1, None, None]
    points = torch.view_as_complex(torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).flatten(0, 1) * unit)
    moves = torch.view_as_complex((shifts + overall[:, None]) * unit)
    turn, move, support = _fit(points, moves, weights, torch.view_as_complex(overall[:, None] * unit))

    centre = torch.view_as_complex(size / 2)
    motion = torch.view_as_real(torch.stack([1 + turn, move * size[:, 1] - turn * centre], 1)).flatten(1)
    likeness = torch.maximum(
        *(_likeness(before.colours, _shifted(after.colours, s / COARSE)) for s in (overall, 0 * overall))
    )
    return motion, (support < CUT_SUPPORT) & (likeness < CUT_LIKENESS)


@torch.no_grad()
def motion_through(
    images: Tensor, size: Tensor, objects: Detections, before: ReferenceFrame | None, clips: int = 1
) -> tuple[Tensor, Tensor, ReferenceFrame]:
    """`camera_motion` up to each of consecutive frames, and each as a reference. The batch is frames × clips.

    before: each clip's frame before the first; None compares the first with itself
    """
    with torch.autocast(size.device.type, enabled=False):
        now = ReferenceFrame.of(images, size, objects)
        earlier = now.map(lambda rest, first: torch.cat([first[:clips], rest[:-clips]]), before or now)
        return *camera_motion(earlier, now, size), now


def _blocks(images: Tensor) -> Tensor:
    return images.unfold(1, BLOCK, BLOCK_STEP[0]).unfold(2, BLOCK, BLOCK_STEP[1]).flatten(1, 2)


def _shifted(images: Tensor, shift: Tensor) -> Tensor:
    """Undo a shift (batch, 2) of images (batch, ..., height, width). The border is repeated."""
    for dim, amount in zip((-1, -2), shift.round().long().unbind(1), strict=True):
        length = images.shape[dim]
        index = (torch.arange(length, device=images.device) + amount[:, None]).clamp(0, length - 1)
        images = images.gather(
            dim, index.view(len(images), *[1] * (images.ndim - 2), length).transpose(-1, dim).expand_as(images)
        )
    return images


def _correlate(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The shift (..., 2) from each first image (..., height, width) to its second, and a peak (...) of at most 1."""
    height, width = first.shape[-2:]
    window = torch.outer(*(torch.hann_window(n, device=first.device) for n in (height, width))).sqrt()
    cross = torch.fft.rfft2(second * window) * torch.fft.rfft2(first * window).conj()
    power = cross.real.square() + cross.imag.square() + 1e-12
    whitening = power.rsqrt().sqrt()  # half-way, since the finest detail is mostly noise
    surface = torch.fft.irfft2(cross * whitening, (height, width)).flatten(-2)
    peak, index = surface.max(-1, keepdim=True)
    y, x = index // width, index % width

    def refine(position: Tensor, length: int, stride: int) -> Tensor:
        low, high = (surface.gather(-1, index + ((position + side) % length - position) * stride) for side in (-1, 1))
        return (position + length // 2) % length - length // 2 + 0.5 * (high - low) / (2 * peak - low - high + 1e-9)

    return torch.cat([refine(x, width, 1), refine(y, height, width)], -1), peak[..., 0] / whitening.reciprocal().mean(
        (-2, -1)
    )


def _fit(points: Tensor, moves: Tensor, weights: Tensor, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Fit moves = turn * points + move robustly. With little to go on, the answer shrinks to no motion.

    points, moves, weights: (batch, blocks);  start: (batch, 1)
    returns: turn, move, and the mean weight of the blocks that agree; each (batch,)
    """
    turn, move = torch.zeros_like(start), start
    for tolerance in (0.04, 0.02, 0.01, 0.01):
        trust = weights / (1 + ((moves - turn * points - move).abs() / tolerance) ** 2) ** 2
        total = trust.sum(1, keepdim=True)
        centre = (trust * points).sum(1, keepdim=True) / (total + 1e-6)
        spread = points - centre
        turn = (trust * spread.conj() * moves).sum(1, keepdim=True) / (
            (trust * spread.abs() ** 2).sum(1, keepdim=True) + 0.05
        )
        move = (trust * (moves - turn * points)).sum(1, keepdim=True) / (total + 1e-6)
    certainty = total**2 / (total**2 + 0.01)
    return (turn * certainty)[:, 0], (move * certainty)[:, 0], trust.mean(1)


def _likeness(first: Tensor, second: Tensor) -> Tensor:
    """The correlation of two pictures' colours, (batch,). A blank picture is like any: a flash is no cut."""
    first, second = ((image - image.mean((2, 3), keepdim=True)).flatten(1) for image in (first, second))
    blank = torch.minimum(first.abs().mean(1), second.abs().mean(1)) < 2
    return F.cosine_similarity(first, second).masked_fill(blank, 1)
