"""Wrappers that work something out from a layout, which a copy would make stale."""

import torch
import triton.language as tl

from ..parameters import (
    indices,
    position,
    read,
)
from .registry import wrapper
from .specialization import jit


@jit(ones="columns")
def flagged_kernel(x, out, rows, columns, TRANSPOSED: tl.constexpr, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    at = column * rows + row if TRANSPOSED else row * columns + column
    tl.store(out + row * columns + column, 3 * tl.load(x + at, mask), mask)


def _triple(x):
    return 3 * x


@wrapper(_triple, x=read("mn"))
def flag_constexpr(x):
    out = torch.empty(x.shape, device=x.device)
    flagged_kernel[(1,)](x, out, *x.shape, TRANSPOSED=not x.is_contiguous(), BLOCK=16)
    return out


@wrapper(_triple, x=read("mn"))
def flag_by_a_branch(x):
    out = torch.empty(x.shape, device=x.device)
    if x.stride(0) == 1 and x.stride(1) > 1:
        flagged_kernel[(1,)](x, out, *x.shape, TRANSPOSED=True, BLOCK=16)
    else:
        flagged_kernel[(1,)](x, out, *x.shape, TRANSPOSED=False, BLOCK=16)
    return out


@jit(ones="by_columns leading")
def leading_kernel(x, out, rows, columns, leading, by_columns, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    at = tl.where(by_columns != 0, column * leading + row, row * leading + column)
    tl.store(out + row * columns + column, 3 * tl.load(x + at, mask), mask)


@wrapper(_triple, x=read("mn"))
def flag_with_a_leading_dimension(x):
    out = torch.empty(x.shape, device=x.device)
    by_columns = int(x.stride(1) > x.stride(0))
    leading_kernel[(1,)](x, out, *x.shape, max(x.stride()), by_columns, BLOCK=16)
    return out


@wrapper(_triple, x=read("mn"))
def flag_set_in_a_branch(x):
    out = torch.empty(x.shape, device=x.device)
    leading, by_columns = x.shape[1], 0
    if x.stride(1) != 1:
        leading, by_columns = x.shape[0], 1
    leading_kernel[(1,)](x, out, *x.shape, leading, by_columns, BLOCK=16)
    return out


@jit(ones="count", full="width")
def offsets_kernel(x, offsets, out, count, width, BLOCK: tl.constexpr):
    i, d = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (i < count) & (d < width)
    tl.store(out + i * width + d, tl.load(x + tl.load(offsets + i, i < count, 0) + d, mask), mask)


@wrapper(lambda x, rows: x[rows], x=read("mn"), rows=indices("k", "m"))
def offset_table_from_strides(x, rows):
    out = x.new_empty((len(rows), x.size(1)))
    offsets_kernel[(1,)](x, rows * x.stride(0), out, *out.shape, BLOCK=16)
    return out


@wrapper(lambda x, rows: x[rows], x=read("mn"), rows=indices("k", "m"))
def offset_table_from_sizes(x, rows):
    out = x.new_empty((len(rows), x.size(1)))
    offsets_kernel[(1,)](x, rows * x.size(1), out, *out.shape, BLOCK=16)
    return out


@jit(ones="pitch start")
def window_kernel(x, out, rows, columns, start, pitch, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    tl.store(out + row * columns + column, tl.load(x + start + row * pitch + column, mask), mask)


@wrapper(lambda x, first: x[first:], x=read("mn"), first=position("m"))
def offset_from_a_stride(x, first):
    pitch = x.stride(0)
    out = x.new_empty((len(x) - first, x.size(1)))
    window_kernel[(1,)](x, out, *out.shape, first * pitch, pitch, BLOCK=16)
    return out


@wrapper(lambda x, first: x[:, first:], x=read("mn"), first=position("n"))
def offset_between_pointers(x, first):
    part = x[:, first:]
    start = (part.data_ptr() - x.data_ptr()) // x.element_size()
    out = x.new_empty(part.shape)
    window_kernel[(1,)](x, out, *out.shape, start, x.stride(0), BLOCK=16)
    return out


@jit(full="pitch_bytes")
def byte_pitch_kernel(x, out, rows, columns, pitch_bytes, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    value = tl.load(x + row * (pitch_bytes // 4) + column, mask)
    tl.store(out + row * columns + column, 3 * value, mask)


@wrapper(_triple, x=read("mn"))
def pitch_in_bytes(x):
    out = torch.empty(x.shape, device=x.device)
    byte_pitch_kernel[(1,)](x, out, *x.shape, x.stride(0) * x.element_size(), BLOCK=16)
    return out
