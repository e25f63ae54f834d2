# mypy: allow-untyped-defs
"""Triton kernels. A program takes a block of queries for one head, as (queries, samples, channels) tiles.

A query's samples are its levels × points. All arithmetic is in float32, whatever the tensors hold.
"""

import triton
import triton.language as tl


@triton.jit
def _block(queries, pixels, HEADS: tl.constexpr, BLOCK_Q: tl.constexpr):
    """This program's rows of (batch, query, head), which of them exist, and its first row of (batch, pixel, head)."""
    blocks = (queries + BLOCK_Q - 1) // BLOCK_Q
    head = tl.program_id(0) % HEADS
    block = tl.program_id(0) // HEADS
    batch = (block // blocks).to(tl.int64)
    query = block % blocks * BLOCK_Q + tl.arange(0, BLOCK_Q)[:, None, None]
    return (batch * queries + query) * HEADS + head, query < queries, batch * pixels * HEADS + head


@triton.jit
def _levels(shapes, level, LEVELS: tl.constexpr, ON_DEVICE: tl.constexpr):
    """The height, width and first pixel of each sample's level."""
    h = level * 0
    w = level * 0
    start = level * 0
    for i in tl.static_range(LEVELS):
        if ON_DEVICE:
            level_h = tl.load(shapes + 2 * i).to(tl.int32)
            level_w = tl.load(shapes + 2 * i + 1).to(tl.int32)
        else:
            level_h = tl.where(level >= i, shapes[2 * i], 0.0).to(tl.int32)
            level_w = tl.where(level >= i, shapes[2 * i + 1], 0.0).to(tl.int32)
        h = tl.where(level == i, level_h, h)
        w = tl.where(level == i, level_w, w)
        start += tl.where(level > i, level_h * level_w, 0)
    return h, w, start


@triton.jit
def _cell(location, size, live):
    """The pixel before a location on one axis, and the fraction past it. Far and NaN locations land on pixel -2."""
    position = tl.load(location, mask=live, other=-4.0).to(tl.float32) * size - 0.5
    position = tl.where((position >= -1.0) & (position < size), position, -2.0)
    before = tl.floor(position)
    return before.to(tl.int32), position - before


@triton.jit
def _corner(x, y, h, w, start, pixels, channel, HEADS: tl.constexpr, DIM: tl.constexpr):
    """The offsets of a pixel's channels, and which exist. Shapes that disagree with `pixels` stay in bounds too."""
    pixel = start + y * w + x
    inside = (x >= 0) & (x < w) & (y >= 0) & (y < h) & (pixel >= 0) & (pixel < pixels)
    return pixel.to(tl.int64) * (HEADS * DIM) + channel, inside & (channel < DIM)


@triton.jit(do_not_specialize=["queries", "pixels"])
def forward(
    value,
    shapes,
    locations,
    weights,
    output,
    queries,
    pixels,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    ON_DEVICE: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_S: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    row, asked, image = _block(queries, pixels, HEADS, BLOCK_Q)
    channel = tl.arange(0, BLOCK_D)[None, None, :]
    total = tl.full((BLOCK_Q, BLOCK_S, BLOCK_D), 0.0, tl.float32)
    for first in range(0, LEVELS * POINTS, BLOCK_S):
        sample = first + tl.arange(0, BLOCK_S)[None, :, None]
        live = asked & (sample < LEVELS * POINTS)
        index = row * (LEVELS * POINTS) + sample
        h, w, start = _levels(shapes, sample // POINTS, LEVELS, ON_DEVICE)
        x, fx = _cell(locations + 2 * index, w, live)
        y, fy = _cell(locations + 2 * index + 1, h, live)
        weight = tl.load(weights + index, mask=live, other=0.0).to(tl.float32)
        for corner in tl.static_range(4):
            offset, inside = _corner(x + corner % 2, y + corner // 2, h, w, start, pixels, channel, HEADS, DIM)
            share_x = fx if corner % 2 == 1 else 1.0 - fx
            share_y = fy if corner // 2 == 1 else 1.0 - fy
            pixel = tl.load(value + image * DIM + offset, mask=inside, other=0.0).to(tl.float32)
            total += weight * share_x * share_y * pixel
    tl.store(output + row * DIM + channel, tl.sum(total, 1, keep_dims=True), mask=asked & (channel < DIM))


@triton.jit(do_not_specialize=["queries", "pixels"])
def backward(
    value,
    shapes,
    locations,
    weights,
    grad_output,
    grad_value,
    grad_locations,
    grad_weights,
    queries,
    pixels,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    ON_DEVICE: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_S: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    """The grid's second axis runs over blocks of samples. `grad_value` is float32 and starts at zero."""
    row, asked, image = _block(queries, pixels, HEADS, BLOCK_Q)
    channel = tl.arange(0, BLOCK_D)[None, None, :]
    sample = tl.program_id(1) * BLOCK_S + tl.arange(0, BLOCK_S)[None, :, None]
    live = asked & (sample < LEVELS * POINTS)
    index = row * (LEVELS * POINTS) + sample
    h, w, start = _levels(shapes, sample // POINTS, LEVELS, ON_DEVICE)
    x, fx = _cell(locations + 2 * index, w, live)
    y, fy = _cell(locations + 2 * index + 1, h, live)
    weight = tl.load(weights + index, mask=live, other=0.0).to(tl.float32)
    grad = tl.load(grad_output + row * DIM + channel, mask=asked & (channel < DIM), other=0.0).to(tl.float32)

    sampled = tl.full((BLOCK_Q, BLOCK_S, BLOCK_D), 0.0, tl.float32)
    slope_x = sampled
    slope_y = sampled
    for corner in tl.static_range(4):
        offset, inside = _corner(x + corner % 2, y + corner // 2, h, w, start, pixels, channel, HEADS, DIM)
        share_x = fx if corner % 2 == 1 else 1.0 - fx
        share_y = fy if corner // 2 == 1 else 1.0 - fy
        pixel = tl.load(value + image * DIM + offset, mask=inside, other=0.0).to(tl.float32)
        sampled += share_x * share_y * pixel
        slope_x += (share_y if corner % 2 == 1 else -share_y) * pixel
        slope_y += (share_x if corner // 2 == 1 else -share_x) * pixel
    tl.store(grad_weights + index, tl.sum(grad * sampled, 2, keep_dims=True), mask=live)
    tl.store(grad_locations + 2 * index, weight * w * tl.sum(grad * slope_x, 2, keep_dims=True), mask=live)
    tl.store(grad_locations + 2 * index + 1, weight * h * tl.sum(grad * slope_y, 2, keep_dims=True), mask=live)

    # A loop of its own: loads cannot be moved ahead of atomics, so mixing them would wait for each corner in turn.
    for corner in tl.static_range(4):
        offset, inside = _corner(x + corner % 2, y + corner // 2, h, w, start, pixels, channel, HEADS, DIM)
        share = (fx if corner % 2 == 1 else 1.0 - fx) * (fy if corner // 2 == 1 else 1.0 - fy)
        tl.atomic_add(grad_value + image * DIM + offset, weight * share * grad, mask=inside, sem="relaxed")
