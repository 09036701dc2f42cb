"""Wrappers whose kernels walk tensors of any rank as flat memory."""

import torch
import triton
import triton.language as tl

from ..parameters import (
    length,
    one_of,
    read,
    written,
)
from .registry import wrapper
from .specialization import jit


@jit(full="x y n")
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = i < n
    tl.store(out + i, tl.load(x + i, mask) + 2 * tl.load(y + i, mask), mask)


def _add(x, y):
    return x + 2 * y


@wrapper(_add, x=read("*"), y=read("*"))
def add_empty_like(x, y):
    out = torch.empty_like(x)
    n = out.numel()
    add_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n, BLOCK=512)
    return out


@wrapper(_add, x=read("*"), y=read("*"))
def add_empty(x, y):
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    add_kernel[(triton.cdiv(x.numel(), 512),)](x, y, out, x.numel(), BLOCK=512)
    return out


@wrapper(lambda x, y, out: out.copy_(x + 2 * y), x=read("*"), y=read("*"), out=written("*"))
def add_into(x, y, out):
    add_kernel[(1,)](x, y, out, out.numel(), BLOCK=512)
    return out


@wrapper(lambda x, y: x.add_(2 * y), x=written("*"), y=read("*"))
def add_aliased(x, y):
    add_kernel[(1,)](x, y, x, x.numel(), BLOCK=512)
    return x


@wrapper(lambda x, y: x.add_(2 * y), x=written("*"), y=read("*"))
def add_to_own_copy(x, y):
    dense = x.contiguous()
    add_kernel[(1,)](dense, y, dense, x.numel(), BLOCK=512)
    return x


@wrapper(lambda x, y, out: out.copy_(x + 2 * y), x=read("*"), y=read("*"), out=written("*"))
def add_into_reshaped(x, y, out):
    add_kernel[(1,)](x.contiguous(), y.contiguous(), out.reshape(-1), out.numel(), BLOCK=512)
    return out


@wrapper(_add, x=read("*"), y=read("*"))
def add_output_made_too_early(x, y):
    out = torch.empty_like(x)
    x, y = x.contiguous(), y.contiguous()
    add_kernel[(1,)](x, y, out, x.numel(), BLOCK=512)
    return out


@wrapper(lambda x, y: x.t() + 2 * y, x=read("mn"), y=read("nm"))
def add_transposed_copy(x, y):
    out = torch.empty_like(y)
    add_kernel[(1,)](x.t().contiguous(), y, out, y.numel(), BLOCK=512)
    return out


@wrapper(lambda x, y, rows: x[:rows] + 2 * y[:rows], x=read("mn"), y=read("mn"), rows=length("m"))
def add_prefix(x, y, rows):
    out = x.new_empty((rows, x.shape[1]))
    add_kernel[(1,)](x, y, out, out.numel(), BLOCK=512)
    return out


@jit(ones="factor", full="x n")
def scale_kernel(x, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) * factor + 1, i < n)


@wrapper(lambda x, factor: x.mul_(factor).add_(1), x=written("*"), factor=one_of(1, 2, 3, 4))
def scale_in_place(x, factor):
    scale_kernel[(triton.cdiv(x.numel(), 128),)](x, factor, x.numel(), BLOCK=128, num_warps=1)
    return x


def _scale_prefix(x, rows):
    x[:rows].mul_(2).add_(1)


@wrapper(_scale_prefix, x=written("mn"), rows=length("m"))
def scale_prefix_in_place(x, rows):
    n = rows * x.size(1)
    scale_kernel[(triton.cdiv(n, 128),)](x, 2, n, BLOCK=128, num_warps=1)


@jit(ones="inner channels", full="x")
def channel_bias_kernel(x, bias, out, n, channels, inner, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n) + tl.load(bias + i // inner % channels, i < n)
    tl.store(out + i, value, i < n)


@wrapper(lambda x, bias: x + bias[:, None, None], x=read("bchw"), bias=read("c"))
def channel_bias(x, bias):
    _, channels, height, width = x.shape
    out = torch.empty_like(x)
    channel_bias_kernel[(1,)](x, bias, out, x.numel(), channels, height * width, BLOCK=512)
    return out


@jit(full="x n")
def total_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + i, i < n, 0.0)))


@wrapper(lambda x: x.sum()[None], x=read("*"))
def atomic_total(x):
    out = torch.zeros(1, device=x.device)
    total_kernel[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), BLOCK=128)
    return out


@jit(full="n")
def dot_kernel(x, y, out, n, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.load(x + i, i < n, 0.0) * tl.load(y + i, i < n, 0.0)
    tl.store(out, tl.sum(total))


@wrapper(lambda x, y: (x * y).sum()[None], x=read("*"), y=read("*"))
def dot_in_a_loop(x, y):
    out = x.new_empty(1)
    dot_kernel[(1,)](x, y, out, x.numel(), BLOCK=128)
    return out


@jit(ones="step", full="x")
def every_nth_kernel(x, out, step, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i * step, i < n), i < n)


@wrapper(lambda x, step: x[::step], x=read("n"), step=one_of(1, 2, 2, 3, 4))
def subsample(x, step):
    out = x.new_empty(triton.cdiv(len(x), step))
    every_nth_kernel[(1,)](x, out, step, len(out), BLOCK=16)
    return out


@wrapper(lambda x: x[::2], x=read("n"))
def subsample_by_a_literal(x):
    n = (x.shape[0] + 1) // 2
    out = x.new_empty(n)
    every_nth_kernel[(1,)](x, out, 2, n, BLOCK=16)
    return out


@wrapper(lambda x, step: x[::step], x=read("n"), step=one_of(1, 2, 3))
def subsample_by_a_scaled_stride(x, step):
    out = x.new_empty(triton.cdiv(len(x), step))
    every_nth_kernel[(1,)](x, out, step * x.stride(0), len(out), BLOCK=16)
    return out


@wrapper(lambda x: x[:, 0], x=read("mn"))
def first_column_by_size(x):
    rows, columns = x.shape
    out = x.new_empty(rows)
    every_nth_kernel[(1,)](x, out, columns, rows, BLOCK=16)
    return out


@wrapper(lambda x: x.diagonal(), x=read("nn"))
def diagonal_by_an_offset_stride(x):
    out = x.new_empty(len(x))
    every_nth_kernel[(1,)](x, out, x.stride(0) + 1, len(x), BLOCK=16)
    return out


@wrapper(lambda x: x.diagonal(), x=read("nn"))
def diagonal_by_summed_strides(x):
    out = x.new_empty(len(x))
    every_nth_kernel[(1,)](x, out, sum(x.stride()), len(x), BLOCK=16)
    return out
