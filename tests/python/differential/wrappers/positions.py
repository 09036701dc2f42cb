"""Wrappers whose results depend on where an element lies, or that touch only part of a tensor."""

import torch
import triton.language as tl

from ..parameters import (
    one_of,
    position,
    read,
    written,
)
from .registry import wrapper
from .specialization import jit


@jit(ones="diagonal", full="columns")
def tril_kernel(x, out, rows, columns, diagonal, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    inside, at = (row < rows) & (column < columns), row * columns + column
    tl.store(out + at, tl.load(x + at, inside & (column <= row + diagonal), 0.0), inside)


@wrapper(lambda x, diagonal: x.tril(diagonal), x=read("mn"), diagonal=one_of(0, 0, 1, -1))
def triangle_by_load_mask(x, diagonal):
    out = torch.empty_like(x)
    tril_kernel[(1,)](x, out, *x.shape, diagonal, BLOCK=16)
    return out


@jit(full="x n")
def causal_kernel(x, out, n, rows, columns, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    is_past = i % columns <= i // columns % rows
    tl.store(out + i, tl.where(is_past, tl.load(x + i, i < n), 0.0), i < n)


@wrapper(lambda x: x.tril(), x=read("bmn"))
def triangle_by_where(x):
    out = torch.empty_like(x)
    causal_kernel[(1,)](x, out, x.numel(), x.size(1), x.size(2), BLOCK=512)
    return out


@jit(ones="pitch")
def clear_upper_kernel(x, rows, columns, pitch, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    tl.store(x + row * pitch + column, 0.0, (row < rows) & (column < columns) & (column > row))


@wrapper(lambda x: x.tril_(), x=written("mn"))
def triangle_by_store_mask(x):
    clear_upper_kernel[(1,)](x, *x.shape, x.size(1), BLOCK=16)
    return x


@jit(full="n")
def ramp_kernel(x, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + i, i < n)


@wrapper(lambda x: x.add_(torch.arange(x.numel()).view(x.shape)), x=written("*"))
def add_position(x):
    ramp_kernel[(1,)](x, x.numel(), BLOCK=512)
    return x


@jit(full="n")
def argmax_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out, tl.argmax(tl.load(x + i, i < n, -float("inf")), 0))


@wrapper(lambda x: x.argmax()[None], x=read("*"))
def flat_argmax(x):
    out = torch.empty(1, dtype=torch.int32, device=x.device)
    argmax_kernel[(1,)](x, out, x.numel(), BLOCK=512)
    return out


@jit(full="n")
def running_total_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.cumsum(tl.load(x + i, i < n, 0.0), 0), i < n)


@wrapper(lambda x: x.flatten().cumsum(0).view(x.shape), x=read("*"))
def flat_scan(x):
    out = torch.empty_like(x)
    running_total_kernel[(1,)](x, out, x.numel(), BLOCK=512)
    return out


@jit(ones="shift", full="n")
def roll_kernel(x, out, n, shift, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + (i + shift) % n, tl.load(x + i, i < n), i < n)


@wrapper(lambda x, shift: x.roll(shift), x=read("*"), shift=one_of(0, 1, 2, 3))
def flat_roll(x, shift):
    out = torch.empty_like(x)
    roll_kernel[(1,)](x, out, x.numel(), shift, BLOCK=512)
    return out


@jit(ones="pitch columns")
def flip_kernel(x, out, rows, columns, pitch, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    value = tl.load(x + row * pitch + (columns - 1 - column), mask)
    tl.store(out + row * columns + column, value, mask)


@wrapper(lambda x: x.flip(1), x=read("mn"))
def flip_rows(x):
    out = torch.empty(x.shape, device=x.device)
    flip_kernel[(1,)](x, out, *x.shape, x.stride(0), BLOCK=16)
    return out


@jit(ones="source_start target_start", full="n")
def move_kernel(source, target, source_start, target_start, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(target + target_start + i, tl.load(source + source_start + i, i < n), i < n)


@wrapper(lambda x, row: x[row], x=read("mn"), row=position("m"))
def one_row_by_an_offset(x, row):
    out = x.new_empty(x.size(1))
    move_kernel[(1,)](x, out, row * x.stride(0), 0, len(out), BLOCK=16)
    return out


@wrapper(lambda x, row: x[row], x=read("mn"), row=position("m"))
def one_row_by_a_view(x, row):
    out = x.new_empty(x.size(1))
    move_kernel[(1,)](x[row], out, 0, 0, len(out), BLOCK=16)
    return out


@wrapper(lambda x, y: torch.cat([x, y]), x=read("m"), y=read("n"))
def concatenate_in_a_loop(x, y):
    out, start = x.new_empty(len(x) + len(y)), 0
    for part in (x, y):
        move_kernel[(1,)](part, out, 0, start, len(part), BLOCK=16)
        start += len(part)
    return out


@jit(ones="row width")
def append_kernel(key, cache, row, width, BLOCK: tl.constexpr):
    d = tl.arange(0, BLOCK)
    tl.store(cache + row * width + d, tl.load(key + d, d < width), d < width)


def _append(key, cache, row):
    cache[row] = key


@wrapper(_append, key=read("n"), cache=written("mn"), row=position("m"))
def one_row_written(key, cache, row):
    append_kernel[(1,)](key, cache, row, cache.shape[1], BLOCK=16)


@jit(ones="pitch step")
def pool_kernel(x, out, rows, windows, pitch, step, BLOCK: tl.constexpr):
    row, window = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask, at = (row < rows) & (window < windows), x + row * pitch + window * step
    tl.store(out + row * windows + window, tl.load(at, mask) + tl.load(at + 1, mask), mask)


@wrapper(
    lambda x, stride: x.unfold(1, 2, stride).sum(2),
    x=read("mn"),
    stride=one_of(1, 2, 3),
    sizes={"n": (2, 3, 4, 6, 8)},
)
def pool_pairs(x, stride):
    rows, windows = len(x), (x.size(1) - 2) // stride + 1
    out = x.new_empty((rows, windows))
    pool_kernel[(1,)](x, out, rows, windows, x.stride(0), stride, BLOCK=16)
    return out


@jit(ones="width")
def recurrence_kernel(state, x, steps, width, BLOCK: tl.constexpr):
    d = tl.arange(0, BLOCK)
    for t in range(1, steps):
        before = tl.load(state + (t - 1) * width + d, d < width)
        tl.store(state + t * width + d, before + tl.load(x + t * width + d, d < width), d < width)
        tl.debug_barrier()


def _recur(state, x):
    state[1:] = state[0] + x[1:].cumsum(0)


@wrapper(_recur, state=written("tn"), x=read("tn"))
def recurrence_in_memory(state, x):
    recurrence_kernel[(1,)](state, x, *state.shape, BLOCK=16)
